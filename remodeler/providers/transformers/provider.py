"""The provider for transformers. It imports the library only once it has a model to load."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from remodeler.extras import require
from remodeler.providers.pytorch.provider import TorchProvider

if TYPE_CHECKING:
    from remodeler.providers.pytorch.source import TorchSource

PREFIX = "hf:"


class TransformersProvider(TorchProvider):
    """Takes `hf:NAME`, a folder that `save_pretrained` wrote, or a `PreTrainedModel`.

    Args:
        all_inputs: Adds each tensor that the model's processor gives and that changes a result.
    """

    kind = "a Hugging Face model"
    forms = (f"{PREFIX}NAME",)
    flags: ClassVar[Mapping[str, str]] = {
        "all_inputs": "Hugging Face: every input that the processor gives, such as pixel_mask."
    }

    def __init__(self, all_inputs: bool = False) -> None:
        self.all_inputs = all_inputs

    def accepts(self, model: Any) -> bool:
        if isinstance(model, str | os.PathLike):
            return os.fspath(model).startswith(PREFIX) or _is_checkpoint(Path(model))
        library = sys.modules.get("transformers.modeling_utils")
        return library is not None and isinstance(model, library.PreTrainedModel)

    def load(self, model: Any) -> dict[str, TorchSource]:
        if not self.accepts(model):
            return super().load(model)
        require("transformers", "a Hugging Face model")
        from remodeler.providers.transformers.checkpoint import load_checkpoint
        from remodeler.providers.transformers.subnets import subnets_of

        missing: list[str] = []
        if isinstance(model, str | os.PathLike):
            model, missing = load_checkpoint(os.fspath(model).removeprefix(PREFIX))
        return subnets_of(model, missing, all_inputs=self.all_inputs)


def _is_checkpoint(folder: Path) -> bool:
    """ONNX exports are often saved with a config too."""
    return os.path.isfile(folder / "config.json") and not any(folder.glob("*.onnx"))  # noqa: PTH113
