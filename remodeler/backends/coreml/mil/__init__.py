"""Runs the program of a Core ML package on arrays, as the MIL reference describes its ops."""
