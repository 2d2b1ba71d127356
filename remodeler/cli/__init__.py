"""The `remodeler` command: arguments and rendering only."""
