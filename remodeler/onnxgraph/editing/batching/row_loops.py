"""Runs nodes unchanged in a loop over the rows, where no rule can batch them.

Such a node waits until a rule needs its result. A result whose size depends on the data cannot
leave a loop, so the nodes that read it wait too, and run in the same one.
"""

from __future__ import annotations

from collections import ChainMap, Counter
from contextlib import suppress
from typing import Protocol

from onnx import helper

from remodeler.onnxgraph.editing.batching.builder import Builder
from remodeler.onnxgraph.editing.batching.errors import NoRule
from remodeler.onnxgraph.editing.batching.places import FRONT, Operand
from remodeler.onnxgraph.editing.batching.row_moves import moved
from remodeler.onnxgraph.file.dtypes import BOOL, INT64
from remodeler.onnxgraph.file.protos import GraphProto
from remodeler.onnxgraph.graph.names import rename
from remodeler.onnxgraph.graph.nodes import Body, OnnxNode
from remodeler.onnxgraph.shapes.values import Tensor, Value


class Values(Protocol):
    """What the loops need of the scope that they are in."""

    build: Builder
    body: Body
    shapes: ChainMap[str, Value]
    values: dict[str, Operand]
    read: Counter[str]

    def owner(self, name: str) -> Values: ...
    def varies(self, name: str) -> bool: ...
    def is_regular(self, name: str) -> bool: ...
    def operand(self, name: str) -> Operand: ...
    def define(self, name: str, operand: Operand) -> None: ...


class RowLoops:
    def __init__(self, scope: Values) -> None:
        self._scope = scope
        self.waiting: dict[str, OnnxNode] = {}  # by output
        self.makers: dict[str, OnnxNode] = {}  # of the values that rules gave
        self.reasons: dict[OnnxNode, str] = {}  # for the nodes at which a loop begins
        self._ragged: set[str] = set()
        self._sizes: set[str] = set()  # computed from the shapes of ragged values

    def is_ragged(self, name: str) -> bool:
        return name in self._ragged

    def holds_back(self, step: OnnxNode) -> bool:
        """Whether the node reads what cannot leave a loop, and so belongs in it."""
        if not self._ragged.isdisjoint(step.reads):
            return True
        varying = [name for name in step.reads if name and self._scope.varies(name)]
        return bool(varying) and self._sizes.issuperset(varying)

    def postpone(self, step: OnnxNode, reason: str) -> None:
        outputs = [name for name in step.outputs if name]
        if not self.holds_back(step):
            self.reasons[step] = reason
        elif step.op_type in ("Shape", "Size") or self._ragged.isdisjoint(step.reads):
            self._sizes.update(outputs)
        self.waiting.update(dict.fromkeys(outputs, step))
        self._ragged.update(name for name in outputs if not self._scope.is_regular(name))

    def region(self, name: str) -> tuple[list[OnnxNode], list[str]]:
        """The nodes of the loop that gives this value, and what they read from outside it."""
        scope = self._scope
        steps: set[OnnxNode] = set()
        outside: dict[str, None] = {}
        pending = [name]
        while pending:
            name = pending.pop()
            made = scope.owner(name).values.get(name)
            if made and not (made.is_list and made.place) and name not in self._sizes:
                outside[name] = None
            elif not (step := self.waiting.get(name) or self.makers.get(name)):
                raise NoRule("a loop over rows cannot take a sequence")
            elif step not in steps:
                steps.add(step)
                pending += filter(None, reversed(step.reads))
        return [step for step in scope.body.steps if step in steps], list(outside)

    def make(self, wanted: str) -> None:
        scope, build = self._scope, self._scope.build
        if wanted in self._ragged:
            raise NoRule(f"the size of `{wanted}` depends on the data")
        steps, outside = self.region(wanted)
        body, row, going = build.inner(), build.fresh("row"), build.fresh("going")
        names = {}
        for name in outside:
            operand = scope.operand(name)
            names[name] = operand.name
            if operand.place:
                names[name] = body.add("Gather", moved(build, operand, FRONT).name, row)
        made = [name for step in steps for name in step.outputs if name]
        copies = GraphProto(node=[step.proto for step in steps])
        names |= {name: build.fresh(name) for name in made}
        rename(copies, names)
        body.nodes += copies.node
        inside = Counter(name for step in steps for name in step.reads)
        results = [
            name
            for name in made
            if name == wanted or scope.read[name] > inside[name]
            if name not in self._ragged and name not in scope.values
        ]
        dtypes = [getattr(scope.shapes[name], "dtype", 0) for name in results]
        # Before opset 11, a loop must carry a value.
        carried = {build.fresh("carried"): (BOOL, ())} if build.opset < 11 else {}
        graph = body.graph(
            {row: (INT64, ()), going: (BOOL, ()), **carried},
            [(name, BOOL) for name in (going, *carried)]
            + list(zip([names[name] for name in results], dtypes, strict=True)),
        )
        stacked, loop = [build.fresh("rows") for _ in results], build.fresh("Loop")
        inputs = [build.scalar(build.count()), *[build.constant(True, BOOL)] * (1 + len(carried))]
        outputs = [build.fresh("carried") for _ in carried] + stacked
        build.nodes.append(helper.make_node("Loop", inputs, outputs, loop, body=graph))
        build.shared.notes[loop] = [
            f"{step.label()} runs in a loop over the rows: {self.reasons[step]}"
            for step in steps
            if step in self.reasons
        ]
        for name, result in zip(results, stacked, strict=True):
            value = scope.shapes[name]
            assert isinstance(value, Tensor) and value.shape is not None
            with suppress(NoRule):  # a shape that was only declared is known to no one else
                result = build.pin(result, build.grown(value.shape, FRONT))
            scope.define(name, Operand(result, value.shape, FRONT))
