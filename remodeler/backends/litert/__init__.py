"""A `.tflite` file, converted by litert-torch and run by LiteRT with XNNPACK."""
