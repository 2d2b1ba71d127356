"""Writes the registry that a user starts from, which describes the model and changes nothing."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias
from urllib.parse import quote

from remodeler.dims import name_of
from remodeler.model.detections import Detections
from remodeler.model.frozen import EMPTY
from remodeler.model.keys import Rules, notes_on
from remodeler.model.naming import is_batch_name
from remodeler.model.registry import BUILD, InputRules, OutputRules, Registry
from remodeler.model.signature import SubnetSignature, TensorSignature
from remodeler.model.sizes import SymbolRange
from remodeler.model.source import WITH_POSITION_IDS
from remodeler.schema.families import families, shortened
from remodeler.schema.state_pairs import likely_states
from remodeler.schema.writer import block_lines, flow_text, key_line

Recipes: TypeAlias = Mapping[str, dict[str, Any]]  # a block of the registry, by subnet

_HEADER = """\
# The model's IO boundary. As written it changes nothing: edit it, then run `remodeler check`.
# Every key is optional, and tensors always go by their names in the model. On an input:"""


def dump_registry_from_signatures(signatures: Iterable[SubnetSignature]) -> Registry:
    """The starter registry: every input's shape, and every output kept."""
    return Registry.model_validate({"subnets": {s.name: _block(s) for s in signatures}})


def _block(signature: SubnetSignature) -> dict[str, Any]:
    block: dict[str, Any] = {"inputs": {t.name: _input_block(t) for t in signature.inputs}}
    if signature.source:
        block = {"source": signature.source, **block}
    if signature.outputs:
        block["outputs_keep"] = [tensor.name for tensor in signature.outputs]
    if signature.extensions:
        block["extensions"] = signature.extensions
    return block


def _input_block(tensor: TensorSignature) -> dict[str, Any]:
    claim = {} if None in tensor.shape else {"original_shape": tensor.shape}
    return {**claim, "collapse_dims": ()}


def starter_text(
    signatures: Sequence[SubnetSignature],
    schema: str,
    *,
    as_json: bool,
    recipes: Recipes = EMPTY,
    with_recipes: bool = False,
    build: Mapping[str, Any] = EMPTY,
) -> str:
    """The starter, pointing at the editor's schema. As YAML, comments show the other keys.

    The `recipes` are among those comments, unless they are written in.
    """
    data = dump_registry_from_signatures(signatures).to_dict()
    for signature in signatures:
        block = data[signature.name]
        alike = families(signature.inputs, str).items()
        block["inputs"] = {key: block["inputs"][first.name] for key, (first, *_) in alike}
        if signature.outputs:
            block["outputs_keep"] = shortened(signature.outputs)
        for key, value in recipes.get(signature.name, {}).items() if with_recipes else ():
            if key == "inputs":
                block[key] |= {name: block[key][name] | keys for name, keys in value.items()}
            else:
                block[key] = value
    url = f"./{quote(schema)}"
    head = {BUILD: dict(build)} if build else {}
    if as_json:
        return json.dumps({"$schema": url, **head, **data}, indent=2, ensure_ascii=False) + "\n"
    header = (
        _HEADER.replace("As written it changes nothing: edit", "Edit") if with_recipes else _HEADER
    )
    lines = [f"# yaml-language-server: $schema={url}", header, *_key_comments(InputRules)]
    if build:
        lines += ["", f"{BUILD}:  # for `remodeler build`", *block_lines(dict(build), "  ")]
    for signature in signatures:
        offered = {} if with_recipes else recipes.get(signature.name, {})
        own = _subnet_lines(signature, data[signature.name], offered)
        lines += ["", key_line(signature.name, ""), *own]
    return "\n".join(lines) + "\n"


def _key_comments(block: type[Rules]) -> Iterator[str]:
    for name, field in block.model_fields.items():
        if (brief := notes_on(field).brief) and field.examples:
            yield f"#   {f'{name}: {flow_text(field.examples[0])}':<38}  {brief}"


def _subnet_lines(
    signature: SubnetSignature, block: dict[str, Any], offered: dict[str, Any]
) -> Iterator[str]:
    yield from block_lines({k: v for k, v in block.items() if k == "source"}, "  ")
    cache = signature.cache
    if cache and cache.can_take_positions and cache.positions != "none" and not signature.source:
        yield f"  # {WITH_POSITION_IDS}  # a cache that slides needs it"
    yield "  inputs:" if signature.inputs else "  inputs: {}"
    suggested = set()  # a second length, such as a cache's, measures something else
    for key, (tensor, *alike) in families(signature.inputs, str).items():
        count = f", {len(alike) + 1} inputs" if alike else ""
        yield f"{key_line(key, '    ')}  # {tensor.dtype}{count}"
        for name, value in block["inputs"][key].items():
            yield f"      {name}: {flow_text(value)}"
        for name, value in offered.get("inputs", {}).get(key, {}).items():
            yield f"      # {name}: {flow_text(value)}"
        if (target := _likely_binding(signature, tensor)) and target not in suggested:
            suggested.add(target)
            yield f"      # bind_scalar_to_dim_size: {flow_text(target)}"
    yield from _two_levels({k: v for k, v in block.items() if k not in ("source", "inputs")}, "  ")
    yield from _two_levels(
        {k: v for k, v in offered.items() if k not in ("inputs", "outputs")}, "  # "
    )
    yield from () if "outputs" in block else _output_comments(signature, offered)
    if pairs := likely_states(signature):
        yield f"  # states: {flow_text(pairs)}  # the outputs that callers feed back"
    batches = [name for name in signature.input_symbols if is_batch_name(name)]
    if len(batches) > 1:
        yield f"  # renamed_symbols: {flow_text({'BATCH': [n for n in batches if n != 'BATCH']})}"
    if others := [name for name in signature.input_symbols if name not in batches]:
        yield f"  # symbols:  # each takes {', '.join(SymbolRange.model_fields)}"
    for name in others:
        known = signature.symbols.get(name)
        sizes = known.model_dump(exclude_none=True) if known else {"min": 1}
        yield f"  #   {flow_text(name)}: {flow_text(sizes)}"


def _two_levels(keys: dict[str, Any], indent: str) -> Iterator[str]:
    for key, value in keys.items():
        if key in ("detections", "outputs"):
            yield f"{indent}{key}:"
            yield from (f"{indent}  {flow_text(k)}: {flow_text(v)}" for k, v in value.items())
        else:
            yield f"{indent}{key}: {flow_text(value)}"


def _output_comments(signature: SubnetSignature, offered: dict[str, Any]) -> Iterator[str]:
    if signature.outputs:
        yield f"  # outputs:  # each takes {', '.join(OutputRules.model_fields)}"
    left = dict(offered.get("outputs", {}))
    decoded = (
        Detections.model_validate(offered["detections"]).read if "detections" in offered else []
    )
    for key, (tensor, *_) in families(signature.outputs, str).items():
        if key in decoded:
            yield f"  #   # {flow_text(key)} is {tensor}, and `detections` reads it"
        else:
            yield f"  #   {flow_text(key)}: {flow_text(left.pop(key, {}))}  # {tensor}"
    yield from (f"  #   {key}: {flow_text(keys)}" for key, keys in left.items())


def _likely_binding(signature: SubnetSignature, tensor: TensorSignature) -> str | None:
    """For what looks like a length: the last dynamic axis of the nearest input before it."""
    if "len" not in tensor.name.lower() or len(tensor.shape) > 1 or "int" not in tensor.dtype:
        return None
    for other in reversed(signature.inputs[: signature.inputs.index(tensor)]):
        for name in map(name_of, reversed(other.shape)):
            if name and not is_batch_name(name):
                return f"{other.name}.{name}"
    return None
