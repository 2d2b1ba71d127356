"""Checks that an artifact matches its source, for every input that its contract allows."""
