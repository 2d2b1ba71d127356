"""Turns an image model's preprocessing into keys for the starter to suggest."""

from __future__ import annotations

from typing import Any

import transformers

from remodeler.model.transforms import Normalization
from remodeler.patches import silenced
from remodeler.providers.pytorch.runnable import Declared
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet

_OTHER_SCALINGS = ("rescale_offset", "include_top")  # with one of these, the line would be wrong


class PreprocessedSource(TorchSource):
    def __init__(self, name: str, subnet: Subnet, declared: Declared, model: Any) -> None:
        super().__init__(name, subnet, declared)
        self.checkpoint, self.revision = model.name_or_path, getattr(model, "hub_revision", None)

    @property
    def suggestions(self) -> dict[str, dict[str, Any]]:
        if not self.checkpoint or "pixel_values" not in self.call.names:
            return {}
        try:
            with silenced():
                config, _ = transformers.ImageProcessingMixin.get_image_processor_dict(
                    self.checkpoint, revision=self.revision
                )
        except OSError:  # the checkpoint has none
            return {}
        return {"pixel_values": _keys(config)}


def _keys(config: dict[str, Any]) -> dict[str, Any]:
    normalize = {}
    if config.get("do_rescale", True) and (factor := config.get("rescale_factor", 1 / 255)):
        normalize["divide_by"] = round(1 / factor, 6)
    if config.get("do_normalize", True):
        normalize |= {
            part: config[f"image_{part}"] for part in ("mean", "std") if config.get(f"image_{part}")
        }
    is_whole = len(normalize) > 1 or not config.get("do_normalize")
    if not normalize or not is_whole or any(map(config.get, _OTHER_SCALINGS)):
        return {}
    color = {"color": "bgr -> rgb"} if config.get("do_flip_channel_order") else {}
    return {"normalize": Normalization(**normalize).model_dump(exclude_none=True), **color}
