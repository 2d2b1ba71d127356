"""Applies a plan to a PyTorch module."""
