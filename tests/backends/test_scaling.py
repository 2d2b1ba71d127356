"""What keeps the cost of an export in step with its size. benchmarks/scaling.py has the times."""

import cProfile
import itertools
import pstats

import numpy as np
import onnx.parser
import pytest
import torch

import remodeler as rm
from benchmarks import scaling
from remodeler.backends.nnef.runtime import Tract
from remodeler.providers.onnx.source import OnnxSource
from remodeler.verification import verify
from tests.backends.nnef.running import document_of, graph_text
from tests.verification import nets


@pytest.mark.parametrize("case", ["outputs", "inputs"])
def test_more_float16_tensors_take_no_more_runs(case, tmp_path, monkeypatch):
    counts, run = [], OnnxSource.run

    def counted(source, arrays):
        counts[-1] += 1
        return run(source, arrays)

    monkeypatch.setattr(OnnxSource, "run", counted)
    job, _, target = scaling.CASES[case]
    for count in (2, 20):
        counts.append(0)
        scaling.export(job(count), target, tmp_path)
    assert counts[0] == counts[1]


@pytest.mark.parametrize("dtype", ["int8", "int32", "float16"])
def test_more_integer_or_random_outputs_take_no_more_runs(dtype, tmp_path, monkeypatch):
    def runs(count):
        def body(net, x):
            next(calls)
            if dtype == "float16":
                return tuple(x + torch.rand_like(x) for _ in range(count))
            return tuple(x.cos().mul(9).long() for _ in range(count))

        calls, model = itertools.count(), nets.subnet(body, axes=())
        model = rm.Subnet(model.module, model.example, {})
        nets.export(tmp_path, model, f'outputs: {{"*": {{dtype: {dtype}}}}}')
        return next(calls)

    nets.torchscript_only(monkeypatch)
    # So that random outputs are compared by their draws.
    monkeypatch.setattr(verify, "_with_fixed_draws", lambda *args: None)
    assert runs(2) == runs(8)


def test_the_calls_that_write_an_archive_grow_as_its_nodes_do():
    def calls(count):
        steps = (
            f"more{i} = Greater(x{i}, x0) x{i + 1} = Where(more{i}, x0, x{i})" for i in range(count)
        )
        model = onnx.parser.parse_model(
            '<ir_version: 9, opset_import: ["": 18]> '
            f"g (int64[T] x0) => (int64[T] x{count}) {{ {' '.join(steps)} }}"
        )
        with cProfile.Profile() as profile:
            document_of(model)
        return pstats.Stats(profile).total_calls

    calls(2)  # pays for the imports
    assert calls(150) < 10.5 * calls(15)


def test_tract_is_not_shown_the_sizes_behind_a_computed_slice(tmp_path):
    archive = scaling.export(scaling.slices(1), "nnef", tmp_path)
    casts = [line for line in graph_text(archive).splitlines() if "tract_core_cast([" in line]
    assert casts and all(", 0]" in line for line in casts)  # it would follow a lone one
    tract = Tract()
    tract.ask("load", str(archive))
    for length in range(1, 16):
        x = np.zeros((1, length, 4), np.float32)
        assert tract.ask("run", [x])[0].shape == x[:, : (length - 9) // 2].shape
