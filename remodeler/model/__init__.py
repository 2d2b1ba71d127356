"""Frozen, typed values. Nothing here imports the rest of the package."""
