"""An export is a guest in its caller's process."""

import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.fx._symbolic_trace import is_fx_symbolic_tracing

import remodeler as rm
from remodeler.providers.pytorch.python_draws import torch_draws
from tests.modules import Lambda, randn
from tests.patched_threads import Threads  # noqa: F401
from tests.support import ROOT
from tests.tools.conftest import run


@pytest.mark.tools
@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14"])
def test_later_versions_of_python(version, tmp_path):
    run(
        "micromamba",
        "create",
        "-qy",
        "-p",
        tmp_path / "env",
        "-c",
        "conda-forge",
        f"python={version}",
    )
    done = run(tmp_path / "env/bin/python", "-m", "unittest", "tests.patched_threads", cwd=ROOT)
    assert re.search(r"Ran [1-9]\d* tests.*OK", done.stdout, re.DOTALL)


def test_no_other_module_patches():
    means = r"unittest|redirect_std|logging\.disable|catch_warnings|set_fastpath|builtins\.\w+ ="
    files = (ROOT / "remodeler").rglob("*.py")
    found = {path.name for path in files if re.search(means, path.read_text())}
    assert found == {"patches.py", "progress.py"}  # the command line owns its process


def exported(function, folder):
    subnet = rm.Subnet(Lambda(function), randn(2, 24), {"x": {1: "T"}}, ["y"])
    (result,) = rm.export(subnet, to="onnx", output=folder)
    assert result.verification.status == "verified"
    session = onnxruntime.InferenceSession(result.path)
    return lambda x: session.run(None, {"x": x.numpy()})[0]


@contextmanager
def another_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int)
        yield


def test_pythons_types_are_themselves_in_the_models_code(tmp_path):
    def half(x):
        kept = int(x.shape[1] / 2) + 1
        assert int is int and type(kept) is int and isinstance(kept, int)
        zeros = torch.from_numpy(np.zeros(1, dtype=float)) + torch.ones(1, dtype=int)
        return (x[:, :kept].to(float).sum(1, dtype=float) + zeros).float()

    x = randn(2, 51)
    np.testing.assert_allclose(exported(half, tmp_path)(x), x[:, :26].sum(1) + 1, atol=1e-5)


def test_what_another_thread_sees_in_the_midst_of_each_run_and_trace(tmp_path, capsys):
    layer, ones, seen, draws = nn.Linear(2, 2), torch.ones(2), [], []
    due = layer(ones).tolist()

    def host():
        print("host")
        draws.append((random.random(), np.random.rand(), torch.rand(()).item()))
        flags = (
            torch.compiler.is_compiling(),
            torch.onnx.is_in_onnx_export(),
            is_fx_symbolic_tracing(),
        )
        return layer(ones).tolist(), int(torch.tensor(2.5)), int is int, any(flags)

    def half(x):
        print("model")
        seen.append(pool.submit(host).result(60))
        return x[:, : int(x.shape[1] / 2) + 1]

    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: (random.seed(1), np.random.seed(1), torch.manual_seed(1))).result()
        with pytest.MonkeyPatch.context() as changed:  # the lists above are no state of the model
            changed.setattr("remodeler.providers.pytorch.variables.Variables._add", lambda *_: None)
            exported(half, tmp_path)
    assert len(seen) > 5 and all(each == (due, 2, True, False) for each in seen)
    assert capsys.readouterr().out.count("host") == len(seen)
    own, numpys, torchs = random.Random(1), np.random.RandomState(1), torch.Generator()
    torchs.manual_seed(1)
    assert draws == [
        (own.random(), numpys.rand(), torch.rand((), generator=torchs).item()) for _ in draws
    ]


def test_two_exports_at_once(tmp_path):
    def state():
        import builtins
        import logging
        import sys

        holders = builtins, logging.Logger, torch.SymInt, nn.Module, nn.functional
        return sys.stdout, sys.stderr, torch.cond, [dict(vars(each)) for each in holders]

    def job(n):
        start.wait()
        return exported(lambda x: x[:, : int(x.shape[1] / n) + 1], tmp_path / str(n))

    start = threading.Barrier(1)
    job(4)  # torch changes itself as it is first imported
    start, before = threading.Barrier(2), state()
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(job, (2, 3)))
    assert state() == before
    assert [each(randn(2, 60)).shape[1] for each in runs] == [31, 21]


@pytest.mark.parametrize("draw", [lambda: random.random(), lambda: np.random.sample()])
def test_a_rare_draw_is_found_beside_another_thread(draw, tmp_path):
    with another_thread(), pytest.raises(rm.VerificationError, match="one draw for good"):
        exported(lambda x: x * 2 if draw() < 1e-9 else x + 1, tmp_path)


def test_torchs_draws_are_the_same_beside_another_thread():
    def drawn():
        x = torch.ones(5)
        with torch_draws(3) as has_drawn:
            assert not has_drawn()
            made = [torch.rand(5), torch.randn_like(x), torch.randint(9, (5,)), torch.randperm(5)]
            made += [torch.dropout(x, 0.5, True), x.multinomial(5), torch.normal(x, 2.0)]
            assert has_drawn()
        return [each.tolist() for each in made]

    torch.manual_seed(3)
    due, state = torch.rand(5).tolist(), torch.get_rng_state()
    with another_thread():
        beside = drawn()
    assert beside == drawn() and beside[0] == due and torch.get_rng_state().equal(state)
