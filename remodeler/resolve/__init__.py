"""Resolves a registry against a signature, to find what each name and symbol stands for."""
