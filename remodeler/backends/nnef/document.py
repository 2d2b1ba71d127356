"""Writes the text of `graph.nnef`, and collects the arrays of its variables."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from remodeler.backends.nnef.header import header
from remodeler.backends.nnef.names import Namer, identifier, with_artifact_names
from remodeler.backends.nnef.statements import Fragment, Statement, generic_type, needed
from remodeler.backends.nnef.translation import translate
from remodeler.ir.graph import Array, Model, Tensor
from remodeler.ir.ops import Random
from remodeler.model.signature import ORIGIN_KEY, SubnetSignature

_SMALL = 64  # bytes; equal constants of this size share one variable
_METADATA_EXTENSIONS = ["KHR_enable_fragment_definitions", "KHR_enable_operator_expressions"]


class Document(NamedTuple):
    text: str
    variables: dict[str, Array]  # by label
    contract: SubnetSignature  # with the names that the text uses
    notes: list[str]


def compose(model: Model, streamed: str | None = None) -> Document:
    contract = with_artifact_names(model.contract)
    build, inputs, outputs, unchecked = translate(model, streamed)
    stated, notes = header(contract, build.requirements)
    notes += [f"{each}, which an archive for streaming does not check" for each in unchecked]
    spelt = [t.artifact_name or t.name for t in (*contract.inputs, *contract.outputs)]
    fixed = [x.name for each in build.fragments for x in (*each.parameters, *each.results)]
    printer = _Printer(Namer([*spelt, *fixed, *build.sizes.declared]))
    statements = needed(build.statements, [*inputs, *outputs])
    body = list(printer.block(statements, dict(zip([*inputs, *outputs], spelt, strict=True))))
    fragments = [line for fragment in build.fragments for line in printer.fragment(fragment)]
    extensions = list(_METADATA_EXTENSIONS) if contract.metadata else []
    if printer.uses_tract:
        extensions.append("tract_registry tract_core")
    if any(isinstance(node.op, Random) for node in model.graph.nodes):
        extensions.append("tract_registry tract_onnx")
        notes.append("it draws random numbers, so load it with `tract.nnef().with_onnx()`")
    extensions += [*(f"tract_symbol {name}" for name in build.sizes.declared), *stated]
    takes, gives = ", ".join(spelt[: len(inputs)]), ", ".join(spelt[len(inputs) :])
    lines = [
        "version 1.0;",
        *([f"# {ORIGIN_KEY}: {contract.origin}"] if contract.origin else []),
        "",
        *(f"extension {text};" for text in dict.fromkeys(extensions)),
        *([""] if extensions else []),
        *(_properties(contract.metadata) if contract.metadata else ()),
        *fragments,
        f"graph {identifier(contract.name)}({takes}) -> ({gives})",
        *body,
    ]
    return Document("\n".join(lines), printer.variables, contract, notes)


class _Printer:
    def __init__(self, namer: Namer) -> None:
        self.namer = namer
        self.variables: dict[str, Array] = {}
        self.uses_tract = False
        self._labels: dict[object, str] = {}

    def fragment(self, fragment: Fragment) -> Iterator[str]:
        takes, gives = (
            ", ".join(f"{x.name}: tensor<{generic_type(x.dtype)}>" for x in tensors)
            for tensors in (fragment.parameters, fragment.results)
        )
        names = {x: x.name for x in (*fragment.parameters, *fragment.results)}
        yield f"fragment {fragment.name}({takes}) -> ({gives})"
        yield from self.block(needed(fragment.statements, fragment.results), names)

    def block(self, statements: Sequence[Statement], names: dict[Tensor, str]) -> Iterator[str]:
        """Each variable is declared just before its first use."""
        declared = set()
        yield "{"
        for results, text in statements:
            for x in text:
                if isinstance(x, str):
                    self.uses_tract |= x.startswith("tract_")
                elif x.data is not None:
                    names[x] = label = self._label(x, x.data)
                    if label not in declared:
                        declared.add(label)
                        call = f"variable<{generic_type(x.dtype)}>"
                        yield f"    {label} = {call}(shape = {list(x.shape)}, label = '{label}');"
            names.update({y: self.namer.fresh(y.name) for y in results if y not in names})
            right = "".join(piece if isinstance(piece, str) else names[piece] for piece in text)
            yield f"    {', '.join(names[y] for y in results)} = {right};"
        yield "}\n"

    def _label(self, x: Tensor, data: Array) -> str:
        key = (x.dtype, x.shape, data.tobytes()) if data.nbytes <= _SMALL else x
        if key not in self._labels:
            self._labels[key] = self.namer.fresh(x.name)
            self.variables[self._labels[key]] = data
        return self._labels[key]


def _properties(metadata: Mapping[str, str]) -> list[str]:
    """The fragment from which tract reads metadata. Khronos's parser needs its parameter."""
    pairs = (f"        ({_string(key)}, {_string(text)})" for key, text in metadata.items())
    return [
        "fragment tract_core_properties(unused: scalar = 0.0) -> (properties: (string, string)[])",
        "{",
        "    properties = [",
        ",\n".join(pairs),
        "    ];",
        "}\n",
    ]


def _string(text: str) -> str:
    """tract needs quotes escaped. Khronos's parser has no escape, so no part holds its own kind."""
    parts = re.split(r'("+)', text) if '"' in text else [text]
    escaped = (re.sub(r"""[\\"']""", r"\\\g<0>", part) for part in parts if part or not text)
    return " + ".join(f"'{part}'" if '"' in part else f'"{part}"' for part in escaped)
