"""An ONNX file that takes camera frames, beside NumPy preprocessing and the original file."""

import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import remodeler as rm

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
FRAME = {
    "layout": "nchw -> hwc",
    "color": "rgb -> bgr",
    "dtype": "uint8",
    "normalize": {"divide_by": 255, "mean": MEAN, "std": STD},
}
REGISTRY = {
    "model": {
        "collapse_dims": ["BATCH"],
        "inputs": {"pixel_values": FRAME},
        "outputs": {"logits": {"postprocess": "argmax"}},
    }
}
# Next to no model, so that the preprocessing is all that is timed.
POOLING = """<ir_version: 8, opset_import: ["": 17]>
g (float[BATCH, 3, H, W] pixel_values) => (float[BATCH, 3] logits) {
    logits = ReduceMean<axes = [2, 3], keepdims = 0>(pixel_values)
}"""
_MEAN, _STD = np.float32(MEAN), np.float32(STD)
_FACTOR, _OFFSET = (1 / 255 / _STD)[:, None, None], (-_MEAN / _STD)[:, None, None]


def usual(frame):
    return ((frame[..., ::-1].astype(np.float32) / 255 - _MEAN) / _STD).transpose(2, 0, 1)[None]


def tuned(frame):
    """Bytes are moved before they become floats, and the rest is in place."""
    pixels = frame.transpose(2, 0, 1)[::-1].astype(np.float32, order="C")
    pixels *= _FACTOR
    pixels += _OFFSET
    return pixels[None]


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def compare(name, original, shape, rounds):
    (result,) = rm.export(original, REGISTRY, to="onnx", output=original.parent / "edited")
    ours, theirs = session(result.path), session(original)
    frame = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    ways = [
        lambda: ours.run(None, {"pixel_values": frame})[0],
        lambda: theirs.run(None, {"pixel_values": usual(frame)})[0].argmax(),
        lambda: theirs.run(None, {"pixel_values": tuned(frame)})[0].argmax(),
    ]
    assert len({int(way()) for way in ways}) == 1
    best = [float("inf")] * len(ways)
    for _ in range(rounds):
        for i, way in enumerate(ways):
            start = time.process_time()
            way()
            best[i] = min(best[i], time.process_time() - start)
    print(
        f"{name}, {shape[0]}x{shape[1]}: {best[0] * 1000:.2f} ms a frame; "
        f"{best[0] / best[1]:.2f}x the usual NumPy, {best[0] / best[2]:.2f}x tuned NumPy"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(onnx.parser.parse_model(POOLING), pooling := Path(scratch, "pooling.onnx"))
        compare("preprocessing alone", pooling, (224, 224), 500)
        compare("preprocessing alone", pooling, (720, 1280), 100)
        folder = Path(scratch, "resnet")
        (plain,) = rm.export("hf:microsoft/resnet-50", to="onnx", output=folder, verify=False)
        compare("ResNet-50", plain.path, (224, 224), 100)
