"""Reads registries with their positions, and writes registries, locks and JSON Schemas."""
