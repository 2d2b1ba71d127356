"""A `.pte` file, lowered to XNNPACK and run by ExecuTorch."""
