"""Three sets of inputs for each real model, and how much of it an inference resolves."""

from __future__ import annotations

import numpy as np
import onnx

from corpus.oracle import random_feeds
from corpus.real_models import fetch
from remodeler.onnxgraph.shapes.infer import Inference

# The sizes of a model's symbols, in the order of its inputs; those without a name come last.
SIZES = {
    "minilm": [(1, 5), (2, 17), (3, 40)],
    "minilm-int8": [(1, 5), (2, 17), (3, 40)],
    "distilgpt2": [(1, 5), (2, 17), (3, 9)],
    "ocr-detector": [(1, 64, 96), (2, 160, 32), (3, 95, 128)],
    "ocr-recognizer": [(1, 100, 48), (2, 321, 48), (3, 37, 48)],
    "ocr-classifier": [(1, 48, 192), (2, 37, 100), (3, 64, 61)],
    "silero-vad": [(1, 576, 1), (2, 512, 2), (5, 300, 5)],
    "piper": [(1, 7), (2, 12), (1, 21)],
    "kokoro": [(4,), (6,), (9,)],
    "yolov8": [(1, 64, 96), (2, 160, 32), (3, 95, 128)],
    "magika": [(1,), (2,), (5,)],
    "basic-pitch": [(1,), (2,), (3,)],
}


def erased(name: str) -> onnx.ModelProto:
    """The model without any declared shape but those of its inputs."""

    def erase(graph: onnx.GraphProto) -> None:
        del graph.value_info[:]
        for info in graph.output:
            if info.type.HasField("tensor_type"):
                info.type.tensor_type.ClearField("shape")
        for attribute in (a for node in graph.node for a in node.attribute if a.HasField("g")):
            erase(attribute.g)

    model = onnx.load(fetch(name))
    erase(model.graph)
    return model


def feeds_for(name: str, inference: Inference) -> list[dict]:
    symbols = [s for s in inference.symbols.age if s not in inference.symbols.origins]
    all_feeds = [random_feeds(inference, dict(zip(symbols, s, strict=True))) for s in SIZES[name]]
    for feeds in all_feeds:
        if name == "silero-vad":
            feeds["sr"] = np.array(16000 if feeds["input"].shape[1] >= 512 else 8000)
        elif name == "piper":
            feeds["input_lengths"][:] = feeds["input"].shape[1]
            feeds["scales"] = np.array([0.667, 1.0, 0.8], "f")
        elif name == "kokoro":
            feeds["speed"] = np.array([2.0], "f")
            feeds["style"] *= 0.1
    return all_feeds


def dynamic_values(real_shapes: list[dict[str, tuple]], inputs) -> list[str]:
    """The computed values whose real shape differs between the runs."""
    names = [name for name in real_shapes[0] if name not in inputs]
    return [name for name in names if len({shapes[name] for shapes in real_shapes}) > 1]
