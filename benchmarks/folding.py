"""An export with every size pinned, beside onnxslim: nodes, time and memory of whole processes."""

import json
import sys
import tempfile
from pathlib import Path

import onnx

import remodeler as rm
from benchmarks.process import cost_of, side_by_side
from corpus.real_models import fetch

TOKENS = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), (1, 128))
MODELS = {
    "yolov8": {"images": (1, 3, 320, 320)},
    "ocr-detector": {"x": (1, 3, 320, 320)},
    "ocr-recognizer": {"x": (1, 3, 48, 320)},
    "ocr-classifier": {"x": (1, 3, 48, 192)},
    "minilm": TOKENS,
}


def pins(model: Path, shapes: dict[str, tuple[int, ...]]) -> dict:
    (signature,) = rm.OnnxProvider().discover_signatures(model)
    sizes = {
        str(dim): size
        for tensor in signature.inputs
        for dim, size in zip(tensor.shape, shapes[tensor.name], strict=True)
        if not isinstance(dim, int)
    }
    return {"model": {"symbols": {name: {"values": [size]} for name, size in sizes.items()}}}


def compare(name: str, folder: Path) -> None:
    model, shapes, registry = fetch(name), MODELS[name], folder / "shapes.json"
    registry.write_text(json.dumps(pins(model, shapes)))
    given = [f"{input}:{','.join(map(str, shape))}" for input, shape in shapes.items()]

    def commands(out: Path) -> list[tuple[object, ...]]:
        options = ("-c", registry, "--to", "onnx", "--no-verify", "-o", out)
        return [
            (sys.executable, "-m", "remodeler", "export", model, *options),
            (sys.executable, "-m", "onnxslim", model, out / "slim.onnx", "--input-shapes", *given),
        ]

    ours, peer = side_by_side(commands, rounds=7)
    for command in commands(folder):
        cost_of(*command)
    files = (model, folder / "model.onnx", folder / "slim.onnx")
    source, folded, slimmed = (len(onnx.load(file).graph.node) for file in files)
    print(
        f"{name}: {source} nodes; ours {folded}, onnxslim {slimmed} ({folded / slimmed:.2f}x); "
        f"{ours.seconds / peer.seconds:.2f}x the time ({ours.cpu_seconds / peer.cpu_seconds:.2f}x "
        f"of CPU), {ours.peak_mib / peer.peak_mib:.2f}x the memory; ours {ours}; onnxslim {peer}"
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, Path(scratch))
