"""Compares on real data, and judges a lossy artifact by the measures of `accept`."""
