"""`remodeler build` makes the targets of `$build`, and only those whose inputs have changed."""
