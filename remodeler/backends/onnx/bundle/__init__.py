"""Writes the folder that transformers.js loads."""
