"""Takes the mean error of a convolution's rounded weights out of its bias.

After a ReLU no input has a mean of 0, so the rounding shifts each channel by a fixed amount.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np
from onnx import GraphProto, numpy_helper

from remodeler.appliers.examples import Array


def correct_biases(
    graph: GraphProto, weights: Mapping[str, Array], means: Mapping[str, Array]
) -> None:
    """`graph` is in QDQ form. The float `weights`, and the `means` of each input's channels, go by
    the names of its nodes.
    """
    stored = {tensor.name: tensor for tensor in graph.initializer}
    readers = Counter(name for node in graph.node for name in node.input)
    rounded = {
        node.output[0]: [stored[name] for name in node.input[:2]]
        for node in graph.node
        if node.op_type == "DequantizeLinear" and node.input[0] in stored
    }
    for node in (node for node in graph.node if node.name in weights):
        if sum(name in rounded for name in node.input[1:]) < 2 or readers[node.input[2]] > 1:
            continue
        steps, scales, bias, bias_scales = (
            numpy_helper.to_array(each) for name in node.input[1:] for each in rounded[name]
        )
        errors = (steps.T * scales - weights[node.name].T).T
        by_group = means[node.name].reshape(-1, steps.shape[1], 1)
        sums = errors.reshape(len(by_group), -1, steps.shape[1], steps[0, 0].size).sum(-1)
        shifted = bias - np.round((sums @ by_group).ravel().astype(np.float64) / bias_scales)
        tensor, limits = rounded[node.input[2]][0], np.iinfo(np.int32)
        values = shifted.clip(limits.min, limits.max).astype(np.int32)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
