"""Core ML. Nothing here loads coremltools before the registry has passed its rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from remodeler.backends.backend import Route, TargetOptions
from remodeler.model.errors import RemodelerError
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import quoted
from remodeler.providers.pytorch.running import silenced
from remodeler.providers.pytorch.source import TorchSource
from remodeler.validators.targets import rules_for
from remodeler.validators.targets.coreml_platform import platform
from remodeler.validators.validate import Rule
from remodeler.verification.subjects import Source

SUFFIX = ".mlpackage"


class Options(TargetOptions):
    coreml_format: str | None = None
    deployment_target: str | None = None
    precision: Literal["float32", "float16"] = "float32"

    def model_post_init(self, context: object) -> None:
        where = platform(self.coreml_format, self.deployment_target)
        if self.precision == "float16" and not where.is_program:
            raise RemodelerError("only an mlprogram has a precision to choose: leave it out")

    def rules(self) -> Sequence[Rule]:
        return rules_for(
            "coreml", coreml_format=self.coreml_format, deployment_target=self.deployment_target
        )

    def check_source(self, name: str, source: Source) -> None:
        if not isinstance(source, TorchSource):
            raise RemodelerError(
                f"Core ML needs a torch model, and {quoted(name)} is none: coremltools does not "
                "read ONNX. Export from the module that it was made from, as `file.py:factory`"
            )


def routes(source: TorchSource, plan: SubnetPlan, options: Options) -> Iterator[Route]:
    with silenced():  # away from macOS, it warns of each native library that it lacks
        from remodeler.backends.coreml.conversion import Conversion

    where = platform(options.coreml_format, options.deployment_target)
    conversion = Conversion(source, plan, where, options.precision)
    yield Route("TorchScript", conversion.by_torchscript)
    yield Route("torch.export", conversion.by_torch_export)
