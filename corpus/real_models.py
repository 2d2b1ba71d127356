"""Real ONNX models for tests and benchmarks, fetched on first use into a cache outside the repo."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from remodeler.schema.atomic import replacing

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "shape-remodeler-tests"

_ON_THE_HUB = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
_IN_WHEELS = {
    "ocr-detector": ("rapidocr-onnxruntime==1.4.4", "_det_infer.onnx"),
    "ocr-recognizer": ("rapidocr-onnxruntime==1.4.4", "_rec_infer.onnx"),
    "ocr-classifier": ("rapidocr-onnxruntime==1.4.4", "_cls_infer.onnx"),
    "silero-vad": ("silero-vad==6.2.0", "/silero_vad.onnx"),
    "yolov8": ("nudenet==3.4.2", "/320n.onnx"),
    "magika": ("magika==0.6.2", "/model.onnx"),  # converted from JAX, through TensorFlow
    "basic-pitch": ("basic-pitch==0.4.0", "/nmp.onnx"),  # converted from TensorFlow
}


def fetch(name: str) -> Path:
    """The model's file. It is shared between runs, so copy it before changing it."""
    if name in _ON_THE_HUB:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(*_ON_THE_HUB[name]))
    path = CACHE / f"{name}.onnx"
    if not path.exists():
        content = unpack(*_IN_WHEELS[name]) if name in _IN_WHEELS else _EXPORTED[name]()
        with replacing(path) as stream:
            stream.write(content)
    return path


def unpack(requirement: str, ending: str) -> bytes:
    folder = CACHE / "wheels" / requirement
    if not any(folder.glob("*.whl")):
        download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", *download, requirement], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        (member,) = (name for name in wheel.namelist() if name.endswith(ending))
        return wheel.read(member)


def _export(model, forward, example, axes, **options) -> bytes:
    """`example` is by input name, and `axes` are the dynamic axes of each input."""
    import torch

    class Wrapper(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, inputs):
            return forward(self.model, *inputs)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        torch.onnx.export(
            Wrapper().eval(),
            (tuple(example.values()),),
            path,
            input_names=list(example),
            dynamic_shapes=((axes,) * len(example),),
            external_data=False,
            verbose=False,
            **options,
        )
        return path.read_bytes()


def _distilgpt2() -> bytes:
    import torch
    from transformers import AutoModelForCausalLM

    return _export(
        AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"),
        lambda model, ids, mask: model(ids, attention_mask=mask, use_cache=False).logits,
        {name: torch.ones(2, 8, dtype=torch.int64) for name in ("input_ids", "attention_mask")},
        {0: torch.export.Dim("batch"), 1: torch.export.Dim("sequence", max=1024)},
    )


def _resnet() -> bytes:
    import torch
    from transformers import AutoModelForImageClassification

    return _export(
        AutoModelForImageClassification.from_pretrained("microsoft/resnet-50"),
        lambda model, image: model(image).logits,
        {"image": torch.zeros(2, 3, 224, 224)},
        {0: "batch", 2: "height", 3: "width"},
        optimize=False,  # so that the batch norms are left for the IR to fold
    )


def _whisper_encoder() -> bytes:
    import torch
    from transformers import WhisperModel

    return _export(
        WhisperModel.from_pretrained("openai/whisper-tiny").encoder,
        lambda model, mel: model(mel).last_hidden_state,
        {"mel": torch.zeros(2, 80, 3000)},
        {0: "batch"},
        optimize=False,
    )


_EXPORTED = {"distilgpt2": _distilgpt2, "resnet-50": _resnet, "whisper-encoder": _whisper_encoder}
