"""Optimisations, one a file. Each module is a `pipeline.Pass`."""

# In the order that they run. The command line reads this, so nothing else is imported here.
PASSES = (
    "constant_folding",
    "simplification",
    "common_subexpressions",
    "layer_norm_fusion",
    "softmax_fusion",
    "gelu_fusion",
    "gate_fusion",
    "conv_fusion",
    "matmul_fusion",
    "activation_fusion",
    "projection_fusion",
    "layout",
    "dead_nodes",
)
