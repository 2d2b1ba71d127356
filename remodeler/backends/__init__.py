"""Each back end writes one format, and opens its files for verification."""
