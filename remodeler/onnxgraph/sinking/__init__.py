"""Moves the edits of a boundary into the graph, to where they cost least."""
