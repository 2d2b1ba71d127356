"""The files: reading with positions, writing, the starter, and JSON Schema generation."""
