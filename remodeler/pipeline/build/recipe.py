"""Hashes each part of what a target is made from, and says which parts have changed."""

from __future__ import annotations

import glob
from collections.abc import Iterable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from remodeler.checking.build_reader import BuildTarget
from remodeler.checking.plans import PendingPlan
from remodeler.model.registry import BUILD
from remodeler.pipeline.build.fingerprint import source_hash
from remodeler.pipeline.build.model import BuildModel
from remodeler.pipeline.origin import tool_versions
from remodeler.providers.own_modules import is_installed
from remodeler.schema.hashes import file_hash, value_hash
from remodeler.targets.table import FORMATS

NAMES = "names"
_CHANGES = {
    "model": "the model's name, arguments or flags have changed",
    "weights": "the model's weights have changed",
    "code": "the model's code or example has changed",
    "registry": "the registry has changed",
    NAMES: "the registry's names have changed",
    "options": "the target's options have changed",
    "data": "its data or labels have changed",
    "tools": "the tools have changed",
}
_PACKAGES = {"nemo-toolkit": "nemo"}  # where it is not the distribution's name


def recipe_of(model: BuildModel, target: BuildTarget, pending: PendingPlan) -> dict[str, str]:
    wanted = {name.partition(".")[0] for name in target.common.subnets}
    values = pending.document.registry.to_dict()
    blocks = {n: values[n] for n in sorted(values) if n != BUILD and (n in wanted or not wanted)}
    accepted = {name: sorted(pending.accepted_for(name)) for name in blocks}
    accepted[BUILD] = sorted(pending.accepted_for(BUILD))  # what holds for a subnet with no block
    meaning = {name: rest for name in blocks if (rest := _without_renames(blocks[name]))}
    options = [each.model_dump(mode="json") for each in (target.common, target.settings)]
    files = [
        *_files_named(blocks, target.common.data, model.block.folder),
        *sorted(target.inputs.items()),
    ]
    return {
        **model_parts(model),
        "registry": value_hash(
            [meaning, {name: codes for name, codes in accepted.items() if codes}]
        ),
        NAMES: value_hash(list(_renames(blocks))),
        "options": value_hash([target.to, options]),
        "data": value_hash([(name, _hash_if_there(file)) for name, file in files]),
        "tools": tools_hash([model.identity.extra, FORMATS[target.to].extra]),
    }


def model_parts(model: BuildModel) -> dict[str, str]:
    block, identity = model.block, model.identity
    named = [block.model, sorted(block.args.items()), sorted(block.flags)]
    return {"model": value_hash(named), "weights": identity.weights, "code": identity.code}


def tools_hash(extras: Iterable[str]) -> str:
    """Our own source counts, and that of a tool which is installed from a folder."""
    versions, sources = tool_versions(extras), [source_hash("remodeler")]
    for name in versions:
        package = _PACKAGES.get(name, name.replace("-", "_"))
        spec = find_spec(package)
        if spec and spec.origin and not is_installed(spec.origin):
            sources.append(source_hash(package))
    return value_hash([versions, sources])


def changed_parts(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [part for part in new if old.get(part) != new[part]]


def reasons_for(parts: Iterable[str]) -> list[str]:
    listed = list(parts)
    return [_CHANGES[part] for part in listed if part != NAMES or "registry" not in listed]


def _without_renames(block: Mapping[str, Any]) -> dict[str, Any]:
    rest = dict(block)
    for side in ("inputs", "outputs"):
        own = {n: {k: v for k, v in keys.items() if k != "rename"} for n, keys in _in(block, side)}
        rest[side] = {name: keys for name, keys in own.items() if keys}
    rest["variants"] = {name: _without_renames(own) for name, own in _in(block, "variants")}
    return {
        k: v for k, v in sorted(rest.items()) if v or k not in ("inputs", "outputs", "variants")
    }


def _tensor_blocks(
    blocks: Mapping[str, Any], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Mapping[str, Any]]]:
    for subnet, block in blocks.items():
        for side in ("inputs", "outputs"):
            yield from (((*path, subnet, side, name), keys) for name, keys in _in(block, side))
        yield from _tensor_blocks(block.get("variants", {}), (*path, subnet))


def _renames(blocks: Mapping[str, Any]) -> Iterator[object]:
    """With every tensor's block, since their order and their patterns decide which applies."""
    return ((path, keys.get("rename")) for path, keys in _tensor_blocks(blocks))


def _files_named(
    blocks: Mapping[str, Any], data: str | None, folder: Path
) -> Iterator[tuple[str, Path]]:
    """Those of `data` and of `labels`."""
    variants = [own for block in blocks.values() for _, own in _in(block, "variants")]
    patterns = [data] if data else [block.get("data") for block in (*blocks.values(), *variants)]
    for pattern in filter(None, patterns):
        for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True)):  # noqa: PTH207
            yield name, folder / name
    for _, keys in _tensor_blocks(blocks):
        if isinstance(labels := keys.get("labels"), str):
            yield labels, folder / labels


def _in(block: Mapping[str, Any], key: str) -> Iterable[tuple[str, Any]]:
    return dict(block.get(key, {})).items()


def _hash_if_there(file: Path) -> str | None:
    try:
        return file_hash(file)
    except OSError:  # the export says what is wrong
        return None
