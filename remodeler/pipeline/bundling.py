"""Exports a Hugging Face model as transformers.js loads it: other subnets, names and files."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from remodeler.backends.backend import BUNDLED_WEIGHTS
from remodeler.backends.onnx.bundle import library
from remodeler.backends.onnx.bundle.graph_file import LibraryNames
from remodeler.backends.sharing import Sharing
from remodeler.checking.plans import PendingPlan
from remodeler.model.errors import RemodelerError
from remodeler.model.evidence import BUNDLED, Record
from remodeler.model.plan import SubnetPlan
from remodeler.model.registry import InputRules, OutputRules, Registry, SubnetRules
from remodeler.model.report import Exported
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import full_listing, listing, quoted
from remodeler.providers.loader import OpenModel
from remodeler.providers.transformers.provider import TransformersProvider
from remodeler.schema.atomic import write_text
from remodeler.validators.validate import TargetRules

_log = logging.getLogger(__name__)


class Bundle:
    """It is made before any subnet is traced, so that what the library lacks is told at once."""

    def __init__(self, opened: OpenModel, precision: str = "float32") -> None:
        provider, subnets = opened.provider, opened.loaded.subnets
        first = next(iter(subnets.values()))
        model = getattr(getattr(first, "module", None), "model", None)
        if not (isinstance(provider, TransformersProvider) and hasattr(model, "config")):
            raise RemodelerError(
                "a bundle needs the config and the tokenizer of a Hugging Face model: name one, "
                "as `hf:NAME` or as a folder"
            )
        if opened.passed_over:
            raise RemodelerError("a bundle holds all of a model's subnets: leave `--subnet` out")
        self._model: Any = model
        self._opened, self._suffix = opened, library.DTYPES[precision][1]
        self._kind: library.Kind = "encoder-decoder"
        if list(subnets) == ["model"]:
            self._kind = "causal" if "past" in first.subnet.example else "plain"
        elif list(subnets) != ["encoder", "decoder"]:
            raise RemodelerError(
                f"{type(model).__name__} has the subnets {full_listing(subnets)}, and a bundle "
                "is made only of one subnet, or of an encoder and a decoder"
            )
        if cause := library.objection(self._kind, model):
            raise self._refusal(cause)
        from remodeler.backends.onnx.bundle.settings import settings_of

        self._settings = settings_of(model, provider.revision)

    def _refusal(self, cause: str) -> RemodelerError:
        return RemodelerError(
            f"transformers.js could not run {type(self._model).__name__}: {cause}"
        )

    def file_of(self, subnet: str) -> str:
        return f"{BUNDLED}/{library.FILES[subnet]}{self._suffix}.onnx"

    @property
    def other_files(self) -> Collection[str]:
        return self._settings.keys()

    @property
    def checkpoint_files(self) -> list[Path]:
        """Those of a folder, which a bundle's files of the same names must not replace."""
        folder = self._model.name_or_path
        return list(Path(folder).glob("*.json")) if folder else []

    def planned(
        self, pending: PendingPlan, rules: TargetRules | None
    ) -> tuple[OpenModel, dict[str, SubnetPlan]]:
        """The registry is checked against the model's usual subnets, which its lock describes."""
        opened, blocks = self._opened, pending.document.registry.subnets
        sources, written = dict(opened.subnets), dict[str, SubnetRules]()
        if blocks or pending.document.faults:
            resolved = pending.resolve(opened.signatures, opened.passed_over, rules)
            written = {name: each.scope.rules for name, each in resolved.items()}
        if "decoder" in sources:
            from remodeler.backends.onnx.bundle.merged_decoder import merged_decoder

            whole, is_text = opened.loaded.subnets, self._model.main_input_name == "input_ids"
            sources["decoder"] = merged_decoder(
                whole["encoder"], whole["decoder"], is_masked=is_text
            )
            opened = replace(opened, subnets=sources)
        own = {
            each.name: self._rules_for(each, written.get(each.name) or SubnetRules())
            for each in opened.signatures
        }
        plans = PendingPlan(Registry().model_copy(update={"subnets": own})).bind(opened.signatures)
        for plan in plans.values():
            self._require_runnable(plan)
        return opened, plans

    def _rules_for(self, signature: SubnetSignature, written: SubnetRules) -> SubnetRules:
        inputs, outputs = {}, {}
        for tensor in signature.inputs:
            rules = written.inputs.get(tensor.name) or InputRules()
            changes = {"original_shape": None, **self._renaming(tensor.name)}
            if self._is_never_given(signature, tensor.name) and not rules.leaves:
                changes["constant"] = InputRules(constant=1).constant
            inputs[tensor.name] = rules.model_copy(update=changes)
        names = [tensor.name for tensor in signature.outputs]
        if signature.name == "encoder":
            names = ["last_hidden_state"]
        elif written.outputs_keep and self._kind != "encoder-decoder":
            names = list(written.outputs_keep)
        for name in names:
            own = written.outputs.get(name) or OutputRules()
            outputs[name] = own.model_copy(update=self._renaming(name))
        order = written.inputs_order and tuple(n for n in written.inputs_order if n in inputs)
        sides = {"inputs": inputs, "outputs": outputs, "inputs_order": order}
        return written.model_copy(update={**sides, "outputs_keep": tuple(names)})

    def _renaming(self, name: str) -> dict[str, Any]:
        if self._kind == "plain" or not library.is_cache(name):
            return {}
        if (theirs := library.cache_name(name, self._kind)) is None:
            raise self._refusal(f"it has no place in its cache for {quoted(name)}")
        return {"rename": theirs}

    def _is_never_given(self, signature: SubnetSignature, name: str) -> bool:
        """It pads no images and no speech. For DETR it makes a mask of ones, of another size."""
        is_of_speech = signature.name == "encoder" and self._model.main_input_name != "input_ids"
        return name == "pixel_mask" or (name == "attention_mask" and is_of_speech)

    def _require_runnable(self, plan: SubnetPlan) -> None:
        if self._kind == "plain":
            return
        names = (own.inner.name for _, own in plan.passed if not library.is_cache(own.inner.name))
        if lacking := sorted(set(names) - library.FED[plan.raw.name]):
            raise self._refusal(f"it gives no {listing(lacking)}; fill that with `constant`")
        if plan.raw.name != "encoder" and "SEQ" not in plan.sizes:
            raise self._refusal("it gives a whole prompt at once, and this takes one token a call")

    def naming(self, plan: SubnetPlan) -> Sharing:
        batch = plan.sizes.get("BATCH")
        return LibraryNames({} if isinstance(batch, int | None) else {str(batch): library.BATCH})

    def completed(
        self, staging: Path, results: Sequence[Exported], earlier: Iterable[Record]
    ) -> list[Exported]:
        """Writes the other files, which belong to every artifact. Other precisions stay."""
        from remodeler.backends.onnx.bundle.settings import CONFIG, json_text

        new = {self.file_of(result.signature.name): result for result in results}
        staying = [r for r in earlier if r.file.startswith(f"{BUNDLED}/") and r.file not in new]
        names = {Path(name).name for record in staying for name in record.hashes}
        names.update(path.name for result in results for path in (result.path, *result.companions))
        config = self._settings[CONFIG] | {"transformers.js_config": self._loading(names)}
        for name, settings in (self._settings | {CONFIG: config}).items():
            write_text(staging / name, json_text(settings, is_long=name == "tokenizer.json"))
        _warn_of_other_weights(staying, results)
        others = [staging / name for name in self._settings]
        return [r.model_copy(update={"companions": (*r.companions, *others)}) for r in results]

    def _loading(self, names: Collection[str]) -> Mapping[str, object]:
        """In a browser, the library would otherwise ask for int8 files, and for no weights."""
        stems = [library.FILES[subnet] for subnet in self._opened.subnets]
        dtype = next(
            dtype
            for dtype, suffix in library.DTYPES.values()
            if all(f"{stem}{suffix}.onnx" in names for stem in stems)
        )
        apart = sorted(
            n.removesuffix(BUNDLED_WEIGHTS) for n in names if n.endswith(BUNDLED_WEIGHTS)
        )
        return {"dtype": dtype, "use_external_data_format": dict.fromkeys(apart, 1)}


def _warn_of_other_weights(staying: Iterable[Record], results: Sequence[Exported]) -> None:
    origins = {result.signature.name: result.signature.origin or "" for result in results}
    for record in staying:
        weights = record.origin and record.origin.weights_sha256
        if weights and weights not in origins.get(record.subnet, weights):
            _log.warning("%s is of other weights: export it again, or remove it", record.file)
