"""Goes through the targets of each registry, and makes those that are missing or stale."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from remodeler.backends.onnx.trace_store import keeping_traces
from remodeler.checking.build_reader import BuildBlock, BuildTarget, read_build
from remodeler.checking.files import registries_at
from remodeler.checking.plans import PendingPlan
from remodeler.model.errors import RegistryError, RemodelerError, VerificationError
from remodeler.model.evidence import Evidence, Record
from remodeler.model.registry import BUILD
from remodeler.model.report import Exported
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.pipeline.build import renaming
from remodeler.pipeline.build.cache import Cache
from remodeler.pipeline.build.model import BuildModel, Traces
from remodeler.pipeline.build.output import (
    damage_in,
    evidence_in,
    files_of,
    install,
    refuse_anothers,
)
from remodeler.pipeline.build.recipe import (
    NAMES,
    changed_parts,
    model_parts,
    reasons_for,
    recipe_of,
    tools_hash,
)
from remodeler.pipeline.export import advised_export
from remodeler.pipeline.folder.records import EVIDENCE
from remodeler.pipeline.folder.staging import locked, staged
from remodeler.pipeline.warnings import refuse_any
from remodeler.providers.named_model import model_options, required_block
from remodeler.providers.own_modules import own_modules
from remodeler.schema.document import Document, read_document
from remodeler.schema.source import Source

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Built:
    """What became of one target. It is nameless where its registry could not be read.

    Attributes:
        status: `built`, `unchanged` or `failed`; with `check`, `stale` or `missing` for `built`.
        reasons: Why it was, or would be, built.
        records: Those of `verification.json`, where the folder is current.
        size: The bytes of its artifacts and their companions.
        exported: The results of the export, with their notes, where there was one.
    """

    registry: Path
    target: str
    status: Literal["built", "unchanged", "stale", "missing", "failed"]
    output: Path | None = None
    reasons: Sequence[str] = ()
    error: Exception | None = None
    records: Sequence[Record] = ()
    size: int | None = None
    seconds: float = 0
    exported: Sequence[Exported] = field(default=(), repr=False)


def build(
    *paths: str | os.PathLike[str],
    targets: Collection[str] = (),
    force: bool = False,
    check: bool = False,
) -> list[Built]:
    """Make each target of the registries at these paths, or below the current folder.

    `targets` chooses by name, `force` builds what has not changed too, and `check` writes nothing.
    A target that fails does not stop the others: its result has the `error`.
    Raises `RemodelerError` where there is nothing to build.
    """
    return list(building([Path(each) for each in paths], targets, force=force, check=check))


def building(
    paths: Sequence[Path], targets: Collection[str], *, force: bool, check: bool
) -> Iterator[Built]:
    if force and check:
        raise RemodelerError("`--force` builds, and `--check` does not: give one of them")
    only = [targets] if isinstance(targets, str) else targets
    found = dict(_registries(paths or [Path()]))
    blocks = [each[1] for each in found.values() if isinstance(each, tuple)]
    known = Vocabulary({n: None for block in blocks for n in block.names}, "targets", in_full=True)
    if len(blocks) == len(found):
        for name in (name for name in only if name not in known):
            raise RemodelerError(
                f"there is no target {quoted(name)}: {known.advice(known.guess(name))}"
            )
        if not any(block.names or block.findings for block in blocks):
            raise RemodelerError(
                f"no registry here has a target: add `{BUILD}` with `model` and `targets`"
            )
    cache, outputs = Cache.from_environment(is_trusted=not force), dict[str, Path]()
    for path, read in found.items():
        if isinstance(read, RemodelerError):
            yield Built(path, "", "failed", error=read)
            continue
        document, block = read
        builder = _Builder(path, document, block, cache, outputs, force, check)
        with own_modules(block.folder):
            for name in block.names or ([""] if block.findings else []):
                if name in only or not (only and name):
                    yield builder.result_for(name)


def _registries(
    paths: Sequence[Path],
) -> Iterator[tuple[Path, tuple[Document, BuildBlock] | RemodelerError]]:
    """One that was only found, and that has no `$build`, is passed over."""
    unique = {os.path.realpath(path): path for path in registries_at(paths)}
    for path in unique.values():
        try:
            document = read_document(Source.read(path))
            if path in paths or document.faults or read_build(document):
                yield path, (document, required_block(document))
            else:
                _log.info("%s has no `%s`", path, BUILD)
        except RemodelerError as error:
            yield path, error


@dataclass
class _Builder:
    registry: Path
    document: Document
    block: BuildBlock
    cache: Cache
    outputs: dict[str, Path]  # the registry that each folder of this run belongs to
    force: bool
    check: bool

    def result_for(self, name: str) -> Built:
        began, target = time.perf_counter(), self.block.targets.get(name)
        try:
            if self.document.faults or target is None:
                raise RegistryError(self.document.report(self.block.findings_for(name)))
            result = self._result_for(target)
        except Exception as error:  # the other targets go on
            _log.debug("%s failed", name, exc_info=True)
            output = target.output if target else None
            result = Built(self.registry, name, "failed", output, error=error)
        return replace(result, seconds=time.perf_counter() - began)

    @cached_property
    def model(self) -> BuildModel:
        return BuildModel(self.block, model_options(self.document, self.block))

    @cached_property
    def _pending(self) -> dict[str, PendingPlan]:
        """All are read at once, since the targets share a model that `source` has edited."""
        return {
            name: PendingPlan(self.registry, only=each.common.subnets, static=each.common.static)
            for name, each in self.block.targets.items()
        }

    def _result_for(self, target: BuildTarget) -> Built:
        folder, pending, model = target.output, self._pending[target.name], self.model
        self._require_own_folder(folder)
        result = Built(self.registry, target.name, "missing", folder)
        with locked(folder, shared=True):
            evidence = evidence_in(folder)
            damage = list(damage_in(folder, evidence)) if evidence and evidence.build else []
        if not (evidence and evidence.build):
            is_there = (folder / EVIDENCE).exists()
            reason = f"{EVIDENCE} is not a build's" if is_there else "it has not been built"
            result = replace(result, reasons=[reason], status="stale" if is_there else "missing")
            return result if self.check else self._made(result, target, pending)
        changed = changed_parts(evidence.build.made_from, recipe_of(model, target, pending))
        reasons = [*damage, *reasons_for(changed)]
        if doubt := model.doubt_for(target):
            reasons = [*damage, f"a change of the model would not show: {doubt}"]
        if not (reasons or self.force):
            return _with_evidence(replace(result, status="unchanged"), folder, evidence)
        result = replace(result, status="stale", reasons=reasons or ["it was forced"])
        if self.check:
            return result
        is_rename = changed == [NAMES] and not (damage or doubt or self.force)
        return self._made(result, target, pending, evidence if is_rename else None)

    def _require_own_folder(self, folder: Path) -> None:
        owner = self.outputs.setdefault(os.path.realpath(folder), self.registry)
        if owner != self.registry:
            raise RemodelerError(
                f"{owner} writes to {folder} too: give each an `output` of its own"
            )
        if not self.force:
            refuse_anothers(folder, self.registry)

    def _made(
        self,
        result: Built,
        target: BuildTarget,
        pending: PendingPlan,
        to_rename: Evidence | None = None,
    ) -> Built:
        _log.info("building %s of %s", quoted(target.name), self.registry)
        model, folder = self.model, target.output
        recipe, exported = recipe_of(model, target, pending), list[Exported]()
        with staged(folder) as staging:
            if not (to_rename and self._renamed(staging, target, pending, to_rename, recipe)):
                exported = self._exported(staging, target, pending, recipe)
            model.require_unchanged()
            now = PendingPlan(self.registry)
            if now.document.faults or changed_parts(recipe, recipe_of(model, target, now)):
                raise RemodelerError(
                    f"{self.registry} or its data was changed during the build: build again"
                )
            sources = model.identity.files
            evidence = install(staging, folder, self.registry, recipe, sources, force=self.force)
        moved = [each.moved(staging, folder) for each in exported]
        return _with_evidence(replace(result, status="built", exported=moved), folder, evidence)

    def _renamed(
        self,
        staging: Path,
        target: BuildTarget,
        pending: PendingPlan,
        evidence: Evidence,
        recipe: Mapping[str, str],
    ) -> bool:
        if kept := self.cache.find(renaming.study_key(recipe)):
            with suppress(VerificationError, OSError):  # a whole export decides
                if renaming.rename_into(staging, target, pending, evidence, kept):
                    return True
            for each in staging.iterdir():
                each.unlink()
        return False

    def _exported(
        self, staging: Path, target: BuildTarget, pending: PendingPlan, recipe: Mapping[str, str]
    ) -> list[Exported]:
        model = self.model
        opened, is_known = model.open_for(target, pending), model.identity.doubt is None
        if target.common.strict:
            refuse_any(list(model.warnings_of(opened)))
        tools = tools_hash([model.identity.extra])
        traces = Traces(self.cache, opened, [model_parts(model), tools] if is_known else None)
        keeps_study = is_known and renaming.may_be_renamed(target, opened)
        with (
            TemporaryDirectory(prefix="remodeler-") as scratch,
            keeping_traces(traces if target.common.verify else None),  # only a comparison vouches
        ):
            (kept := Path(scratch, "study")).mkdir()
            results = advised_export(
                opened.loaded,
                self.registry,
                to=target.to,
                output=staging,
                inputs=_arrays_in(target.inputs),
                on_verified=partial(renaming.keep_samples, kept) if keeps_study else None,
                **target.options_in(self.block.folder),
            )
            if keeps_study:
                renaming.keep_signatures(kept, opened)
                self.cache.keep(renaming.study_key(recipe), kept)
        return results


def _arrays_in(files: Mapping[str, Path]) -> dict[str, object]:
    if not files:
        return {}
    from remodeler.ir.runtime.numpy_files import load_array

    return {name: load_array(path, None) for name, path in files.items()}


def _with_evidence(result: Built, folder: Path, evidence: Evidence) -> Built:
    paths = [folder / name for name in files_of(evidence.artifacts)]
    files = [each for path in paths for each in (path, *path.rglob("*")) if each.is_file()]
    size = sum(each.stat().st_size for each in files)
    return replace(result, records=evidence.artifacts, size=size)
