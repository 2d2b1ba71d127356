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
import onnxruntime

import remodeler as rm
from remodeler.backends.respelling import table
from remodeler.dims import evaluate

MODELS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", [{"SEQ": 16}, {"SEQ": 128}]),
    "resnet": ("microsoft/resnet-50", [{"HEIGHT": 224, "WIDTH": 224}]),
    "smollm": (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        [{"PAST": 0, "SEQ": 64}, {"PAST": 64, "SEQ": 1}],
    ),
}
SECONDS = 10  # for each size


def exported(name, folder):
    (result,) = rm.export(f"hf:{name}", to="onnx", output=folder, verify=False, budget=600)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(result.path, options), result.signature


def ratios(sessions, feed):
    """Of calls side by side, which meet the same load."""
    end = time.process_time() + SECONDS
    while time.process_time() < end:
        seconds = []
        for session in (*sessions, *reversed(sessions)):
            start = time.process_time()
            session.run(None, feed)
            seconds.append(time.process_time() - start)
        yield (seconds[0] + seconds[3]) / (seconds[1] + seconds[2])


for key in sys.argv[1:] or MODELS:
    name, calls = MODELS[key]
    with tempfile.TemporaryDirectory() as scratch:
        ours, signature = exported(name, Path(scratch, "ours"))
        with patch.object(table, "_TABLE", []):
            plain, _ = exported(name, Path(scratch, "plain"))
    for sizes in calls:
        feed = {
            each.name: np.ones([evaluate(n, {"BATCH": 1} | sizes) for n in each.shape], each.dtype)
            for each in signature.inputs
        }
        ratio = statistics.median(ratios([ours, plain], feed))
        print(f"{key} at {sizes}: {ratio:.3f}x the time", flush=True)
