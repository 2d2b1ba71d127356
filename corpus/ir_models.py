"""The real models that the IR is held to, with inputs at three sizes for each."""

from __future__ import annotations

import numpy as np

from corpus.real_runs import SIZES as INFERRED
from remodeler.dims import evaluate
from remodeler.model.signature import SubnetSignature

# The sizes of a model's symbols, in the order of its inputs.
SIZES = {
    **{name: INFERRED[name] for name in ("minilm", "distilgpt2", "ocr-detector", "silero-vad")},
    **{name: INFERRED[name] for name in ("ocr-classifier", "yolov8", "magika", "basic-pitch")},
    "ocr-recognizer": [(1, 48, 100), (2, 48, 321), (3, 48, 37)],
    "resnet-50": [(1, 224, 224), (2, 97, 131), (3, 32, 64)],
    "whisper-encoder": [(1,), (2,), (3,)],
}
_IDS = {"token_type_ids": 2, "token": 32}  # the inputs with fewer than 256


def _page(generator, batch, channels, height, width):
    """Lines of dark strokes on white. In plain noise, a text detector gives nearly 0 throughout."""
    strokes = (generator.random((batch, 1, height, width)) < 0.45).repeat(4, 2).repeat(2, 3)
    in_line = (np.arange(height) % 32 >= 8) & (np.arange(height) % 32 < 24)
    ink = strokes[..., :height, :width] & in_line[:, None]
    return 1 - 2 * ink + generator.normal(scale=0.1, size=(batch, channels, height, width))


def feeds(
    contract: SubnetSignature, sizes: tuple[int, ...], seed: int = 0
) -> dict[str, np.ndarray]:
    generator = np.random.default_rng((*sizes, seed))
    values = dict(zip(contract.input_symbols, sizes, strict=True))
    arrays = {}
    for tensor in contract.inputs:
        shape = [evaluate(dim, values) for dim in tensor.shape]
        if tensor.name == "sr":
            data = 16000 if sizes[1] >= 512 else 8000
        elif tensor.name == "attention_mask":  # each row is padded more than the one before
            data = np.arange(shape[1]) < shape[1] - np.arange(shape[0])[:, None]
        elif tensor.dtype.startswith("int"):
            data = generator.integers(0, _IDS.get(tensor.name, 256), shape)
        elif len(shape) == 4:
            data = _page(generator, *shape)
        else:
            data = generator.normal(size=shape)
        arrays[tensor.name] = np.asarray(data, tensor.dtype)
    return arrays
