"""The provider for transformers. It imports the library only once it has a model to load."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remodeler.extras import require
from remodeler.model.errors import RemodelerError
from remodeler.providers.pytorch.provider import TorchProvider
from remodeler.providers.transformers.hub import MARKS, commit_of, split_revision

if TYPE_CHECKING:
    from remodeler.providers.pytorch.source import TorchSource

PREFIX = "hf:"


class TransformersProvider(TorchProvider):
    """Takes `hf:NAME[@REVISION]`, a folder that `save_pretrained` wrote, or a `PreTrainedModel`."""

    kind = "a Hugging Face model"
    forms = (f"{PREFIX}NAME[@REVISION]",)
    extra = "transformers"
    revision: str | None = None  # the commit that was loaded
    # It imports torchao where that is installed, as beside ExecuTorch.
    noisy_loggers = ("torchao", "torch.utils._pytree")

    def accepts(self, model: Any) -> bool:
        if isinstance(model, str | os.PathLike):
            return os.fspath(model).startswith(PREFIX) or _is_checkpoint(Path(model))
        library = sys.modules.get("transformers.modeling_utils")
        return library is not None and isinstance(model, library.PreTrainedModel)

    def load(self, model: Any) -> dict[str, TorchSource]:
        if not self.accepts(model):
            return super().load(model)
        require("transformers", "a Hugging Face model")
        from remodeler.providers.transformers.checkpoint import Checkpoint, load_checkpoint
        from remodeler.providers.transformers.subnets import subnets_of

        if isinstance(model, str | os.PathLike):
            name, revision = split_revision(os.fspath(model).removeprefix(PREFIX))
            if revision is not None and (not revision or os.path.isdir(name)):  # noqa: PTH112
                raise RemodelerError(f"{model}: `@` takes a revision, and only after a hub's name")
            self.revision = commit_of(name, revision)
            return subnets_of(load_checkpoint(name, self.revision or revision))
        return subnets_of(Checkpoint(model))


def _is_checkpoint(folder: Path) -> bool:
    """ONNX exports are often saved with a config too."""
    is_marked = any(os.path.isfile(folder / name) for name in MARKS)  # noqa: PTH113
    return is_marked and not any(folder.glob("*.onnx"))
