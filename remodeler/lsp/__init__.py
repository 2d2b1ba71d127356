"""`remodeler lsp` shows an editor what `check` and the plan know. It has no rule of its own."""
