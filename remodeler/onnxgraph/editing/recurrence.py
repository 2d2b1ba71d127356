"""Makes inputs of the first states of recurrent nodes, and outputs of their last ones."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import listing, quoted
from remodeler.onnxgraph.editing.cuts import new_inputs
from remodeler.onnxgraph.file.protos import GraphProto, NodeProto, helper
from remodeler.onnxgraph.file.walk import all_graphs, initializer_names
from remodeler.onnxgraph.graph.names import Names
from remodeler.onnxgraph.graph.nodes import OnnxNode, ordered_nodes
from remodeler.onnxgraph.graph.ops import canonical_domain
from remodeler.onnxgraph.graph.unused import made_from, needed_for, remove, remove_unused
from remodeler.onnxgraph.shapes.infer import Inference

_STATES = {"LSTM": "hc", "GRU": "h", "RNN": "h"}
_FIRST_STATE, _FIRST_RESULT = 5, 1  # among a node's inputs, and among its outputs

_log = logging.getLogger(__name__)


class State(NamedTuple):
    name: str
    batch_axis: int
    is_given: bool  # in the file; else it starts as zeros
    is_fixed: bool  # whether it starts the same, whatever the inputs hold
    result: str  # the node's own name for its last value
    position: int  # among the node's inputs

    @property
    def next(self) -> str:
        return f"{self.name}_next"


def name_states(graph: GraphProto, nodes: Iterable[str]) -> list[State]:
    """Adds a tensor of each state's name where the file has a value for it, and of its `next`."""
    steps, names = ordered_nodes(graph.node), Names(graph, ())
    inputs = {info.name for info in graph.input} - set(initializer_names(graph))
    varying = made_from(steps, inputs, ("Shape", "Size"))
    states, copies = [], list[tuple[str, str]]()
    for name in dict.fromkeys(nodes):
        step = _find(graph, steps, name)
        if step.attribute("direction", "forward") != "forward":
            message = "%s also runs backwards, so chunks will not give what the whole signal does"
            _log.warning(message, step.label())
        node, batch_axis = step.proto, 1 - step.attribute("layout", 0)
        for i, letter in enumerate(_STATES[step.op_type]):
            position, place = _FIRST_STATE + i, _FIRST_RESULT + i
            node.input.extend([""] * (position + 1 - len(node.input)))
            node.output.extend([""] * (place + 1 - len(node.output)))
            first = node.input[position]
            node.output[place] = last = node.output[place] or names.fresh(f"{name}/last_{letter}")
            state = State(
                f"{name}.{letter}", batch_axis, bool(first), first not in varying, last, position
            )
            if taken := names.existing & {state.name, state.next}:
                raise RemodelerError(f"`state` would give the graph a second {listing(taken)}")
            copies.append((last, state.next))
            if first:
                copies.append((first, state.name))
            states.append(state)
    graph.node.extend(helper.make_node("Identity", [old], [new]) for old, new in copies)
    return states


def _label(node: NodeProto) -> str:
    return node.name or next(filter(None, node.output), "")


def _recurrent(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    return (node for node in nodes if node.op_type in _STATES and not canonical_domain(node.domain))


def _find(graph: GraphProto, steps: Sequence[OnnxNode], name: str) -> OnnxNode:
    """A node that has no name goes by its first output's."""
    found = [step for step in steps if _label(step.proto) == name]
    if len(found) == 1 and any(_recurrent([found[0].proto])):
        return found[0]
    own = [_label(node) for node in _recurrent(graph.node)]
    inner = {_label(node) for each in all_graphs(graph) for node in _recurrent(each.node)}
    if len(found) > 1:
        fault = f"{len(found)} nodes have that name"
    elif name in inner:
        fault = "it lies inside a branch or a loop"
    else:
        fault = f"that is a {found[0].op_type} node" if found else "the graph has no such node"
        fault += f". Its recurrent nodes are {listing(own)}" if own else ", and no LSTM, GRU or RNN"
    raise RemodelerError(f"`state` names {quoted(name)}, but {fault}")


def take_states(graph: GraphProto, states: Sequence[State], inference: Inference) -> None:
    """They follow the other inputs. An input that gave only a first state is gone."""
    outputs = [info.name for info in graph.output]
    needed = needed_for(ordered_nodes(graph.node), outputs)
    own = {state.name: state for state in states}
    remove(graph.node, lambda node: not own.keys().isdisjoint(node.output))
    for state in states:
        makers = [node for node in graph.node if state.result in node.output]
        if not makers or makers[0].op_type not in _STATES:
            raise RemodelerError(f"{quoted(state.name)} belongs to a node before `start_at`")
        makers[0].input[state.position] = state.name
    idle = needed - needed_for(ordered_nodes(graph.node), outputs) - set(initializer_names(graph))
    remove(graph.input, lambda info: info.name in idle)
    sources = {state.name: state.next for state in states}
    graph.input.extend(new_inputs(graph, "state", sources, inference))
    remove_unused(graph, (info.name for info in graph.input))
