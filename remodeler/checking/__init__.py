"""Registries as files: finding them, checking them against their locks, and fixing them."""
