"""The CPU time of a verified export, tract's included, at one size and at ten times that size.

`python -m benchmarks.scaling NAME...` runs some of the cases.
"""

import gc
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import remodeler as rm
from remodeler.backends.nnef.runtime import Tract

Job = tuple[list[str], list[tuple[str, str, str]], list[str], dict[str, Any]]


def outputs(count: int, form: dict[str, Any]) -> Job:
    names = [f"y{i}" for i in range(count)]
    return ["x"], [("Add", "x", y) for y in names], names, {"outputs": dict.fromkeys(names, form)}


def inputs(count: int) -> Job:
    names = [f"x{i}" for i in range(count)]
    nodes = [("Add", x, f"y_{x}") for x in names]
    forms = {x: {"dtype": "float16"} for x in names}
    return names, nodes, [y for _, _, y in nodes], {"inputs": forms}


def chain(count: int) -> Job:
    names = [f"x{i}" for i in range(count + 1)]
    nodes = [(("Add", "Abs")[i % 2], names[i], names[i + 1]) for i in range(count)]
    return names[:1], nodes, names[-1:], {}


def slices(count: int, end: str = "(T - 9)//2") -> Job:
    *graph, entry = outputs(count, {"select": {1: f":{end}"}})
    return *graph, entry


CASES: dict[str, tuple[Callable[[int], Job], int, str]] = {
    "outputs": (partial(outputs, form={"dtype": "float16"}), 40, "onnx"),
    "inputs": (inputs, 40, "onnx"),
    "nodes": (chain, 1000, "nnef"),
    "slices": (slices, 4, "nnef"),
}


def cpu_seconds(work: Callable[[], object]) -> float:
    start = sum(os.times()[:4])
    work()
    gc.collect()  # a child's time counts once it has ended
    return sum(os.times()[:4]) - start


def export(job: Job, target: str, folder: Path) -> Path:
    ins, steps, outs, entry = job
    nodes, weights = [], []
    for i, (op, x, y) in enumerate(steps):
        nodes.append(helper.make_node(op, [x, f"w{i}"] if op == "Add" else [x], [y]))
        if op == "Add":
            weights.append(numpy_helper.from_array(np.sin(np.arange(4, dtype="f") + i), f"w{i}"))
    ends = ([helper.make_tensor_value_info(n, 1, ["B", "T", 4]) for n in s] for s in (ins, outs))
    graph = helper.make_graph(nodes, "model", *ends, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    onnx.save(model, folder / "model.onnx")
    (result,) = rm.export(folder / "model.onnx", {"model": entry}, to=target, output=folder / "out")
    return result.path


def export_seconds(job: Job, target: str) -> float:
    with TemporaryDirectory() as folder:
        return cpu_seconds(lambda: export(job, target, Path(folder)))


def load_seconds(end: str) -> float:
    with TemporaryDirectory() as folder:
        archive = export(slices(1, end), "nnef", Path(folder))
        gc.collect()
        return cpu_seconds(lambda: Tract().ask("load", str(archive)))


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        job, count, target = CASES[name]
        export_seconds(job(2), target)  # pays for the imports
        small, large = (export_seconds(job(n), target) for n in (count, 10 * count))
        print(f"{count} {name}: {small:.2f} s; {10 * count}: {large:.2f} s; {large / small:.1f}x")
        if name == "slices":
            for end in ("(T - 9)//2", "T//2"):
                print(f"tract starts and loads `:{end}` in {load_seconds(end):.2f} s")
