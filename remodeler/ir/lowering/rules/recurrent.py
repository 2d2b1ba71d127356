"""LSTM, GRU and RNN. Each direction becomes a forward layer of its own."""

from __future__ import annotations

from remodeler.ir import ops
from remodeler.ir.builder import literal
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.rules.indexing import reverse_within
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.ops.temporal import Cell

# Where ONNX keeps each of the IR's gates.
_GATES = {"LSTM": (0, 2, 3, 1), "GRU": (1, 0, 2), "RNN": (0,)}
_USUAL = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@lowers(*_GATES, since=7, limits="peepholes, `clip`, `input_forget` and unusual activations")
def _recurrent(node: SourceNode) -> list[Tensor]:
    build, batch_first = node.build, node.attribute("layout", 0)
    node.choice("input_forget", 0)
    if node.has(7) or "clip" in node.attributes:
        raise Unsupported("it has peepholes or a `clip`")
    directions = _BACKWARDS[node.choice("direction", *_BACKWARDS)]
    x = build.move_axis(node[0], batch_first, 0)
    layers = [_layer(node, x, index, backwards) for index, backwards in enumerate(directions)]
    ys, *states = zip(*layers, strict=True)
    y = build.concat([build.unsqueeze(each, 1) for each in ys], 1)
    return [
        build.move_axis(y, 2, 0) if batch_first else y,
        *(
            build.concat([build.unsqueeze(each, batch_first) for each in state], batch_first)
            for state in states
        ),
    ]


def _cell(node: SourceNode, direction: int) -> Cell:
    usual = _USUAL[node.op_type]
    named = [name.lower() for name in node.attribute("activations", usual * 2)]
    own = named[direction * len(usual) :][: len(usual)]
    if node.op_type == "RNN" and own in (["tanh"], ["relu"]):
        return "rnn_tanh" if own == usual else "rnn_relu"
    if own != usual:
        raise Unsupported(f"its activations are {', '.join(own)}")
    if node.op_type == "LSTM":
        return "lstm"
    return "gru" if node.attribute("linear_before_reset", 0) else "gru_reset_first"


def _layer(node: SourceNode, x: Tensor, direction: int, backwards: bool) -> list[Tensor]:
    build, gates, op = node.build, _GATES[node.op_type], ops.Recurrent(_cell(node, direction))
    hidden, zero = node[2].shape[2], literal(0, x.dtype)

    def reordered(index: int, first: int = 0) -> Tensor:
        if not node.has(index):
            return build.expand(zero, (len(gates) * hidden,))
        whole = build.pick(node[index], 0, direction)
        return build.concat([build.slice(whole, 0, (first + g) * hidden, hidden) for g in gates], 0)

    def state(index: int) -> Tensor:
        if not node.has(index):
            return build.expand(zero, (x.shape[1], hidden))
        return build.pick(node[index], node.attribute("layout", 0), direction)

    def oriented(sequence: Tensor) -> Tensor:
        if not backwards:
            return sequence
        return reverse_within(node, sequence, node[4], 0, 1) if lengths else build.flip(sequence, 0)

    lengths = [build.cast(node[4], "int64")] if node.has(4) else []
    weights = reordered(1), reordered(2), reordered(3), reordered(3, len(gates))
    initial = [state(5 + index) for index in range(op.states)]
    y, *finals = build.node(op, oriented(x), *weights, *initial, *lengths).outputs
    if lengths:  # an empty sequence ends in zeros, and not in its initial state
        has_run = build.unsqueeze(build.binary("less", 0, lengths[0]), 1)
        finals = [build.select(has_run, final, 0) for final in finals]
    return [oriented(y), *finals]
