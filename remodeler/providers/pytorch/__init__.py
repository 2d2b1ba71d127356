"""Discovery for PyTorch modules and exported programs."""
