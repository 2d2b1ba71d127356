"""Activations."""

from __future__ import annotations

from math import inf

from remodeler.ir import ops
from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.ops.base import volume
from remodeler.ir.ops.elementwise import ActivationFunction

# Each with its defaults of `alpha` and `beta`.
DIRECT: dict[str, tuple[ActivationFunction, float, float]] = {
    "Sigmoid": ("sigmoid", 0.0, 0.0),
    "Tanh": ("tanh", 0.0, 0.0),
    "Softplus": ("softplus", 0.0, 0.0),
    "HardSwish": ("hard_swish", 0.0, 0.0),
    "LeakyRelu": ("leaky_relu", 0.01, 0.0),
    "Elu": ("elu", 1.0, 0.0),
    "HardSigmoid": ("hard_sigmoid", 0.2, 0.5),
}


def _activate(
    node: SourceNode, function: ActivationFunction, x: Tensor, *parameters: float
) -> Tensor:
    return node.build.emit(ops.Activation(function, *parameters), x)


@lowers(*DIRECT)
def _direct(node: SourceNode) -> Tensor:
    function, alpha, beta = DIRECT[node.op_type]
    parameters = node.attribute("alpha", alpha), node.attribute("beta", beta)
    return _activate(node, function, node[0], *parameters)


@lowers("Relu")
def _relu(node: SourceNode) -> Tensor:
    x = node[0]
    return _activate(node, "relu", x) if is_float(x.dtype) else node.build.binary("max", x, 0)


@lowers("Gelu")
def _gelu(node: SourceNode) -> Tensor:
    is_exact = node.choice("approximate", "none", "tanh") == "none"
    return _activate(node, "gelu" if is_exact else "gelu_tanh", node[0])


@lowers("Clip")
def _clip(node: SourceNode) -> Tensor:
    x = node[0]
    low = node.elements(1)[0] if node.has(1) else node.attribute("min", -inf)
    high = node.elements(2)[0] if node.has(2) else node.attribute("max", inf)
    if is_float(x.dtype) and isinstance(low, float) and isinstance(high, float):
        return _activate(node, "clip", x, min(low, high), high)
    if node.has(1):
        x = node.build.binary("max", x, node.build.reshape(node[1], ()))
    return node.build.binary("min", x, node.build.reshape(node[2], ())) if node.has(2) else x


@lowers("PRelu", since=7)
def _prelu(node: SourceNode) -> Tensor:
    build, x = node.build, node[0]
    return build.select(build.binary("less", x, 0), build.mul(x, node[1]), x)


@lowers("Selu", since=6)
def _selu(node: SourceNode) -> Tensor:
    elu = _activate(node, "elu", node[0], node.attribute("alpha", 1.67326319217681884765625))
    return node.build.mul(elu, node.attribute("gamma", 1.05070102214813232421875))


@lowers("Celu")
def _celu(node: SourceNode) -> Tensor:
    build, alpha = node.build, node.attribute("alpha", 1.0)
    if alpha <= 0:
        raise Unsupported("`alpha` is not positive")
    return build.mul(_activate(node, "elu", build.div(node[0], alpha), 1.0), alpha)


@lowers("Mish")
def _mish(node: SourceNode) -> Tensor:
    return node.build.mul(node[0], _activate(node, "tanh", _activate(node, "softplus", node[0])))


@lowers("Swish")
def _swish(node: SourceNode) -> Tensor:
    build, alpha = node.build, node.attribute("alpha", 1.0)
    if alpha == 1:
        return _activate(node, "silu", node[0])
    return build.mul(node[0], _activate(node, "sigmoid", build.mul(node[0], alpha)))


@lowers("Softsign")
def _softsign(node: SourceNode) -> Tensor:
    build = node.build
    return build.div(node[0], build.add(build.unary("abs", node[0]), 1))


@lowers("ThresholdedRelu")
def _thresholded_relu(node: SourceNode) -> Tensor:
    build = node.build
    return build.select(build.binary("less", node.attribute("alpha", 1.0), node[0]), node[0], 0)


@lowers("Shrink")
def _shrink(node: SourceNode) -> Tensor:
    build, x = node.build, node.build.cast(node[0], "float64")
    edge, bias = node.attribute("lambd", 0.5), node.attribute("bias", 0.0)
    above = build.select(build.binary("less", edge, x), build.sub(x, bias), 0)
    shrunk = build.select(build.binary("less", x, -edge), build.add(x, bias), above)
    return build.cast(shrunk, node[0].dtype)


@lowers("Softmax", "LogSoftmax", "Hardmax")
def _softmax(node: SourceNode) -> Tensor:
    build, x = node.build, node[0]
    axis = node.axis(node.attribute("axis", -1 if node.opset >= 13 else 1))
    if node.opset < 13:  # all the axes from `axis` on count as one
        x = build.reshape(x, (*x.shape[:axis], volume(x.shape[axis:])))
    if node.op_type == "Hardmax":
        places = build.iota(x.shape[axis], axis, x.rank)
        y = build.cast(build.binary("equal", build.reduce("argmax", x, [axis]), places), x.dtype)
    else:
        y = build.emit(ops.Softmax(axis, log=node.op_type == "LogSoftmax"), x)
    return build.reshape(y, node[0].shape)
