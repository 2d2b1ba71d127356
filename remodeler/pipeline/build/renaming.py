"""Where only names have changed, relabels an ONNX target and replays what its source gave.

So the model is not loaded. The cache holds its signatures, and the samples of the last study.
"""

from __future__ import annotations

import json
import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from remodeler.backends.backend import WEIGHTS, is_torch
from remodeler.checking.build_reader import BuildTarget
from remodeler.checking.plans import PendingPlan
from remodeler.model.evidence import Evidence, Record
from remodeler.model.signature import SubnetSignature
from remodeler.pipeline.build.recipe import NAMES
from remodeler.pipeline.folder.records import (
    CONTRACT,
    EVIDENCE,
    SAMPLES,
    contract_hash,
    evidence_text,
)
from remodeler.pipeline.warnings import collected_warnings, refuse_any, warn_of_drift
from remodeler.providers.loader import OpenModel
from remodeler.schema.atomic import write_text
from remodeler.schema.hashes import file_hash, value_hash
from remodeler.schema.signature_file import load_signatures, signatures_text
from remodeler.targets.table import TARGETS

if TYPE_CHECKING:
    from remodeler.verification.study import Study
    from remodeler.verification.subjects import Artifact

_SIGNATURES, _OTHERS = "signatures.json", "passed_over.json"
_NARROWED = ("symbols", "enumerated_sizes", "extensions")  # what a study may change in a contract

_log = logging.getLogger(__name__)


def study_key(made_from: Mapping[str, str]) -> str:
    return value_hash(["study", [text for part, text in made_from.items() if part != NAMES]])


def may_be_renamed(target: BuildTarget, opened: OpenModel) -> bool:
    """Another format or a measurement has the names throughout. An ONNX file is quick anyway."""
    is_bundle = getattr(target.settings, "bundle", None) is not None
    is_plain = target.to == "onnx" and not (target.settings.lossy or is_bundle)
    return is_plain and all(map(is_torch, opened.subnets.values()))


def keep_signatures(kept: Path, opened: OpenModel) -> None:
    (kept / _SIGNATURES).write_text(signatures_text(opened.signatures), "utf-8")
    (kept / _OTHERS).write_text(json.dumps(opened.passed_over), "utf-8")


def keep_samples(kept: Path, study: Study, artifact: Artifact) -> None:
    from remodeler.pipeline.folder.samples import store_samples

    if study.data is None:  # its files go by the names at the boundary
        path = kept / f"{study.plan.final.name}{SAMPLES}"
        store_samples(path, study.samples(), study.plan, None, study.tolerance)


def rename_into(
    staging: Path, target: BuildTarget, pending: PendingPlan, evidence: Evidence, kept: Path
) -> bool:
    """False where that would not give what a whole export does. Raises as a replay does."""
    signatures = load_signatures(kept / _SIGNATURES)
    passed_over = json.loads((kept / _OTHERS).read_bytes())
    before = {each.name: each for each in load_signatures(target.output / CONTRACT)}
    if not all(_has_names_in_one_place(record, kept) for record in evidence.artifacts):
        return False
    with collected_warnings() as warnings:
        warn_of_drift(pending.config, signatures, passed_over)
        plans = pending.bind(signatures, passed_over, TARGETS["onnx"].rules_with(target.settings))
    if target.common.strict:
        refuse_any(warnings)
    if plans.keys() != before.keys():
        return False
    contracts = {name: _narrowed_as(before[name], plan.final) for name, plan in plans.items()}
    if any(_nameless(contracts[name]) != _nameless(before[name]) for name in before):
        return False
    for name in {name for record in evidence.artifacts for name in record.companions}:
        shutil.copyfile(target.output / name, staging / name)
    records = [
        _renamed(record, contracts[record.subnet], target.output, staging, kept)
        for record in evidence.artifacts
    ]
    write_text(staging / CONTRACT, signatures_text(contracts[name] for name in before))
    write_text(staging / EVIDENCE, evidence_text(records))
    return True


def _has_names_in_one_place(record: Record, kept: Path) -> bool:
    """A doubt may quote them, and first states go by them."""
    has_samples = (kept / f"{record.subnet}{SAMPLES}").exists()
    has_only_weights = all(name.endswith(WEIGHTS) for name in record.companions)
    return has_samples and has_only_weights and record.status == "verified"


def _narrowed_as(old: SubnetSignature, planned: SubnetSignature) -> SubnetSignature:
    sides = zip(planned.outputs, old.outputs, strict=False)
    outputs = tuple(new.model_copy(update={"shape": was.shape}) for new, was in sides)
    return planned.model_copy(update={k: getattr(old, k) for k in _NARROWED} | {"outputs": outputs})


def _nameless(contract: SubnetSignature) -> object:
    names = contract.model_names or {}
    tensors: Sequence[object] = [
        tensor.model_copy(update={"name": names.get(tensor.name, "")})
        for tensor in (*contract.inputs, *contract.outputs)
    ]
    states = {names.get(input): names.get(output) for input, output in contract.states.items()}
    named = ("inputs", "outputs", "states", "model_names")
    return tensors, states, [value for key, value in contract if key not in named]


def _renamed(
    record: Record, contract: SubnetSignature, folder: Path, staging: Path, kept: Path
) -> Record:
    from remodeler.backends.onnx.boundary_names import name_boundary
    from remodeler.backends.onnx.runtime import load
    from remodeler.onnxgraph.file.file import open_model
    from remodeler.pipeline.folder.samples import replay_samples

    _log.info("renaming %s, and comparing it with what the model gave", record.file)
    path = staging / record.file
    with open_model(folder / record.file) as file:
        name_boundary(file.model, contract)
        file.save(path)
    samples = kept / f"{record.subnet}{SAMPLES}"
    replay_samples(samples, contract, load(path, contract), record.tolerance, None)
    hashes = {"sha256": file_hash(path), "contract_sha256": contract_hash(contract)}
    return record.model_copy(update=hashes)
