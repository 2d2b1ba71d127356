"""The time of an export in onnxruntime, beside that of the same export with no op respelt.

`python -m benchmarks.respelling NAME...` runs some of the models.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
import torch
from transformers import AutoModelForCausalLM

import remodeler as rm
from remodeler.backends.respelling import table
from remodeler.dims import evaluate

SECONDS = 3  # for each size and order


def smollm():
    """With fused attention. From `hf:` it has plain ops, none of which is respelt."""
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, num_hidden_layers=8)


MODELS = {
    "minilm": (lambda: "hf:sentence-transformers/all-MiniLM-L6-v2", [{"SEQ": 16}, {"SEQ": 128}]),
    "resnet": (lambda: "hf:microsoft/resnet-50", [{"HEIGHT": 224, "WIDTH": 224}]),
    "smollm": (smollm, [{"PAST": 0, "SEQ": 64}, {"PAST": 64, "SEQ": 1}]),
}


def ratios(paths, feed):
    """Of calls side by side, which meet the same load."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(path, options) for path in paths]
    end = time.process_time() + SECONDS
    while time.process_time() < end:
        seconds = []
        for session in (*sessions, *reversed(sessions)):
            start = time.process_time()
            session.run(None, feed)
            seconds.append(time.process_time() - start)
        yield (seconds[0] + seconds[3]) / (seconds[1] + seconds[2])


def compare(name, folder):
    load, calls = MODELS[name]
    model, options = load(), {"to": "onnx", "verify": False, "budget": 600}
    (ours,) = rm.export(model, output=folder / "ours", **options)
    with patch.object(table, "_TABLE", []):
        (plain,) = rm.export(model, output=folder / "plain", **options)
    paths = [ours.path, plain.path]
    print(f"{name}: nodes", *(len(onnx.load(path).graph.node) for path in paths))
    for sizes in calls:
        feed = {
            each.name: np.ones([evaluate(n, {"BATCH": 1} | sizes) for n in each.shape], each.dtype)
            for each in ours.signature.inputs
        }
        # The file that is loaded first may get slower memory, so each is in turn.
        forth, back = (statistics.median(ratios(order, feed)) for order in (paths, paths[::-1]))
        print(f"  at {sizes}: {(forth / back) ** 0.5:.3f}x the time", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, Path(scratch))
