"""Divides the models that have a part for each kind of input: dual encoders, and segmenters."""

from __future__ import annotations

from typing import Any

import torch

from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.transformers.agreement import agrees, require_same, sound_outputs
from remodeler.providers.transformers.checkpoint import Checkpoint
from remodeler.providers.transformers.inputs import Layout, Tensors, takes
from remodeler.providers.transformers.layout_search import find_layout
from remodeler.providers.transformers.modules import Part, Plain
from remodeler.providers.transformers.sources import Division, LaidOutSource
from remodeler.providers.transformers.twins import with_traceable_experts

# The main input of each, and its part of the config.
_MODALITIES = {
    "text": ("input_ids", "text_config"),
    "image": ("pixel_values", "vision_config"),
    "audio": ("input_features", "audio_config"),
}


class Method(Part):
    """A method of the model that takes one modality."""

    def __init__(self, whole: Any, modality: str, method: str) -> None:
        main_input, section = _MODALITIES[modality]
        config = getattr(whole.config, section, whole.config)
        super().__init__(whole, getattr(whole, method), main_input, config)

    def layout(self) -> Layout:
        return find_layout(self, lambda inputs: self(**inputs))


class Tower(Method):
    def __init__(self, whole: Any, modality: str) -> None:
        super().__init__(whole, modality, f"get_{modality}_features")
        self.output, self.normalizes = f"{modality}_embeds", False

    def forward(self, **inputs: torch.Tensor) -> Tensors:
        result = self.call(**inputs)
        vectors = getattr(result, "pooler_output", result)
        if self.normalizes:
            vectors = vectors / vectors.square().sum(-1, keepdim=True).sqrt()
        return {self.output: vectors}


def modalities_of(model: Any) -> list[str]:
    return [name for name in _MODALITIES if hasattr(model, f"get_{name}_features")]


def dual_encoder(checkpoint: Checkpoint) -> Division:
    model = checkpoint.model
    traceable = with_traceable_experts(model)
    towers = {name: Tower(traceable, name) for name in modalities_of(model)}
    layouts = {name: tower.layout() for name, tower in towers.items()}
    layouts["text"] = layouts["text"].with_end_token(towers["text"])  # where most of them pool
    examples = {name: layouts[name].example(tower) for name, tower in towers.items()}
    own = model(**{key: each for given in examples.values() for key, each in given.items()})
    for name, tower in towers.items():
        due = own[tower.output]
        sound_outputs({tower.output: due}, checkpoint.missing)
        tower.normalizes = not agrees(tower(**examples[name])[tower.output], due)
        reason = f"its {name} features are not those that its `forward` compares"
        require_same(model, tower(**examples[name])[tower.output], due, reason)
    return [LaidOutSource(name, tower, tower, layouts[name]) for name, tower in towers.items()], []


class _ImageEmbeddings(Method):
    def forward(self, pixel_values: torch.Tensor) -> dict[str, Any]:
        return {"image_embeddings": self.call(pixel_values)}


def is_segmenter(model: Any) -> bool:
    return hasattr(model, "get_image_embeddings") and takes(model, "input_points")


def segmenter(checkpoint: Checkpoint) -> Division:
    model = checkpoint.model
    encoder = _ImageEmbeddings(model, "image", "get_image_embeddings")
    layout = encoder.layout()
    image = layout.example(encoder)
    rows, _, side, _ = image["pixel_values"].shape
    random = torch.Generator().manual_seed(0)
    points = torch.rand(rows, 3, 4, 2, generator=random) * side
    labels = torch.tensor([1, 0, 1, -1]).repeat(rows, 3, 1)  # inside, outside, and no point
    prompts = {
        "input_points": points.to(model.device, model.dtype),
        "input_labels": labels.to(model.device),
    }
    own, example = Plain(model)(**image, **prompts), encoder(**image) | prompts
    decoder = Plain(model, sound_outputs(own, checkpoint.missing))
    for name, result in decoder(**example).items():
        require_same(model, result, own[name], f"its `{name}` changes where it is cut in two")
    axes = {name: {0: "BATCH", 1: "PROMPTS", 2: "POINTS"} for name in prompts}
    decoding = Subnet(decoder, example, {"image_embeddings": {0: "BATCH"}, **axes})
    sources = [LaidOutSource("encoder", encoder, encoder, layout), TorchSource("decoder", decoding)]
    return sources, [name for name in own if name not in decoder.outputs]
