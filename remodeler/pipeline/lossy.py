"""Replaces a verified float32 artifact with its lossy form, and measures that."""

from __future__ import annotations

import logging
import shutil
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from remodeler.backends.backend import Backend, Route, is_torch
from remodeler.backends.onnx.precision import files
from remodeler.backends.sharing import Sharing
from remodeler.model.errors import CannotCompare, VerificationError
from remodeler.model.frozen import FrozenDict
from remodeler.model.measurement import Measurement
from remodeler.model.plan import SubnetPlan
from remodeler.model.report import Verification
from remodeler.model.spelling import counted, quoted
from remodeler.pipeline.data_files import NEED_DATA, need_for_data, too_few
from remodeler.pipeline.routes import first_that_holds
from remodeler.providers.onnx.source import OnnxSource
from remodeler.providers.timekeeping import lift_limit
from remodeler.targets.options import Options
from remodeler.verification.layers.locate import add_first_layer
from remodeler.verification.measured.data import FEWEST, Data, usual_samples
from remodeler.verification.measured.streams import Stream
from remodeler.verification.measured.tuning import Narrower, Tuning
from remodeler.verification.measured.verdict import Judge, Missed, measures_text, warn_of
from remodeler.verification.objections import remaining_doubts
from remodeler.verification.study import Study
from remodeler.verification.subjects import Artifact, Source
from remodeler.verification.verify import verify_artifact

_PRECISIONS = ("float32", "float16", "int8", "int4")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LossyStage:
    """It serves the variants of one subnet. Each starts from the widths of the one before."""

    backend: Backend
    settings: Options
    sharing: Sharing
    widths: dict[bytes, int] = field(default_factory=dict)

    @property
    def precision(self) -> str:
        return self.settings.lossy or "float32"

    def narrow(
        self,
        study: Study,
        plan: SubnetPlan,
        path: Path,
        exact: Artifact,
        verification: Verification,
    ) -> tuple[Artifact, Verification]:
        """A back end with no `narrower` has routes that write the lossy form in one piece."""
        name = quoted(study.plan.final.name)
        if not verification.sizes:
            raise CannotCompare(
                f"{name} cannot be run here, so {self.precision} cannot be measured"
            )
        lift_limit()  # the work is bounded by the number of samples and of layers
        _log.info("making the %s form of %s", self.precision, name)
        data = study.data or Data.made_up(study.sampler)
        judge, float32_size = Judge(study.sampler, data, self.precision), size_of(path, exact)
        if open_narrower := getattr(self.backend, "narrower", None):
            source = study.sampler.source
            with TemporaryDirectory(dir=path.parent, ignore_cleanup_errors=True) as folder:
                try:
                    narrower = open_narrower(source, path, plan, self.settings, Path(folder))
                    artifact, found = self._searched(study, data, judge, narrower, path)
                except VerificationError as error:
                    told = f"{name} is refused in {self.precision}, so nothing was written"
                    raise VerificationError(f"{told}: {error}") from error
            artifact = replace(artifact, notes=[*exact.notes, *artifact.notes])
        else:
            artifact, found = self._in_one_piece(study, plan, data, judge, path)
        sizes = {"size": size_of(path, artifact), "float32_size": float32_size}
        found = found.model_copy(update=sizes)
        warn_of(path.name, found)
        doubts = dict.fromkeys([*verification.doubts, *artifact.doubts, *judge.doubts])
        update = {"measurement": found, "doubts": tuple(doubts)}
        return artifact, verification.model_copy(update=update)

    def _in_one_piece(
        self, study: Study, plan: SubnetPlan, data: Data, judge: Judge, path: Path
    ) -> tuple[Artifact, Measurement]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        routes = self.backend.routes(study.sampler.source, plan, self.settings)
        artifact, found = first_that_holds(
            plan.final.name,
            map(self.sharing.route, routes),
            lambda artifact, _: judge.measure(artifact.load(), data.streams),
            path,
        )
        assert found is not None
        return artifact, found

    def _searched(
        self, study: Study, data: Data, judge: Judge, narrower: Narrower, path: Path
    ) -> tuple[Artifact, Measurement]:
        tuning_streams, judging = self._halves(study, data)
        tuning = Tuning(narrower, study.sampler, judge.bars, tuning_streams)
        units, names = tuning.units, (*narrower.widths, "float32")
        start = tuple(self.widths.get(unit.key, 0) for unit in units)
        search = tuning.search(start if min(start) < len(narrower.widths) else (0,) * len(units))
        miss, refused = None, 0
        for mix in search.mixes():
            route = Route(self.precision, partial(narrower.write, mix))
            artifact = self.sharing.route(route).write(path)
            _log.info("measuring %s", path.name)
            runtime = artifact.load()
            try:
                found = judge.measure(runtime, judging)
            except Missed as error:
                miss, refused = error, refused + 1
                continue
            self.widths.update((unit.key, width) for unit, width in zip(units, mix, strict=True))
            wider = ((unit.name, names[w]) for unit, w in zip(units, mix, strict=True) if w)
            update = {
                "quantization": narrower.method,
                "tuning_samples": sum(stream.count for stream in tuning_streams),
                "wider": FrozenDict(wider),
                "time_ratio": judge.time_ratio(runtime, tuning.exact, judging),
            }
            if refused:
                note = f"the judging samples had refused {counted(refused, 'narrower file')}"
                artifact = replace(artifact, notes=[*artifact.notes, note])
            return artifact, found.model_copy(update=update)
        best = miss or f"it misses:{measures_text(search.best.measures if search.best else ())}"
        raise VerificationError(
            f"no mix of its {counted(len(units), 'layer')} meets the bars. At best, {best}"
            "\n  help: state what is good enough in `accept`, or take a wider `--precision`"
        )

    def _halves(self, study: Study, data: Data) -> tuple[list[Stream], list[Stream]]:
        """Made-up inputs all judge, since each has a size of its own."""
        if data.is_real and data.count >= FEWEST:
            return data.halves()
        if self.precision != "float16":
            raise too_few(data.count, self.precision)
        return Data.made_up(study.sampler).halves()[0][:FEWEST], list(data.streams)


def judge_foreign(study: Study, path: Path, artifact: Artifact) -> Verification:
    """An artifact that is narrower than its model is measured, and any other is verified."""
    source, sampler = study.sampler.source, study.sampler
    precision = "float16" if (artifact.precision or "").startswith("float16") else "float32"
    if artifact.onnx_file:
        precision = files.precision_of(artifact.onnx_file)
    precision = artifact.weights or precision
    is_narrower = _PRECISIONS.index(precision) > _PRECISIONS.index(_precision_of_source(source))
    if not (is_narrower and sampler.samples):
        return verify_artifact(study, artifact)
    if study.data is None and precision in NEED_DATA:
        with suppress(VerificationError):  # the model itself may quantize, as it was trained to
            return verify_artifact(study, artifact)
        artifact.load()
        raise need_for_data(study.plan, precision)
    data = study.data or Data.made_up(sampler)
    judge, runtime = Judge(sampler, data, precision), artifact.load()
    try:
        found = judge.measure(runtime, data.streams)
    except Missed as error:
        add_first_layer(error, study, artifact)
        raise
    update: dict[str, object] = {"size": size_of(path, artifact)}
    if isinstance(source, OnnxSource):
        update["float32_size"] = files.size_of(source.path)
        update["time_ratio"] = judge.time_ratio(runtime, judge.model, data.streams)
    elif weights := getattr(source, "bulk", (0, 0))[1]:
        update["float32_size"] = weights
    found = found.model_copy(update=update)
    warn_of(path.name, found)
    sizes = {tuple(sample.sizes.items()): sample.sizes for sample in usual_samples(sampler)}
    return Verification(
        sizes=tuple(sizes.values()),
        largest_error=0,
        doubts=remaining_doubts([*study.doubts, *artifact.doubts, *judge.doubts], study.accepted),
        runtime=artifact.runtime,
        measurement=found,
    )


def _precision_of_source(source: Source) -> str:
    if isinstance(source, OnnxSource):
        return files.precision_of(source.path)
    weights = source.module.parameters() if is_torch(source) else ()
    return "float16" if any("float16" in str(each.dtype) for each in weights) else "float32"


def size_of(path: Path, artifact: Artifact) -> int:
    if artifact.onnx_file:
        return files.size_of(path)
    return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())
