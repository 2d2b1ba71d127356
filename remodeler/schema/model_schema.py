"""The registry's schema, specialised to one model: its names to complete, and its shapes to show.

It must never flag what `check` accepts. So symbols are only offered, as `examples`, and are held to
a pattern just where the subnet has no `renamed_symbols` that could add others.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import yaml

from remodeler.dims import Expr, name_of
from remodeler.model.forms import Schema
from remodeler.model.signature import SubnetSignature, TensorSignature, symbols_in
from remodeler.model.spelling import listing

_STAR = r"\*"
_MOST_TARGETS = 200  # every input offers the others' axes, which would grow by the square


def specialise(schema: Schema, signatures: Sequence[SubnetSignature]) -> Schema:
    subnets = {s.name: _Subnet(schema["definitions"], s).schema() for s in signatures}
    return _closed(schema, schema["properties"] | subnets)


class _Subnet:
    def __init__(self, definitions: Schema, signature: SubnetSignature) -> None:
        self.definitions, self.signature = definitions, signature
        self.symbols = signature.input_symbols
        axes = [(t.name, name) for t in signature.inputs for name in _axis_names(t)]
        self.targets = axes[:_MOST_TARGETS]

    def schema(self) -> Schema:
        signature, general = self.signature, self.definitions["SubnetRules"]
        keys = general["properties"]
        rules = self.definitions["OutputRules"]
        outputs = {t.name: _describing(t, rules, "OutputRules", {}) for t in signature.outputs}
        inputs = {t.name: self._input(t) for t in signature.inputs}
        # `states: {"0": ...}` stands for `states_0`. A pattern allows it, and offers nothing.
        groups = [group for name in inputs for group in _groups_of(name) if group not in inputs]
        tuples = {_exactly(groups): keys["inputs"]["additionalProperties"]} if groups else {}
        sources = _offering(keys["renamed_symbols"]["additionalProperties"], self.symbols)
        own = {
            "inputs": _closed(_with_patterns(keys["inputs"], tuples), inputs),
            "outputs": _closed(_with_patterns(keys["outputs"], {}), outputs),
            "inputs_order": {
                **keys["inputs_order"],
                "items": _one_of(inputs),
                "examples": [list(inputs)],
            },
            "collapse_dims": _offering(keys["collapse_dims"], self.symbols),
            "eval_symbols": _keyed(keys["eval_symbols"], self.symbols),
            "outputs_keep": {
                **keys["outputs_keep"],
                "items": _one_of(outputs),
                "examples": [list(outputs)],
            },
            "renamed_symbols": {
                **_unexampled(keys["renamed_symbols"]),
                "additionalProperties": sources,
            },
            "symbols": _keyed(keys["symbols"], self.symbols),
            "enumerated_sizes": {
                **_unexampled(keys["enumerated_sizes"]),
                "items": _keyed(keys["enumerated_sizes"]["items"], self.symbols),
            },
        }
        told = [
            f"{side}: {', '.join(f'{t.name} {t}' for t in tensors[:8])}"
            for side, tensors in (("inputs", signature.inputs), ("outputs", signature.outputs))
        ]
        return {
            **general,
            "description": "\n\n".join(told),
            "properties": {**keys, **own},
            "if": {"type": "object", "required": ["renamed_symbols"]},
            "else": {
                "properties": {
                    "inputs": {
                        "properties": {t.name: _own_symbols_only(t) for t in signature.inputs}
                    }
                }
            },
        }

    def _input(self, tensor: TensorSignature) -> Schema:
        general = self.definitions["InputRules"]
        keys = general["properties"]
        shape = [str(dim) if isinstance(dim, Expr) else dim for dim in tensor.shape]
        own = {
            "original_shape": {
                **keys["original_shape"],
                "examples": [] if None in shape else [shape],
            },
            "collapse_dims": _offering(keys["collapse_dims"], _axis_names(tensor)),
            "eval_symbols": _keyed(keys["eval_symbols"], symbols_in([tensor.shape])),
            "bind_scalar_to_dim_size": {
                **keys["bind_scalar_to_dim_size"],
                "examples": [
                    f"{input}.{name}" for input, name in self.targets if input != tensor.name
                ],
            },
        }
        return _describing(tensor, general, "InputRules", own)


def _describing(tensor: TensorSignature, general: Schema, name: str, own: Schema) -> Schema:
    shared = {
        key: {"$ref": f"#/definitions/{name}/properties/{key}"} for key in general["properties"]
    }
    return {**general, "description": str(tensor), "properties": shared | own}


def _axis_names(tensor: TensorSignature) -> list[str]:
    return list(dict.fromkeys(filter(None, map(name_of, tensor.shape))))


def _groups_of(name: str) -> Iterable[str]:
    while member := re.fullmatch(r"(.+)_[0-9]+", name, re.DOTALL):
        name = member[1]
        yield name


def _unexampled(schema: Schema) -> Schema:
    """An editor would offer the general example, whose names this model does not have."""
    return {key: value for key, value in schema.items() if key != "examples"}


def _offering(array: Schema, symbols: list[str]) -> Schema:
    return {**_unexampled(array), "items": {**array["items"], "examples": symbols}}


def _keyed(mapping: Schema, symbols: list[str]) -> Schema:
    return {
        **_unexampled(mapping),
        "properties": dict.fromkeys(symbols, mapping["additionalProperties"]),
    }


def _with_patterns(tensors: Schema, others: Schema) -> Schema:
    return {**tensors, "patternProperties": {**others, _STAR: tensors["additionalProperties"]}}


def _closed(mapping: Schema, properties: Schema) -> Schema:
    """An editor reads the key `010` as a number, and then finds it only by a pattern."""
    patterns = dict(mapping.get("patternProperties", {}))
    for name in properties:
        if values := _retyped(name):
            texts = ("null" if v is None else str(v).lower().removesuffix(".0") for v in values)
            spellings = {name, *texts, *map(str, values)}
            patterns[_exactly(sorted(spellings))] = mapping["additionalProperties"]
    closed = {
        "properties": properties,
        "patternProperties": patterns,
        "additionalProperties": False,
    }
    return _unexampled(mapping) | closed


def _exactly(names: Iterable[str]) -> str:
    # ECMAScript's Unicode patterns refuse an escape that is not needed, which `re.escape` makes.
    escaped = (re.sub(r"[\\^$.*+?()\[\]{}|/]", r"\\\g<0>", name) for name in dict.fromkeys(names))
    return f"^({'|'.join(escaped)})$"


def _own_symbols_only(tensor: TensorSignature) -> Schema:
    names = _axis_names(tensor)
    # JSON Schema has no flag for any case.
    spelt = ("".join(f"[{c}{c.lower()}]" if c.isalpha() else c for c in name) for name in names)
    message = (
        f"This input's axes are {listing(names)}." if names else "This input has no dynamic axis."
    )
    rule = {"pattern": rf"^\s*({'|'.join(spelt)})\s*$", "patternErrorMessage": message}
    return {"properties": {"collapse_dims": {"items": rule}}}


def _one_of(names: Iterable[str]) -> Schema:
    listed = list(names)
    retyped = {repr(value): value for name in listed for value in _retyped(name)}
    others = ({"const": value, "doNotSuggest": True} for value in retyped.values())
    message = "This is none of the model's names, and no pattern with *."
    pattern = {"type": "string", "pattern": _STAR, "patternErrorMessage": message}
    return {"anyOf": [{"enum": listed}, *others, pattern]}


def _retyped(name: str) -> list[object]:
    """What YAML 1.1 or 1.2 makes of the name, where that is not text."""
    found: list[object] = []
    if re.fullmatch(r"[\w.+~:-]{1,20}", name):
        with suppress(yaml.YAMLError, ValueError):
            found.append(yaml.safe_load(name))
        with suppress(ValueError):
            found.append(
                int(name) if name.isdigit() else float(name) if name[-1].isdigit() else name
            )
    plain = (
        v for v in found if v is None or isinstance(v, int) or (isinstance(v, float) and v - v == 0)
    )
    return list(plain)
