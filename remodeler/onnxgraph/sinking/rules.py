"""For each op, the part of its inputs that it needs for a part of its results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

from remodeler.dims import Dim
from remodeler.onnxgraph.graph.nodes import OnnxNode
from remodeler.onnxgraph.graph.ops import canonical_domain
from remodeler.onnxgraph.shapes.values import Shape, Value


class Place(NamedTuple):
    """Where a tensor has the selected axis. A reshape may have merged that with others.

    The tensor's axis then has the size `outer * length * inner`.
    """

    axis: int
    outer: Dim = 1
    inner: Dim = 1


# By an input's position, its axis or its place. The others stay whole. None: the op needs all.
Needs: TypeAlias = Mapping[int, int | Place] | None


class Site:
    """A node of which only a part of each result is wanted."""

    def __init__(
        self, step: OnnxNode, place: Place, length: Dim, values: Mapping[str, Value], opset: int
    ) -> None:
        self.step, self.place, self.length, self.opset = step, place, length, opset
        self.axis, self._values = place.axis, values
        self.result: Shape = getattr(values[step.outputs[0]], "shape", None) or ()

    def has(self, position: int) -> bool:
        return any(self.step.inputs[position : position + 1])

    def shape(self, position: int) -> Shape:
        """Raises `LookupError` where it is not known."""
        shape: Shape | None = getattr(self._values[self.step.inputs[position]], "shape", None)
        if shape is None:
            raise LookupError
        return shape

    def own_axis(self, default: int = 0) -> int:
        """The `axis` attribute, as an axis of the first input."""
        return int(self.step.attribute("axis", default)) % max(len(self.shape(0)), 1)

    def axes(self, position: int) -> list[int]:
        """From the attribute or the input, and never negative. Raises `LookupError` if unknown."""
        given: Any = self.step.attribute("axes", ())
        if self.has(position):
            given = getattr(self._values[self.step.inputs[position]], "elements", None)
        if given is None or not all(isinstance(axis, int) for axis in given):
            raise LookupError
        return [axis % len(self.shape(0)) for axis in given]

    def broadcast(self, positions: Sequence[int] | None = None) -> dict[int, int]:
        """Raises `LookupError` for an input of which it is not known whether it is stretched."""
        needs = {}
        for position in filter(self.has, positions or range(len(self.step.inputs))):
            shape = self.shape(position)
            axis = self.axis + len(shape) - len(self.result)
            if axis >= 0 and shape[axis] != 1:
                needs[position] = axis
        return needs


_Rule: TypeAlias = Callable[[Site], Needs]
_RULES: dict[tuple[str, str], _Rule] = {}
RESHAPES = frozenset(["Reshape", "Flatten", "Squeeze", "Unsqueeze"])


def _rule(ops: str, domain: str = "") -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update({(domain, op): rule for op in ops.split()})
        return rule

    return register


def takes_empty_parts(step: OnnxNode) -> bool:
    """A slice may be empty at some sizes, and onnxruntime's other kernels may then fail."""
    rule = _RULES[canonical_domain(step.domain), step.op_type]
    is_product = step.op_type in ("MatMul", "Gemm")
    return is_product or rule in (_elementwise, _of_first, _transpose, _reshape, _slice, _gather)


def needs_of(site: Site) -> dict[int, Place] | None:
    rule = _RULES.get((canonical_domain(site.step.domain), site.step.op_type))
    try:
        needs = rule(site) if rule and site.axis < len(site.result) else None
        if needs is None:
            return None
        places = {
            position: own if isinstance(own, Place) else site.place._replace(axis=own)
            for position, own in needs.items()
        }
        sizes = {i: own.outer * site.length * own.inner for i, own in places.items()}
        is_sure = all(site.shape(i)[own.axis] == sizes[i] for i, own in places.items())
    except LookupError:
        return None
    return places if is_sure and (places or site.step.op_type == "Expand") else None


@_rule("""Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr
    BitwiseXor Cast Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual
    HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mod
    Mul Neg Not Or Pow PRelu Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus
    Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu Where Xor""")
@_rule("Gelu FastGelu BiasGelu QuickGelu", "com.microsoft")
def _elementwise(site: Site) -> Needs:
    return site.broadcast()


@_rule("CastLike Expand")
def _of_first(site: Site) -> Needs:
    return site.broadcast([0])


@_rule("QuantizeLinear DequantizeLinear")
def _quantizing(site: Site) -> Needs:
    if site.step.attribute("block_size", 0):
        return None
    has_scales = prod(site.shape(1)) != 1 and site.axis == site.own_axis(1)
    return {0: site.axis, **{i: 0 for i in (1, 2) if has_scales and site.has(i)}}


@_rule("Transpose")
def _transpose(site: Site) -> Needs:
    return {0: site.step.attribute("perm", range(len(site.result))[::-1])[site.axis]}


@_rule(" ".join(RESHAPES))
def _reshape(site: Site) -> Needs:
    """The same count of values comes before the selected axis on both sides."""
    before: Dim = prod(site.result[: site.axis]) * site.place.outer
    for axis, size in enumerate(shape := site.shape(0)):
        if (earlier := prod(shape[:axis])) == 0 or (outer := before // earlier) == 0:
            continue
        inner = size // (outer * site.length)
        is_whole = outer * earlier == before and outer * site.length * inner == size
        if is_whole:
            return {0: Place(axis, outer, inner)}
    return None


@_rule("MatMul MatMulInteger")
def _matmul(site: Site) -> Needs:
    ranks, from_end = [len(site.shape(i)) for i in (0, 1)], len(site.result) - site.axis
    if min(ranks) < 2:
        return None
    if from_end > 2:
        needs = site.broadcast([0, 1])
    else:
        needs = {0: ranks[0] - 2} if from_end == 2 else {1: ranks[1] - 1}
    has_zero_points = any(site.has(i + 2) and prod(site.shape(i + 2)) != 1 for i in needs)
    return None if has_zero_points else needs


@_rule("MatMulNBits", "com.microsoft")
def _rows(site: Site) -> Needs:
    return {0: site.axis} if site.axis < len(site.result) - 1 else None


@_rule("Gemm")
def _gemm(site: Site) -> Needs:
    is_transposed = site.step.attribute("trans" + "AB"[site.axis], 0)
    return {site.axis: 1 - site.axis if is_transposed else site.axis, **site.broadcast([2])}


@_rule("Einsum")
def _einsum(site: Site) -> Needs:
    given, _, result = site.step.attribute("equation").replace(" ", "").partition("->")
    terms, letter = given.split(","), result[site.axis]
    if "." in given or any(term.count(letter) > 1 for term in terms):
        return None
    axes = {i: term.index(letter) for i, term in enumerate(terms) if letter in term}
    return {i: axis for i, axis in axes.items() if site.shape(i)[axis] != 1}


@_rule("Softmax LogSoftmax Hardmax")
def _softmax(site: Site) -> Needs:
    # Before opset 13, these run over all axes from theirs on.
    is_clear = site.axis < site.own_axis(1) if site.opset < 13 else site.axis != site.own_axis(-1)
    return {0: site.axis} if is_clear else None


@_rule("LpNormalization TopK")
def _along_one_axis(site: Site) -> Needs:
    return {0: site.axis} if site.axis != site.own_axis(-1) else None


@_rule("Split")
def _split(site: Site) -> Needs:
    return {0: site.axis} if site.axis != site.own_axis() else None


@_rule("CumSum")
def _running_sum(site: Site) -> Needs:
    return None if site.axis in site.axes(1) else {0: site.axis}


@_rule("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
@_rule("SkipLayerNormalization SkipSimplifiedLayerNormalization", "com.microsoft")
def _layer_norm(site: Site) -> Needs:
    return site.broadcast() if site.axis < site.own_axis(-1) else None


@_rule("BatchNormalization")
def _batch_norm(site: Site) -> Needs:
    if len(site.step.outputs) > 1 or site.step.attribute("training_mode", 0):
        return None
    return {0: 1, 1: 0, 2: 0, 3: 0, 4: 0} if site.axis == 1 else {0: site.axis}


@_rule("InstanceNormalization GroupNormalization ConvTranspose LRN DepthToSpace SpaceToDepth")
def _by_batch(site: Site) -> Needs:
    return {0: 0} if site.axis == 0 else None


@_rule("MaxPool AveragePool LpPool GlobalAveragePool GlobalMaxPool GlobalLpPool")
def _pool(site: Site) -> Needs:
    return {0: site.axis} if site.axis < 2 and len(site.step.outputs) == 1 else None


@_rule("Conv")
def _conv(site: Site) -> Needs:
    step, space = site.step, site.axis - 2
    if site.axis == 1:
        return {i: 0 for i in (1, 2) if site.has(i)} if step.attribute("group", 1) == 1 else None
    if space < 0:
        return {0: 0}
    # Elsewhere the sizes can agree although each place reads its neighbours.
    strides, pads = step.attribute("strides"), step.attribute("pads", ())
    is_pointwise = site.shape(1)[site.axis] == 1 and (not strides or strides[space] == 1)
    return {0: site.axis} if is_pointwise and not any(pads[space :: len(site.result) - 2]) else None


@_rule("""ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare ArgMax ArgMin""")
def _reduction(site: Site) -> Needs:
    axes = [site.own_axis()] if site.step.op_type.startswith("Arg") else site.axes(1)
    kept = [axis for axis in range(len(site.shape(0))) if axis not in axes]
    axis = site.axis if site.step.attribute("keepdims", 1) else kept[site.axis]
    return {0: axis} if axes and axis in kept else None


@_rule("Concat")
def _concat(site: Site) -> Needs:
    positions = range(len(site.step.inputs))
    return dict.fromkeys(positions, site.axis) if site.axis != site.own_axis() else None


@_rule("Slice")
def _slice(site: Site) -> Needs:
    return {0: site.axis} if site.has(3) and site.axis not in site.axes(3) else None


@_rule("Gather")
def _gather(site: Site) -> Needs:
    first, count = site.own_axis(), len(site.shape(1))
    if site.axis < first:
        return {0: site.axis}
    return {1: site.axis - first} if site.axis < first + count else {0: site.axis - count + 1}
