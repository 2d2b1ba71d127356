"""Traces a module's call on symbolic sizes, and records the assumptions that it makes."""
