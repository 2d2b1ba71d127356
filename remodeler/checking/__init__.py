"""Finds registry files, checks them against their locks, and fixes them."""
