"""Ops that have a batch axis of their own."""

from __future__ import annotations

from math import prod

from remodeler.editing.batching.errors import NoRule
from remodeler.editing.batching.lanes import Lane, Seating, seat
from remodeler.editing.batching.moving import moved, padded
from remodeler.editing.batching.node import Node
from remodeler.editing.batching.places import FRONT, Operand, Place
from remodeler.editing.batching.registry import MICROSOFT, ML, batch_rule
from remodeler.shapes.dtypes import INT64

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
    def rule(node: Node) -> list[Operand]:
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
def _on_features(node: Node) -> list[Operand]:
    if len(node.operand(0).shape) != 2:
        raise NoRule("its input has no batch")
    return node.along(Lane({0: 0}, [0, 0]))


@batch_rule("BatchNormalization")
def _batch_norm(node: Node) -> list[Operand]:
    if node.attribute("training_mode", 0) or len(node.step.outputs) > 1:
        node.require_rows_apart([0])
        raise NoRule("in training mode it takes its statistics from the batch")
    return node.along(Lane({0: 0}, [0]))


@batch_rule("MaxPool")
def _max_pool(node: Node) -> list[Operand]:
    if not node.uses(1):
        return node.along(Lane({0: 0}, [0]))
    # The indices count through the whole input, so each row's must start again from 0.
    build = node.build
    if build.baked > 1:
        raise NoRule
    data = moved(build, node.operand(0), Place(0))
    values, indices = node.emit([data.name])
    indices = build.add("Mod", indices, build.scalar(build.size(prod(data.shape))))
    return node.results([values, indices], [Place(0)] * 2)


@batch_rule("RNN GRU LSTM")
def _recurrent(node: Node) -> list[Operand]:
    if node.attribute("layout", 0):
        return node.along(Lane({0: 0, 4: 0, 5: 0, 6: 0}, [0, 0, 0]))
    return node.along(Lane({0: 1, 4: 0, 5: 1, 6: 1}, [2, 1, 1]))


@batch_rule("ReverseSequence")
def _reverse_sequence(node: Node) -> list[Operand]:
    axis = node.attribute("batch_axis", 1)
    return node.along(Lane({0: axis, 1: 0}, [axis]))


@batch_rule("RotaryEmbedding")
def _rotary(node: Node) -> list[Operand]:
    return node.along(Lane({0: 0, 3: 0} if node.has(3) else {0: 0, 1: 0, 2: 0}, [0]))


@batch_rule("Attention")
def _attention(node: Node) -> list[Operand]:
    operands, inputs = node.operands(), dict.fromkeys((0, 1, 2, 4, 5, 6), 0)
    if node.has(3) and (node.varies(3) or len(node.operand(3).shape) == 4):
        operands[3], inputs[3] = padded(node.build, node.operand(3), 4), 0
    return node.run(seat(node.build, operands, [Lane(inputs, [0] * 4, broadcasts=[3])]))


@batch_rule("AffineGrid")
def _affine_grid(node: Node) -> list[Operand]:
    seating, sizes = node.seat([Lane({0: 0}, [0])]), node.sizes(1)
    batch = node.build.size(node.build.grown(node.operand(0).shape, Place(0))[0])
    seating.names[1] = node.build.vector([batch, *sizes[1:]])
    return node.run(seating)


@batch_rule("RoiAlign")
def _roi_align(node: Node) -> list[Operand]:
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
