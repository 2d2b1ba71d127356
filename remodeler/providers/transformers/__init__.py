"""Hugging Face transformers models, as PyTorch subnets."""
