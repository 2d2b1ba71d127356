"""The registry's schema, specialised to one model: its names to complete, and its shapes to show.

People commit it, so each part only adds the model's names to a definition that all parts share.
It must never flag what `check` accepts. So symbols are only offered, as `examples`, and must match
a pattern just where the subnet has no key that could rename them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from urllib.parse import quote

import yaml

from remodeler.dims import Expr, name_of
from remodeler.model.detections import RESULTS
from remodeler.model.forms import Schema
from remodeler.model.signature import SubnetSignature, TensorSignature, shape_text, symbols_in
from remodeler.model.spelling import listing

_STAR = r"\*"
_MOST_TARGETS = 200  # every scalar offers the others' axes, which would grow by the square
# An editor would offer the general examples of these keys, whose names this model does not have.
_ABOUT_NAMES = {
    "InputRules": ["original_shape", "collapse_dims", "eval_symbols", "bind_scalar_to_dim_size"],
    "OutputRules": [],
}


def specialise(schema: Schema, signatures: Sequence[SubnetSignature]) -> Schema:
    definitions = schema["definitions"]
    parts = {signature.name: _Subnet(definitions, signature) for signature in signatures}
    subnets = {name: part.names() for name, part in parts.items()}
    rules = {name: part.rules() for name, part in parts.items()}
    named = {key for subnet in subnets.values() for key in subnet["properties"]}
    for name, keys in {**_ABOUT_NAMES, "SubnetRules": named, "VariantRules": named}.items():
        for key, value in definitions[name]["properties"].items():
            if key in keys or key == "rename":
                value.pop("examples", None)
    for name in ("SubnetRules", "VariantRules"):
        keys_here = definitions[name]["properties"]["detections"]["properties"]
        for value in (
            keys_here["image"],
            *(keys_here[key]["properties"]["output"] for key in RESULTS[:2]),
        ):
            value.pop("examples", None)
    definitions["NamePattern"] = {
        "type": "string",
        "pattern": _STAR,
        "patternErrorMessage": "This is none of the model's names, and no pattern with *.",
    }
    definitions["Result"] = {
        "type": "string",
        "pattern": _exactly(RESULTS),
        "patternErrorMessage": "This is no result of detections.",
    }
    schema["definitions"] = dict(sorted(definitions.items()))
    retyped = dict.fromkeys(_retyped_keys(subnets), schema["additionalProperties"])
    return schema | {
        "properties": schema["properties"] | subnets,
        "patternProperties": schema["patternProperties"] | retyped,
        "additionalProperties": False,
        "allOf": [{"properties": rules}],
    }


def is_written_for(schema: object, signatures: Sequence[SubnetSignature]) -> bool:
    """Whether it shows these very tensors. Every release keeps them in the same place."""
    try:
        shown = {
            (subnet, side, name): tensor["description"]
            for subnet, block in schema["properties"].items()  # type: ignore[index]
            if subnet not in ("$schema", "$build")
            for side in ("inputs", "outputs")
            for name, tensor in block["properties"][side]["properties"].items()
        }
    except (LookupError, TypeError, AttributeError):
        return False
    return shown == {
        (signature.name, side, tensor.name): _described(tensor)
        for signature in signatures
        for side, tensors in (("inputs", signature.inputs), ("outputs", signature.outputs))
        for tensor in tensors
    }


class _Subnet:
    def __init__(self, definitions: Schema, signature: SubnetSignature) -> None:
        self.definitions, self.signature = definitions, signature
        axes = [(t.name, name) for t in signature.inputs for name in _axis_names(t)]
        self.targets = axes[:_MOST_TARGETS]

    def names(self) -> Schema:
        """What holds of the subnet's block, and of each of its variants too."""
        signature, symbols = self.signature, self.signature.input_symbols
        inputs = {t.name: self._input(t) for t in signature.inputs}
        outputs = {t.name: {"description": _described(t)} for t in signature.outputs}
        # `states: {"0": ...}` stands for `states_0`. A pattern allows it, and offers nothing.
        groups = [group for name in inputs for group in _groups_of(name) if group not in inputs]
        keys = {
            "inputs": _closed(inputs, [_exactly(groups)] if groups else []),
            "outputs": _closed(outputs, [_exactly(RESULTS)]),
            "detections": {
                "properties": {
                    "image": {"examples": list(inputs)},
                    **{
                        part: {"properties": {"output": {"examples": list(outputs)}}}
                        for part in RESULTS[:2]
                    },
                }
            },
            "inputs_order": {"items": _one_of(inputs)},
            "outputs_keep": {"items": _one_of(outputs, _reference("Result"))},
            "collapse_dims": self._list_of(symbols),
            "eval_symbols": self._keyed_by(symbols),
            "renamed_symbols": {"additionalProperties": self._list_of(symbols)},
            "symbols": self._keyed_by(symbols),
            "enumerated_sizes": {"items": self._keyed_by(symbols)},
            "states": {
                "properties": {name: {} for name in inputs},
                "patternProperties": {"^": {"examples": list(outputs)}},
            },
        }
        told = [
            f"{side}: {', '.join(f'{t.name} {t}' for t in tensors[:8])}"
            for side, tensors in (("inputs", signature.inputs), ("outputs", signature.outputs))
        ]
        return {"description": "\n\n".join(told), "properties": keys}

    def rules(self) -> Schema:
        own_axes = {t.name: self._own_axes_only(t) for t in self.signature.inputs}
        step = quote(self.signature.name.replace("~", "~0").replace("/", "~1"), safe="")
        return {
            "allOf": [_reference("SubnetRules")],
            "properties": {"variants": {"additionalProperties": {"$ref": f"#/properties/{step}"}}},
            "if": {"propertyNames": {"not": {"enum": ["renamed_symbols", "variants"]}}},
            "then": {"properties": {"inputs": {"properties": own_axes}}},
        }

    def _input(self, tensor: TensorSignature) -> Schema:
        keys: Schema = {}
        if None not in tensor.shape:
            shape = [str(dim) if isinstance(dim, Expr) else dim for dim in tensor.shape]
            keys["original_shape"] = self._shared("Shape", shape, {"examples": [shape]})
        if axes := _axis_names(tensor):
            keys["collapse_dims"] = self._list_of(axes)
        if symbols := symbols_in([tensor.shape]):
            keys["eval_symbols"] = self._keyed_by(symbols)
        if sum(dim != 1 for dim in tensor.shape) <= 1:
            others = [f"{input}.{name}" for input, name in self.targets if input != tensor.name]
            keys["bind_scalar_to_dim_size"] = {"examples": others}
        return {"description": _described(tensor), "properties": keys}

    def _list_of(self, symbols: list[str]) -> Schema:
        return self._shared("List", symbols, {"items": {"examples": symbols}})

    def _keyed_by(self, symbols: list[str]) -> Schema:
        return self._shared("Keys", symbols, {"properties": {name: {} for name in symbols}})

    def _own_axes_only(self, tensor: TensorSignature) -> Schema:
        names = _axis_names(tensor)
        # JSON Schema has no flag for any case.
        spelt = ("".join(f"[{c}{c.lower()}]" if c.isalpha() else c for c in n) for n in names)
        rule = {
            "pattern": rf"^\s*({'|'.join(spelt)})\s*$",
            "patternErrorMessage": f"This input's axes are {listing(names)}."
            if names
            else "This input has no dynamic axis.",
        }
        return self._shared("Axes", names, {"properties": {"collapse_dims": {"items": rule}}})

    def _shared(self, kind: str, content: Iterable[object], definition: Schema) -> Schema:
        """Named by its content, so that no other part changes when one is added."""
        words = (quote(str(each).replace(" ", ""), safe="").replace("%", "-") for each in content)
        name = ".".join([kind, *words])
        self.definitions[name] = definition
        return _reference(name)


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _described(tensor: TensorSignature) -> str:
    return f"{tensor.dtype} {shape_text(tensor.shape)}"


def _axis_names(tensor: TensorSignature) -> list[str]:
    return list(dict.fromkeys(filter(None, map(name_of, tensor.shape))))


def _groups_of(name: str) -> Iterable[str]:
    while member := re.fullmatch(r"(.+)_[0-9]+", name, re.DOTALL):
        name = member[1]
        yield name


def _closed(tensors: Schema, patterns: list[str]) -> Schema:
    return {
        "properties": tensors,
        "patternProperties": {each: {} for each in (*patterns, _STAR, *_retyped_keys(tensors))},
        "additionalProperties": False,
    }


def _retyped_keys(names: Iterable[str]) -> Iterable[str]:
    """An editor reads the key `010` as a number, and then finds it only by a pattern."""
    for name in names:
        if values := _retyped(name):
            texts = ("null" if v is None else str(v).lower().removesuffix(".0") for v in values)
            yield _exactly(sorted({name, *texts, *map(str, values)}))


def _exactly(names: Iterable[str]) -> str:
    # ECMAScript's Unicode patterns refuse an escape that is not needed, which `re.escape` makes.
    escaped = (re.sub(r"[\\^$.*+?()\[\]{}|/]", r"\\\g<0>", name) for name in dict.fromkeys(names))
    return f"^({'|'.join(escaped)})$"


def _one_of(names: Iterable[str], *besides: Schema) -> Schema:
    listed = list(names)
    retyped = {repr(value): value for name in listed for value in _retyped(name)}
    others = ({"const": value, "doNotSuggest": True} for value in retyped.values())
    enum = [{"enum": listed}] if listed else []
    return {"anyOf": [*enum, *others, _reference("NamePattern"), *besides]}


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
