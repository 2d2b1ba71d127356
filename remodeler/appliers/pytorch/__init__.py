"""A plan, applied to a PyTorch module."""
