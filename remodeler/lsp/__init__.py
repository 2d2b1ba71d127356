"""`remodeler lsp`: what `check` and the plan know, in an editor. It has no rule of its own."""
