"""Finds the first layer at which an artifact differs from its source."""
