"""A module's call on symbolic sizes, and the assumptions that it makes."""
