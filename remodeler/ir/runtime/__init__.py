"""Runs a `.rir` file on torch's kernels. `session.Session` is the entry."""
