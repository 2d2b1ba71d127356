"""A freed batch: its speed beside a dynamic export from source, and the time that freeing takes."""

import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import onnx
import onnxruntime
import torch

import remodeler as rm
from benchmarks.process import cost_of
from corpus import architectures
from corpus.architectures import ARCHITECTURES, exported, floats, tokens

BATCH, ROUNDS = 16, 21

_LAYERS = {"hidden_size": 128, "intermediate_size": 512, "num_attention_heads": 4}
_LAYERS |= {"num_hidden_layers": 2}
_IMAGE = floats(3, 64, 64)
# Each network at a size where its own work outweighs the cost of a call, with other inputs or not.
NETWORKS = {
    "resnet": (
        partial(ARCHITECTURES["resnet"], embedding_size=32, hidden_sizes=[128, 256]),
        _IMAGE,
    ),
    "shuffle_net": (partial(architectures.shuffle_net, 32, 64), None),
    "unet": (partial(architectures.unet, 16, 64), None),
    "yolo": (partial(architectures.yolo, 32, 64), None),
    "vit": (partial(ARCHITECTURES["vit"], image_size=64, **_LAYERS), _IMAGE),
    "swin": (partial(ARCHITECTURES["swin"], image_size=64, embed_dim=64), _IMAGE),
    "bert": (partial(ARCHITECTURES["bert"], **_LAYERS), tokens(64)),
    "sequence_first_encoder": (partial(architectures.sequence_first_encoder, 128, 64), None),
    "crnn": (partial(architectures.crnn, 128, 24), None),
}


def time_ratio(ours: Path, native: Path, inputs) -> float:
    """The median over rounds that alternate between the two, in CPU time on one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    sessions = [onnxruntime.InferenceSession(path, options) for path in (ours, native)]
    feed = {f"input{position}": tensor.numpy() for position, tensor in enumerate(inputs)}
    results = [session.run(None, feed)[-1] for session in sessions]
    np.testing.assert_allclose(*results, rtol=1e-2, atol=1e-3)

    def seconds(session) -> float:
        start = time.process_time()
        session.run(None, feed)
        return time.process_time() - start

    return median(seconds(sessions[0]) / seconds(sessions[1]) for _ in range(ROUNDS))


def running(folder: Path) -> None:
    static, native = folder / "static.onnx", folder / "native.onnx"
    for name, (make, other_inputs) in NETWORKS.items():
        module, inputs = make()
        module, inputs, ratios = module.eval(), other_inputs or inputs, []
        for dynamo in (False, True):
            onnx.save(exported(module, inputs(1), dynamo), static)
            onnx.save(exported(module, inputs(2), dynamo, {0: "batch"}), native)
            (ours,) = rm.export(
                static, to="onnx", output=folder / "out", dynamic_batch=True, verify=False
            )
            ratios.append(time_ratio(ours.path, native, inputs(BATCH)))
        print(f"{name}: {ratios[0]:.2f}x the tracing exporter's, {ratios[1]:.2f}x dynamo's")


def rewriting(folder: Path) -> None:
    sizes = {"hidden_size": 720, "intermediate_size": 2880, "num_attention_heads": 12}
    module, inputs = ARCHITECTURES["bert"](num_hidden_layers=12, **sizes)
    model, registry = folder / "bert.onnx", folder / "shapes.yaml"
    onnx.save(exported(module.eval(), inputs(1), False, {1: "length"}), model)
    registry.write_text("model: {inputs: {input0: {eval_symbols: {LENGTH: 64}}}}")
    export = (sys.executable, "-m", "remodeler", "export", model, "--to", "onnx", "--no-verify")
    pinning = cost_of(*export, "-c", registry, "-o", folder / "pinned", repeats=3)
    freeing = cost_of(*export, "--dynamic-batch", "-o", folder / "freed", repeats=3)
    print(f"{model.stat().st_size / 1e6:.0f} MB: freeing {freeing}; pinning {pinning}")
    print(f"{freeing.seconds / pinning.seconds:.2f}x the time")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        running(Path(scratch))
        rewriting(Path(scratch))
