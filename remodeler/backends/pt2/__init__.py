"""A torch.export program, as ExecuTorch, LiteRT and AOTInductor take it."""
