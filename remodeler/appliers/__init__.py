"""Pure functions: registry -> plan, and plan -> signature, example, module."""
