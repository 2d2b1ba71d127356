"""The targets. `check` reads `table` and `options` on every run, and `rules` only when asked."""
