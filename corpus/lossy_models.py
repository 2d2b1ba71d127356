"""The real models that are shrunk, each with its registry and with real calls to measure on."""

from __future__ import annotations

from io import BytesIO
from itertools import product
from pathlib import Path

import numpy as np

import remodeler as rm
from corpus.real_models import CACHE, unpack

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW = 63  # tokens in the cache
_PHOTOS = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")

# Model-written, as are the sentences that they make.
_SUBJECTS = (
    *("The night train to Vienna", "My grandmother's recipe", "A leak in the east pipeline"),
    *("Our quarterly report", "The referee's decision", "This patch to the scheduler"),
    *("An old map of the harbour", "The vaccine trial", "Her second novel", "The price of wheat"),
    *("A storm over the Pacific", "The court's ruling on patents"),
)
_PREDICATES = (
    *("surprised almost everyone", "was delayed by 45 minutes", "needs another careful review"),
    *("made the front page of three newspapers", "is not what we were promised"),
    *("will be discussed at the meeting on Tuesday", "changed how people think about risk"),
    "turned out to be far more expensive than the first estimate",
)
_ENDINGS = (
    *(".", ", didn't it?", ", according to two people who were there.", "!"),
    ", although nobody could say exactly why, and the inquiry is still going on.",
)


def sentences(count: int, seed: int = 0) -> list[str]:
    """The first `count` of one fixed order, so a later slice shares none with an earlier."""
    texts = [f"{a} {b}{c}" for a, b, c in product(_SUBJECTS, _PREDICATES, _ENDINGS)]
    return [texts[i] for i in np.random.default_rng(seed).permutation(len(texts))[:count]]


def sentence_calls(count: int) -> list[dict]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    return [dict(tokenizer(text, return_tensors="np")) for text in sentences(count)]


def photo_crops(count: int) -> list[np.ndarray]:
    """Of seven photographs from scikit-learn and scikit-image, as [224, 224, 3] bytes."""
    from PIL import Image
    from sklearn.datasets import load_sample_images

    files = (BytesIO(unpack("scikit-image==0.26.0", f"/data/{name}")) for name in _PHOTOS)
    photos = [*load_sample_images().images, *(np.asarray(Image.open(file)) for file in files)]
    random, crops = np.random.default_rng(0), []
    for i in range(count):
        photo = photos[i % len(photos)]
        side = random.integers(224, photo.shape[0])
        top, left = (random.integers(size - side + 1) for size in photo.shape[:2])
        crop = Image.fromarray(photo[top : top + side, left : left + side])
        crops.append(np.asarray(crop.resize((224, 224), Image.Resampling.BILINEAR)))
    return crops


def save_calls(folder: Path, calls: list[dict]) -> str:
    """Gives their glob."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, call in enumerate(calls):
        np.savez(folder / f"{number}.npz", **call)
    return str(folder / "*.npz")


def _text_tokens(count: int) -> np.ndarray:
    from transformers import AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(SMOLLM)(" ".join(sentences(480)))["input_ids"]
    return np.array(tokens[:count])


def token_calls(count: int, length: int, start: int = 0) -> list[dict]:
    """One text, `length` tokens a call. The cache is left out, so each call follows the last."""
    calls = []
    for number, ids in enumerate(
        _text_tokens(start + count * length)[start:].reshape(count, length)
    ):
        positions = np.arange(number * length - WINDOW, (number + 1) * length)
        mask = (positions >= 0).astype(np.int64)
        calls.append({"input_ids": ids, "attention_mask": mask, "position_ids": positions[WINDOW:]})
    return calls


def float32_file(name: str) -> Path:
    """An unverified export of "minilm", "resnet" or "smollm", made on first use."""
    path = CACHE / f"float32-{name}" / "model.onnx"
    if not path.exists():
        model, rules = _SOURCES[name]
        rm.export(f"hf:{model}", {"model": rules}, to="onnx", output=path.parent, verify=False)
    return path


_PIXELS = {
    "layout": "nchw -> hwc",
    "dtype": "uint8",
    "normalize": {"divide_by": 255, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]},
}
_ONE_PICTURE = {"collapse_dims": ["BATCH"], "eval_symbols": {"HEIGHT": 224, "WIDTH": 224}}
_SOURCES = {
    "minilm": (MINILM, {"outputs_keep": ["sentence_embedding"]}),
    "resnet": ("microsoft/resnet-50", _ONE_PICTURE | {"inputs": {"pixel_values": _PIXELS}}),
    "smollm": (SMOLLM, {"source": {"position_ids": True}}),
}
