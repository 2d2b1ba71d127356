"""Pure rules: (registry, signatures) -> diagnostics."""
