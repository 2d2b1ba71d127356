"""What each target asks of a registry. A target's file has its `rules(boundary, options)`."""
