"""`init` and `lock` write the files that describe a model, so that it need not be loaded again."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from remodeler.checking.editor_schema import json_schema
from remodeler.checking.files import REGISTRY_SUFFIXES, is_lock, lock_of, schema_of
from remodeler.contracts.changes import Change, changes_between
from remodeler.model.diagnostic import Diagnostic
from remodeler.model.errors import RegistryError, RemodelerError
from remodeler.model.registry import BUILD
from remodeler.model.signature import SubnetSignature, TensorSignature
from remodeler.model.spelling import quoted
from remodeler.schema.atomic import write_text
from remodeler.schema.document import read_document
from remodeler.schema.json_schema import schema_text
from remodeler.schema.model_schema import is_written_for
from remodeler.schema.signature_file import load_signatures, merged, signatures_text
from remodeler.schema.source import Source
from remodeler.schema.starter import Recipes, starter_text
from remodeler.schema.writer import is_json

_MOST_LISTED = 12  # labels, in the starter itself


def require_registry_name(registry: Path) -> None:
    if registry.suffix.lower() not in REGISTRY_SUFFIXES or is_lock(registry) or registry.is_dir():
        raise RemodelerError(f"{registry} is no registry's name, such as shapes.yaml")


def starter_for(
    registry: Path,
    signatures: Sequence[SubnetSignature],
    recipes: Recipes,
    build: Mapping[str, Any],
    with_recipes: bool = False,
) -> str:
    schema, as_json = schema_of(registry).name, is_json(registry)
    return starter_text(
        signatures, schema, as_json=as_json, recipes=recipes, with_recipes=with_recipes, build=build
    )


def with_label_files(registry: Path, recipes: Recipes) -> tuple[Recipes, dict[Path, str]]:
    """Moves each long list of labels to a file, unless another text is in its place already."""
    moved, files = deepcopy(recipes), {}
    for subnet, recipe in moved.items():
        for keys in recipe.get("outputs", {}).values():
            labels = keys.get("labels", ())
            stem = registry.stem if len(moved) == 1 else f"{registry.stem}.{subnet}"
            path, text = registry.with_name(f"{stem}.labels.txt"), "\n".join([*labels, ""])
            fits = len(labels) > _MOST_LISTED and all(
                n == n.strip() and n.isprintable() for n in labels
            )
            if fits and (
                not path.exists() or (path.is_file() and path.read_bytes() == text.encode())
            ):
                keys["labels"], files[path] = path.name, text
    return moved, files


def is_edited(registry: Path, signatures: Sequence[SubnetSignature], recipes: Recipes) -> bool:
    """Whether the file is anything but a starter of these signatures, or of its own lock."""
    if not registry.exists():
        return False
    try:
        source = Source.read(registry)
    except RegistryError:
        return True
    build = read_document(source).registry.to_dict().get(BUILD, {})
    if build != {} and not _is_starters(build):
        return True
    starters = [
        "",
        *(starter_for(registry, signatures, recipes, build, way) for way in (False, True)),
    ]
    with suppress(RegistryError):
        locked = load_signatures(lock_of(registry))
        starters.append(starter_for(registry, locked, recipes, build))
    return (source.text or "").replace("\r\n", "\n") not in starters


def _is_starters(build: object) -> bool:
    """Whether `init` could have written this `$build`, whose targets go by their formats."""
    targets = build.get("targets") if isinstance(build, dict) and "revision" not in build else None
    return isinstance(targets, dict) and all(
        isinstance(each, dict) and each.get("to") == name and each.keys() <= {"to", "subnets"}
        for name, each in targets.items()
    )


def signatures_to_lock(
    registry: Path, found: Sequence[SubnetSignature], passed_over: Collection[str]
) -> list[SubnetSignature]:
    """The lock keeps what it has of the subnets that were not asked for."""
    lock = lock_of(registry)
    try:
        old = load_signatures(lock) if lock.exists() else []
    except RegistryError as refusal:
        # A damaged lock is replaced. One from a newer release may hold more than this one knows.
        if passed_over or refusal.diagnostics[0].code == "newer-lock":
            raise
        old = []
    if not passed_over:
        return list(found)
    names = {*passed_over, *(signature.name for signature in found)}
    return merged((signature for signature in old if signature.name in names), found)


def write_lock(registry: Path, signatures: Sequence[SubnetSignature]) -> list[Path]:
    texts = {
        lock_of(registry): signatures_text(signatures),
        schema_of(registry): schema_text(json_schema(signatures)),
    }
    for path, text in texts.items():
        write_text(path, text)
    return list(texts)


def stale_lock(
    lock: Path,
    locked: Sequence[SubnetSignature],
    found: Sequence[SubnetSignature],
    passed_over: Collection[str],
) -> list[Diagnostic]:
    """An error for each way in which the model is no longer what its lock says."""
    by_name = {signature.name: signature for signature in locked}
    edited = [s.name for s in found if s.name in by_name and s.source != by_name[s.name].source]
    changes = drift([s for s in locked if s.name not in passed_over], found)
    told = [f"{quoted(name)} was locked with another `source`" for name in edited]
    told += [f"in {quoted(c.subnet)}, {c.message}" for c in changes if c.subnet not in edited]
    if not told:  # what no caller would notice
        changed = (s for s in found if not _bears_out(s, by_name[s.name]))
        told = [f"{quoted(s.name)} is written differently" for s in changed]
    return [_stale(lock, f"the lock is stale: {text}") for text in told]


def drift(locked: Sequence[SubnetSignature], found: Sequence[SubnetSignature]) -> list[Change]:
    """The changes since the lock. An output dim that it left unknown may have become known."""
    outputs = {(s.name, tensor.name): tensor for s in locked for tensor in s.outputs}

    def as_vague(subnet: str, new: TensorSignature) -> TensorSignature:
        old = outputs.get((subnet, new.name), new)
        unknown = [axis for axis, dim in enumerate(old.shape) if dim is None]
        shape = tuple(None if axis in unknown else dim for axis, dim in enumerate(new.shape))
        return new.model_copy(update={"shape": shape}) if len(shape) == len(old.shape) else new

    vague = (
        s.model_copy(update={"outputs": tuple(as_vague(s.name, tensor) for tensor in s.outputs)})
        for s in found
    )
    return changes_between(locked, vague)


def _bears_out(found: SubnetSignature, locked: SubnetSignature) -> bool:
    """For what `drift` does not compare. The model may now tell of a cache, or prove a claim."""
    compared = ("inputs", "outputs", "symbols", "extensions")
    rest = (key for key, value in locked if key not in compared and value is not None)
    return all(getattr(locked, key) == getattr(found, key) for key in rest) and all(
        old.shape[axis] is None or axis in old.claimed
        for old, new in zip(locked.outputs, found.outputs, strict=True)
        for axis in new.claimed
    )


def stale_schema(
    registry: Path, signatures: Sequence[SubnetSignature]
) -> tuple[list[Diagnostic], str | None]:
    """An error where it is another model's, or a note where it is another release's."""
    path = schema_of(registry)
    with suppress(OSError, ValueError, RecursionError):
        # One that is not kept in the repository is no drift.
        if not path.exists() or (kept := json.loads(path.read_bytes())) == json_schema(signatures):
            return [], None
        if is_written_for(kept, signatures):
            return [], f"{path} fits the model, but another release wrote it; `lock` refreshes it"
    return [_stale(path, "the editor's schema is stale")], None


def _stale(path: Path, message: str) -> Diagnostic:
    help = "refresh it with `remodeler lock MODEL`"
    return Diagnostic(
        file=str(path), line=1, column=1, code="stale-lock", message=message, help=help
    )
