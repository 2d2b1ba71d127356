"""Ops that have a batch axis of their own."""

from __future__ import annotations

from math import prod

from remodeler.onnxgraph.editing.batching.errors import NoRule
from remodeler.onnxgraph.editing.batching.lanes import Lane, Seating, beside, seat
from remodeler.onnxgraph.editing.batching.node import BatchNode
from remodeler.onnxgraph.editing.batching.places import FRONT, ITEMS, Operand, Place
from remodeler.onnxgraph.editing.batching.registry import batch_rule
from remodeler.onnxgraph.editing.batching.row_moves import moved, padded
from remodeler.onnxgraph.file.dtypes import INT64
from remodeler.onnxgraph.shapes.registry import MICROSOFT, ML

# The ops whose batch is the first axis of every output, by the inputs in which it is too.
_BATCH_FIRST = {
    ("", (0,)): "AveragePool Col2Im Conv ConvTranspose DepthToSpace GlobalAveragePool GlobalLpPool "
    "GlobalMaxPool GroupNormalization InstanceNormalization LRN LpPool Multinomial QLinearConv "
    "STFT SpaceToDepth",
    ("", (0, 1)): "GridSample",
    ("", (0, 2, 4)): "DeformConv",
    (MICROSOFT, (0,)): "GroupNorm QLinearAveragePool QLinearGlobalAveragePool",
    (MICROSOFT, (0, 1)): "GridSample SkipLayerNormalization SkipSimplifiedLayerNormalization",
    (MICROSOFT, (0, 3)): "FusedConv",
}


def _register(domain: str, inputs: tuple[int, ...], op_types: str) -> None:
    lane = Lane(dict.fromkeys(inputs, 0), [0] * 4)

    @batch_rule(op_types, domain)
    def rule(node: BatchNode) -> list[Operand]:
        ranks = {len(node.operand(index).shape) for index in inputs if node.has(index)}
        if len(ranks) > 1 or not any(map(node.varies, inputs)):
            raise NoRule("its inputs do not share a batch")
        return node.along(lane)


for (_domain, _inputs), _op_types in _BATCH_FIRST.items():
    _register(_domain, _inputs, _op_types)


@batch_rule(
    "Imputer LinearClassifier LinearRegressor Normalizer SVMClassifier SVMRegressor Scaler "
    "TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor",
    ML,
)
def _on_features(node: BatchNode) -> list[Operand]:
    if len(node.operand(0).shape) != 2:
        raise NoRule("its input has no batch")
    return node.along(Lane({0: 0}, [0, 0]))


@batch_rule("ZipMap", ML)
def _zip_map(node: BatchNode) -> Operand:
    if node.operand(0).shape[:-1] != (node.build.baked,):
        raise NoRule("it does not make one map of each row")
    return Operand(node.emit(node.seat([Lane({0: 0}, [])]).names)[0], (), ITEMS, is_list=True)


@batch_rule("BatchNormalization")
def _batch_norm(node: BatchNode) -> list[Operand]:
    if node.attribute("training_mode", 0) or len(node.step.outputs) > 1:
        node.require_rows_apart([0])
        raise NoRule("in training mode it takes its statistics from the batch")
    return node.along(Lane({0: 0}, [0]))


@batch_rule("MaxPool")
def _max_pool(node: BatchNode) -> list[Operand]:
    if not node.uses(1):
        return node.along(Lane({0: 0}, [0]))
    # The indices count through the whole input, so each row's must start again from 0.
    build = node.build
    if build.baked > 1:
        raise NoRule
    data = moved(build, node.operand(0), Place(0))
    values, indices = node.emit([data.name])
    indices = build.arithmetic("Mod", indices, build.scalar(build.size(prod(data.shape))))
    return node.results([values, indices], [Place(0)] * 2)


@batch_rule("RNN GRU LSTM")
def _recurrent(node: BatchNode) -> list[Operand]:
    if node.attribute("layout", 0):
        return node.along(Lane({0: 0, 4: 0, 5: 0, 6: 0}, [0, 0, 0]))
    return node.along(Lane({0: 1, 4: 0, 5: 1, 6: 1}, [2, 1, 1]))


@batch_rule("ReverseSequence")
def _reverse_sequence(node: BatchNode) -> list[Operand]:
    axis = node.attribute("batch_axis", 1)
    return node.along(Lane({0: axis, 1: 0}, [axis]))


@batch_rule("RotaryEmbedding")
def _rotary(node: BatchNode) -> list[Operand]:
    return node.along(Lane({0: 0, 3: 0} if node.has(3) else {0: 0, 1: 0, 2: 0}, [0]))


def _with_bias(
    node: BatchNode, inputs: dict[int, int], outputs: list[int], bias: int
) -> list[Operand]:
    """For attention, whose mask or bias of scores may be one for the whole batch."""
    operands = node.operands()
    if node.has(bias) and (node.varies(bias) or len(node.operand(bias).shape) == 4):
        operands[bias], inputs[bias] = padded(node.build, node.operand(bias), 4), 0
    return node.run(seat(node.build, operands, [Lane(inputs, outputs, broadcasts=[bias])]))


@batch_rule("Attention")
def _attention(node: BatchNode) -> list[Operand]:
    return _with_bias(node, dict.fromkeys((0, 1, 2, 4, 5, 6), 0), [0] * 4, 3)


@batch_rule("Attention", MICROSOFT)
def _fused_attention(node: BatchNode) -> list[Operand]:
    return _with_bias(node, {0: 0, 3: 0, 4: 1}, [0, 1], 5)


@batch_rule("MultiHeadAttention", MICROSOFT)
def _multi_head_attention(node: BatchNode) -> list[Operand]:
    if node.has(9):
        raise NoRule("it follows beams")
    return _with_bias(node, dict.fromkeys((0, 1, 2, 4, 6, 7), 0), [0] * 4, 5)


@batch_rule("EmbedLayerNormalization", MICROSOFT)
def _embedding(node: BatchNode) -> list[Operand]:
    return node.along(Lane(dict.fromkeys((0, 1, 7, 8), 0), [0] * 3, broadcasts=[8]))


@batch_rule("QGemm", MICROSOFT)
def _quantized_gemm(node: BatchNode) -> list[Operand]:
    if node.has(6) and len(node.operand(6).shape) > 1:
        raise NoRule("its bias is a matrix")
    return node.along(Lane({0: node.attribute("transA", 0)}, [0]))


@batch_rule("QLinearConcat", MICROSOFT)
def _quantized_concat(node: BatchNode) -> list[Operand]:
    parts = range(2, len(node.step.inputs), 3)
    axis = node.axis(1, len(node.result_shape()))
    seating = node.seat(beside(node.operand(2), [axis], parts))
    return node.run(seating, axis=seating.shifted(axis, 2))


@batch_rule("AffineGrid")
def _affine_grid(node: BatchNode) -> list[Operand]:
    seating, sizes = node.seat([Lane({0: 0}, [0])]), node.sizes(1)
    batch = node.build.size(node.build.grown(node.operand(0).shape, Place(0))[0])
    seating.names[1] = node.build.vector([batch, *sizes[1:]])
    return node.run(seating)


@batch_rule("RoiAlign")
def _roi_align(node: BatchNode) -> list[Operand]:
    """Each box names its image, so it must name one of its own row."""
    build, images = node.build, node.operand(0)
    if images.place is None:
        return node.along(Lane({1: 0, 2: 0}, [0]))
    images, boxes = (moved(build, node.operand(index), Place(0)) for index in (0, 1))
    chosen = moved(build, node.operand(2), FRONT)
    first = build.add("Mul", build.row_numbers(), build.scalar(build.size(images.shape[0])))
    first = build.reshape(first, (build.rows,), (build.rows, 1))
    if node.dtype(2) != INT64:
        raise NoRule("its indices are not int64")
    chosen = moved(build, chosen._replace(name=build.add("Add", chosen.name, first)), Place(0))
    return node.run(Seating([images.name, boxes.name, chosen.name], Lane({}, [0]), 1))
