"""Many of transformers' architectures, built small, and a check of their exports."""
