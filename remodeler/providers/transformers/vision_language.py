"""Divides a vision-language model into its vision tower, its embedding and its decoder."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

import torch

from remodeler.model.errors import cause_of
from remodeler.model.spelling import quoted
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.transformers.agreement import sound_outputs
from remodeler.providers.transformers.checkpoint import Checkpoint
from remodeler.providers.transformers.generators import BATCH, LENGTH, causal_source
from remodeler.providers.transformers.inputs import Tensors, setting, takes, token_ids
from remodeler.providers.transformers.sources import Division, LaidOutSource
from remodeler.providers.transformers.towers import Method
from remodeler.providers.transformers.twins import twin_of, with_traceable_experts
from remodeler.providers.transformers.unsupported import Unsupported

_PROJECTORS = ("projector", "connector")
_GEOMETRY = ("image_grid_thw", "image_sizes")  # a model reads these in Python, image by image


class _Projected(Exception):
    """Carries the projector's result out of the call."""


def _stop(module: object, inputs: object, result: object) -> NoReturn:
    raise _Projected(result)


class _Features(Method):
    """The model's own method, up to its projector. After that it splits the batch in Python."""

    def __init__(self, model: Any, projector: str | None) -> None:
        super().__init__(twin_of(model), "image", "get_image_features")
        if projector:
            self.whole.get_submodule(projector).register_forward_hook(_stop)

    def forward(self, pixel_values: torch.Tensor) -> Tensors:
        try:
            features = self.call(pixel_values).pooler_output
        except _Projected as reached:
            features = reached.args[0]
        return {"image_features": features.reshape(pixel_values.shape[0], -1, features.shape[-1])}


class _TowerAndProjector(Method):
    """For a method that takes each text's images together, and sorts out the blank ones."""

    def __init__(self, model: Any, projector: str) -> None:
        super().__init__(model, "image", "get_image_features")
        self.projector = projector

    def forward(self, pixel_values: torch.Tensor) -> Tensors:
        states = self.whole.get_encoder("image")(pixel_values).last_hidden_state
        return {"image_features": self.whole.get_submodule(self.projector)(states)}


class _Embedding(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.table = model.get_input_embeddings()

    def forward(self, input_ids: torch.Tensor) -> Tensors:
        return {"inputs_embeds": self.table(input_ids)}


def image_token(model: Any) -> int | None:
    """The id that holds an image's places in the text, where the model has one."""
    token = setting(model.config, "image_token_id", "image_token_index")
    return token if hasattr(model, "get_image_features") else None


def vision_language(checkpoint: Checkpoint) -> Division:
    model, refusals = checkpoint.model, []
    for vision in _vision_towers(with_traceable_experts(model)):
        try:
            return _divided(checkpoint, vision), []
        except Unsupported as refusal:
            refusals.append(refusal)
    geometry = [name for name in _GEOMETRY if takes(vision, name)]
    if geometry:
        reason = f"its vision tower needs {quoted(geometry[0])} beside the pixels"
        raise Unsupported(type(model).__name__, reason) from refusals[0]
    raise refusals[0]


def _vision_towers(model: Any) -> Iterator[Method]:
    names = (name for name, _ in model.named_modules() if name.count(".") < 2)
    projector = next((name for name in names if name.endswith(_PROJECTORS)), None)
    if projector:
        yield _Features(model, projector)
        yield _TowerAndProjector(model, projector)
    yield _Features(model, None)


def _divided(checkpoint: Checkpoint, vision: Method) -> list[TorchSource]:
    model, embedding = checkpoint.model, _Embedding(checkpoint.model)
    layout = vision.layout()
    pixels = layout.example(vision)["pixel_values"]
    features = vision(pixels)["image_features"]
    text, places = token_ids(model, [BATCH, LENGTH]), features.shape[1]
    text[text == image_token(model)] += 1
    ids = torch.cat([text[:, :1], text.new_full((BATCH, places), image_token(model)), text], 1)  # type: ignore[arg-type]
    words = embedding(text)["inputs_embeds"]
    tokens = {"inputs_embeds": torch.cat([words[:, :1], features, words], 1)}

    def decoder(types: Tensors) -> TorchSource:
        own = _own_result(model, {"input_ids": ids, **types}, pixels)
        sound_outputs({"logits": own.logits}, checkpoint.missing)
        return causal_source("decoder", model, tokens | types, own)

    others = [
        LaidOutSource("vision", vision, vision, layout),
        TorchSource("embedding", Subnet(embedding, text, {"input_ids": {0: "BATCH", 1: "SEQ"}})),
    ]
    if not takes(model, "token_type_ids"):
        return [*others, decoder({})]
    # Tokens of one type see each other both ways. Models differ in which type that is.
    is_image = (ids == image_token(model)).long()  # type: ignore[attr-defined]
    with suppress(Unsupported):
        return [*others, decoder({"token_type_ids": is_image})]
    return [*others, decoder({"token_type_ids": 1 - is_image.flip(1).cummax(1).values.flip(1)})]


def _own_result(model: Any, text: Tensors, pixels: torch.Tensor) -> Any:
    causes = []
    given = {**text, "attention_mask": torch.ones_like(text["input_ids"])}
    for images in (pixels, pixels[:, None]):
        try:
            return model(**given, pixel_values=images, use_cache=True, return_dict=True)
        except Exception as error:
            causes.append(cause_of(error))
    raise Unsupported(type(model).__name__, f"it needs more than a text and an image ({causes[0]})")
