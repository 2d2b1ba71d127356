"""The IR beside onnxruntime, on the same files, inputs and number of threads.

Run from the repository's root: `python -m benchmarks.ir [--threads N] [MODEL...]`.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from corpus.ir_models import feeds
from corpus.real_models import fetch
from remodeler.dims import evaluate
from remodeler.ir import ops
from remodeler.ir.conversion import convert
from remodeler.ir.dtypes import numpy_dtype
from remodeler.ir.file.writer import write_model
from remodeler.ir.graph import Model
from remodeler.ir.passes import PASSES
from remodeler.ir.runtime.session import Session

CASES = {
    "minilm": [(1, 16), (1, 128), (8, 128)],
    "resnet-50": [(1, 224, 224), (4, 224, 224)],
    "ocr-detector": [(1, 320, 320), (1, 640, 640)],
    "yolov8": [(1, 320, 320)],
    "distilgpt2": [(1, 64)],
    "whisper-encoder": [(1,)],
}
USUAL = ["minilm", "resnet-50", "ocr-detector"]
STARTS, LEAST_ROUNDS = 5, 6
BUDGET = 1.5  # seconds of runs, for each contender and size

# Each start is timed in a process of its own, once its imports are done, so that no cache is warm.
# Opening leaves work for the first run, so the time to the first result is taken too.
START = """
import sys, time, numpy
path, inputs, threads = sys.argv[1], dict(numpy.load(sys.argv[2])), int(sys.argv[3])
{imports}
start = time.perf_counter()
session = {opening}
opened = time.perf_counter()
session.run({arguments})
print(opened - start, time.perf_counter() - start)
"""
OURS = START.format(
    imports="import torch, remodeler.ir.file.reader, remodeler.ir.runtime.executor\n"
    "from remodeler import Session\n"
    "torch.set_num_threads(threads)",
    opening="Session(path)",
    arguments="inputs",
)
THEIRS = START.format(
    imports="import onnxruntime as ort\n"
    "options = ort.SessionOptions()\n"
    "options.intra_op_num_threads, options.log_severity_level = threads, 3",
    opening="ort.InferenceSession(path, options)",
    arguments="None, inputs",
)


def seconds(work: Callable[[], object], threads: int) -> float:
    """With one thread, the processor's time, which other programs disturb less than the clock's."""
    clock = time.process_time if threads == 1 else time.perf_counter
    start = clock()
    work()
    return clock() - start


def best(rounds: int, *measurements: Callable[[], object]) -> np.ndarray:
    """The least of each. They take turns, so that a busy spell slows them all."""
    return np.min([[measure() for measure in measurements] for _ in range(rounds)], axis=0)


def start_times(script: str, path: Path, inputs: Path, threads: int) -> list[float]:
    command = [sys.executable, "-c", script, path, inputs, str(threads)]
    return list(map(float, subprocess.check_output(command).split()))


def peak_bytes(work: Callable[[], object]) -> int:
    """The most that torch's allocator held at once, the kernels' scratch included."""
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    held = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak


def activation_bytes(model: Model, sizes: tuple[int, ...]) -> int:
    """Of every result, but for those that are views of another."""
    assert len(list(model.graph.walk())) == 1, "a subgraph's results would not be counted"
    values = dict(zip(model.contract.input_symbols, sizes, strict=True))
    views = (ops.Reshape, ops.Transpose, ops.Expand, ops.Slice)
    return sum(
        prod(evaluate(dim, values) for dim in x.shape) * numpy_dtype(x.dtype).itemsize
        for node in model.graph.nodes
        if not isinstance(node.op, views)
        for x in node.outputs
    )


def compare(name: str, threads: int, folder: Path) -> None:
    source, path, plain_path = fetch(name), folder / "optimised.rir", folder / "plain.rir"
    model = convert(source).model
    write_model(model, path)
    write_model(convert(source, skip=PASSES).model, plain_path)
    np.savez(saved := folder / "inputs.npz", **feeds(model.contract, CASES[name][0]))
    ours, theirs = best(
        STARTS,
        partial(start_times, OURS, path, saved, threads),
        partial(start_times, THEIRS, source, saved, threads),
    )
    print(
        f"{name}: opens in {ours[0] * 1e3:.1f} ms, {ours[0] / theirs[0]:.2f}x of onnxruntime's "
        f"start; first result after {ours[1] * 1e3:.0f} ms, {ours[1] / theirs[1]:.2f}x"
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # Its idle threads would otherwise spin through the others' turns.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    peer = onnxruntime.InferenceSession(source, options)
    for sizes in CASES[name]:
        inputs = feeds(model.contract, sizes)
        runs = [
            partial(Session(path).run, inputs),
            partial(Session(plain_path).run, inputs),
            partial(peer.run, None, inputs),
        ]
        for run in runs:
            run()
        rounds = max(LEAST_ROUNDS, round(BUDGET / seconds(runs[0], threads)))
        ours, plain, theirs = best(rounds, *(partial(seconds, run, threads) for run in runs))
        peak, total = peak_bytes(runs[0]), activation_bytes(model, sizes)
        print(
            f"  {sizes}: {ours * 1e3:.1f} ms, {ours / theirs:.2f}x of onnxruntime's time; "
            f"the passes gain {plain / ours:.2f}x; "
            f"peak {peak / 2**20:.1f} MiB, {peak / total:.2f}x of all activations"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=USUAL, help=", ".join(CASES))
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    os.environ["KINETO_LOG_LEVEL"] = "6"  # the profiler would announce each start and stop
    torch.set_num_threads(arguments.threads)
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, arguments.threads, Path(folder))


if __name__ == "__main__":
    main()
