"""What LiteRT and ExecuTorch share: a FlatBuffers file, with an entry point for each variant."""
