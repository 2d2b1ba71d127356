"""A registry read against a signature: what each name and symbol stands for."""
