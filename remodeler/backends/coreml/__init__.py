"""Core ML, through coremltools."""
