"""The provider for NeMo. It imports NeMo only once it has a model to load."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from remodeler.extras import require
from remodeler.model.errors import RemodelerError
from remodeler.model.plan import Plan
from remodeler.model.provider_flags import NEMO_FLAGS
from remodeler.model.registry import Registry
from remodeler.model.signature import Stage, SubnetSignature
from remodeler.providers.pytorch.provider import TorchProvider

if TYPE_CHECKING:
    from remodeler.appliers.pytorch.module import RemodeledModule
    from remodeler.providers.pytorch.source import TorchSource

PREFIX = "nemo:"
PREPROCESSOR = "preprocessor"


class NemoProvider(TorchProvider):
    """Takes a NeMo model, a `.nemo` file or `nemo:NAME`.

    Args:
        split_joint_decoder: Gives a transducer's `decoder` and `joint`, and not `decoder_joint`.
        skip_preprocessor: Leaves `preprocessor` out. A registry may still cover it.
        offline_encoder: Gives a cache-aware Conformer whole utterances, and no caches.
    """

    kind = "a NeMo model"
    extra = "nemo"
    forms = (f"{PREFIX}NAME", "a .nemo file")
    flags: ClassVar[Mapping[str, str]] = NEMO_FLAGS
    noisy_loggers = ("nemo_logger", "nv_one_logger")

    def __init__(
        self,
        split_joint_decoder: bool = False,
        skip_preprocessor: bool = False,
        offline_encoder: bool = False,
    ) -> None:
        for value in (split_joint_decoder, skip_preprocessor, offline_encoder):
            if value not in (True, False, None):
                raise RemodelerError(
                    f"`NemoProvider` takes flags only, and a {type(value).__name__} is none: "
                    "the target is named to `rm.export`, as in `to='nnef'`"
                )
        self.left_out = (PREPROCESSOR,) if skip_preprocessor else ()
        self.split_joint_decoder = split_joint_decoder
        self.skip_preprocessor = skip_preprocessor
        self.offline_encoder = offline_encoder

    def accepts(self, model: Any) -> bool:
        if isinstance(model, str | os.PathLike):
            text = os.fspath(model)
            return text.startswith(PREFIX) or Path(text).suffix.lower() == ".nemo"
        core = sys.modules.get("nemo.core")  # where it was never imported, nothing is its model
        return core is not None and isinstance(model, core.ModelPT)

    def load(self, model: Any) -> dict[str, TorchSource]:
        """What it returns remembers its signatures: pass that on, to discover them only once."""
        if isinstance(model, Mapping):
            return super().load(model)
        if not self.accepts(model):
            what = model if isinstance(model, str | os.PathLike) else f"a {type(model).__name__}"
            raise RemodelerError(f"{what} is no NeMo model, `.nemo` file or `{PREFIX}NAME`")
        require("nemo", "a NeMo model")
        from remodeler.providers.nemo import loader as loading

        name = None
        if isinstance(model, str) and model.startswith(PREFIX):
            name = model.removeprefix(PREFIX)
            model = loading.fetch(name)
        elif isinstance(model, str | os.PathLike):
            model = loading.restore(Path(model))
        from remodeler.providers.nemo.subnets import sources_of

        return sources_of(
            model,
            name,
            split=self.split_joint_decoder,
            preprocess=not self.skip_preprocessor,
            offline=self.offline_encoder,
        )

    def discover_signatures(
        self, model: Any, stage: Stage = Stage.RAW, *, plan: Plan | None = None
    ) -> list[SubnetSignature]:
        return super().discover_signatures(model, stage, plan=plan and self._narrowed(plan))

    def apply(self, model: Any, plan: Plan) -> dict[str, RemodeledModule]:
        return super().apply(model, self._narrowed(plan))

    def _narrowed(self, plan: Plan) -> Plan:
        if not self.skip_preprocessor:
            return plan
        blocks = {n: block for n, block in plan.registry.subnets.items() if n != PREPROCESSOR}
        return Plan(registry=Registry(subnets=blocks))
