"""The model of one `$build`: what it consists of, which is known with no load where it can be."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from remodeler.backends.backend import is_torch
from remodeler.checking.build_reader import BuildBlock, BuildTarget
from remodeler.checking.files import SCHEMA_SUFFIX, is_lock, is_registry
from remodeler.checking.plans import PendingPlan
from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import quoted
from remodeler.pipeline.build.cache import Cache
from remodeler.pipeline.build.fingerprint import Fingerprint, Unknowable
from remodeler.pipeline.folder.records import EVIDENCE
from remodeler.pipeline.warnings import collected_warnings
from remodeler.providers import installed
from remodeler.providers.factory import names_a_factory
from remodeler.providers.loader import (
    LoadedModel,
    OpenModel,
    chosen,
    load_model,
    located,
    open_model,
)
from remodeler.providers.onnx.provider import OnnxProvider
from remodeler.providers.options import ModelOptions
from remodeler.providers.timekeeping import timekeeping
from remodeler.providers.transformers.hub import commit_of, split_revision
from remodeler.providers.transformers.provider import PREFIX as HUB
from remodeler.schema.hashes import file_hash, value_hash


@dataclass(frozen=True)
class Identity:
    """`doubt` says why the hashes would not show every change."""

    weights: str
    code: str
    extra: str  # that of the tools which load it
    files: Sequence[Path] = ()
    doubt: str | None = None
    is_of_objects: bool = False  # and not of files, or of a commit


class BuildModel:
    """It is loaded at most once, and only when a target needs it."""

    def __init__(self, block: BuildBlock, options: ModelOptions) -> None:
        self.block, self.options = block, options
        self._named = block.model  # and later, with the commit that its revision stands for
        self._loaded: LoadedModel | Exception | None = None
        self._warnings: dict[str | None, list[str]] = {}  # of the load, and by subnet
        self._stamps: dict[Path, tuple[int, int] | None] = {}

    @cached_property
    def identity(self) -> Identity:
        model = located(self.block.model, self.block.folder)
        provider = next(
            (p for p in installed.providers(self.options.flags) if p.accepts(model)), None
        )
        place, extra = Path(model.removeprefix(HUB)), getattr(provider, "extra", "torch")
        if type(provider) is OnnxProvider:
            files = []
            for each in provider.load(model).values():
                with each.opened() as file:  # `each.files` would infer its shapes
                    files += [each.path, *file.weight_files]
            return self._of_files(files, "onnx")
        if type(provider) in installed.BUILT_IN and place.exists():
            return self._of_files(self._files_in(place) if place.is_dir() else [place], extra)
        if type(provider) in installed.BUILT_IN and model.startswith(HUB):
            name, revision = split_revision(model.removeprefix(HUB))
            if find_spec("huggingface_hub") and (commit := commit_of(name, revision)):
                self._named = f"{HUB}{name}@{commit}"
                return Identity(commit, self._plugins(), extra)
        return self._of_what_is_built()

    def doubt_for(self, target: BuildTarget) -> str | None:
        """Why a change might not show in the hashes, if that is so."""
        if self.identity.is_of_objects and getattr(target.settings, "bundle", None):
            return "a bundle reads the tokenizer from a checkpoint that only the factory knows"
        return self.identity.doubt

    def _of_files(self, files: Sequence[Path], extra: str) -> Identity:
        hashes = self._hashes_of(files)
        return Identity(value_hash(hashes), self._plugins(), extra, files)

    def _hashes_of(self, files: Sequence[Path]) -> list[tuple[str, str]]:
        self._stamps |= {file: _stamp_of(file) for file in files}
        top = os.path.commonpath([file.absolute().parent for file in files]) if files else ""
        try:
            return [(Path(os.path.relpath(f, top)).as_posix(), file_hash(f)) for f in files]
        except OSError as error:
            raise RemodelerError(f"cannot read {error.filename}: {error.strerror}") from None

    def _files_in(self, checkpoint: Path) -> list[Path]:
        """A registry may lie in a checkpoint's folder, with all that belongs to it."""
        found: list[Path] = []
        for folder, inner, names in os.walk(checkpoint, followlinks=True):
            below = (name for name in inner if not Path(folder, name, EVIDENCE).exists())
            inner[:] = sorted(name for name in below if not name.startswith("."))
            found += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
        return [
            file
            for file in found
            if not (is_registry(file) or is_lock(file) or file.name.endswith(SCHEMA_SUFFIX))
        ]

    def _of_what_is_built(self) -> Identity:
        loaded, weights, code = self.load(), list[object](), list[object]()
        has_torch = any(map(is_torch, loaded.subnets.values()))
        extra = getattr(loaded.provider, "extra", "torch" if has_torch else "onnx")
        files = [file for each in loaded.subnets.values() for file in getattr(each, "files", ())]
        try:
            for name, source in loaded.subnets.items():
                if is_torch(source):
                    from remodeler.pipeline.build.built_model import torch_hashes

                    own_weights, own_code = torch_hashes(source, self.block.folder)
                elif getattr(source, "files", ()):
                    own_weights, own_code = value_hash(self._hashes_of(source.files)), ""
                else:
                    raise Unknowable(f"{quoted(name)} is neither a module nor a file")
                weights.append((name, own_weights))
                code.append(own_code)
            code.append(self._plugins(type(loaded.provider)))
        except Unknowable as error:
            return Identity("", "", extra, files, str(error))
        return Identity(value_hash(weights), value_hash(code), extra, files, is_of_objects=True)

    def _plugins(self, *more: object) -> str:
        """The hash of the ops and shape rules that a user's code has registered."""
        fingerprint = Fingerprint(self.block.folder)
        ops = getattr(sys.modules.get("remodeler.backends.nnef.registry"), "from_users", {})
        rules = getattr(sys.modules.get("remodeler.onnxgraph.shapes.registry"), "from_users", {})
        try:
            fingerprint.add(ops, rules, *more)
        except Unknowable:
            return os.urandom(32).hex()
        return fingerprint.digest

    def require_unchanged(self) -> None:
        """What was hashed must be what was read."""
        for file, stamp in self._stamps.items():
            if _stamp_of(file) != stamp:
                raise RemodelerError(f"{file} was changed during the build: build again")

    def load(self) -> LoadedModel:
        if self._loaded is None:
            seeded: Callable[[], Any] = nullcontext
            if names_a_factory(self._named) and not self._named.startswith(HUB) and _has_torch():
                from remodeler.pipeline.build.built_model import seeded
            try:
                with collected_warnings() as self._warnings[None], seeded():
                    self._loaded = replace(
                        load_model(self._named, self.options), name=self.block.model
                    )
                self.require_unchanged()
            except Exception as error:  # every target fails with it
                self._loaded = error
        if isinstance(self._loaded, Exception):
            raise self._loaded
        return self._loaded

    def open_for(self, target: BuildTarget, pending: PendingPlan) -> OpenModel:
        """Each subnet is edited, and its signature found, once for all targets."""
        loaded = self.load()
        for name in chosen(loaded.subnets, target.common.subnets):
            if name not in self._warnings:
                with collected_warnings() as warnings, timekeeping(target.common.budget):
                    opened = open_model(loaded, [name], registry=pending.registry_for)
                    assert opened.signatures
                self._warnings[name] = warnings
                loaded = self._loaded = replace(
                    loaded, subnets={**loaded.subnets, **opened.subnets}
                )
        return open_model(loaded, target.common.subnets)

    def warnings_of(self, opened: OpenModel) -> Iterator[str]:
        for name in (None, *opened.subnets):
            yield from self._warnings[name]


@dataclass(frozen=True)
class Traces:
    """The cache, for the traces of one model."""

    cache: Cache
    opened: OpenModel
    identity: object  # all that it is, with the tools that trace it; None where that is not known

    def key(self, source: Any, details: object) -> str | None:
        # A copy with other examples is the same module. One with fixed random numbers is not.
        own = self.opened.subnets.get(source.name)
        if self.identity is None or getattr(own, "flat", None) is not source.flat:
            return None
        edits = source.signature.model_dump(mode="json", include={"name", "source"})
        return value_hash(["trace", self.identity, edits, details])

    def find(self, key: str) -> Path | None:
        return self.cache.find(key)

    def keep(self, key: str, folder: Path) -> None:
        self.cache.keep(key, folder)


def _has_torch() -> bool:
    return all(map(find_spec, ("torch", "numpy", "ml_dtypes")))


def _stamp_of(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
