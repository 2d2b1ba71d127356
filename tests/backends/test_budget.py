"""`--budget` ends an export at any stage. The work that is stopped here would never end."""

import logging
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import torch

import remodeler as rm
from remodeler.backends.nnef.runtime import Tract
from remodeler.model.errors import OutOfBudget
from remodeler.providers import timekeeping
from remodeler.verification import verify
from tests.support import registry
from tests.verification import nets


def endless():
    """The account is brought near its end, so that the test is quick."""
    account = timekeeping._books.open
    account.spent = account.limit - 0.05
    sum(1 for _ in iter(int, 1))


def slow_when(is_slow):
    def body(net, x):
        if is_slow(x):
            endless()
        return net.mix(x)

    return nets.subnet(body)


def failure(folder, model, **options):
    before = sys.stdout, logging.Logger.handle, isinstance, min, torch.SymInt.__mod__
    with pytest.raises(OutOfBudget) as raised:
        nets.export(folder, model, **options)
    assert before == (sys.stdout, logging.Logger.handle, isinstance, min, torch.SymInt.__mod__)
    assert not list(folder.rglob("*.*"))
    return str(raised.value)


def test_discovery_is_stopped(tmp_path):
    told = failure(tmp_path, slow_when(lambda x: type(x) is not torch.Tensor), budget=7)
    assert told.startswith("`model` ran out of time while discovering its signature")
    assert "7 s of CPU time" in told and "eval_symbols" not in told  # pins come too late for it


def test_an_exporter_is_stopped_off_the_main_thread_and_the_advice_passes(tmp_path):
    model = slow_when(
        lambda x: torch.onnx.is_in_onnx_export() and isinstance(x.shape[1], torch.SymInt)
    )
    with ThreadPoolExecutor() as pool:
        told, lines = pool.submit(failure, tmp_path, model).result().split("\n", 1)
    assert "while exporting it with torch.export" in told
    assert lines == "model:\n  eval_symbols: {BATCH: 2, T: 24}"
    (result,) = rm.export(model, registry(lines), to="onnx", output=tmp_path)
    assert result.verification.status == "verified"


def test_a_comparison_is_stopped_even_if_it_swallows_the_interruption(tmp_path, monkeypatch):
    def fault(*args):
        monkeypatch.setattr(verify._Comparison, "_fault", lambda *args: None)
        with suppress(BaseException):
            endless()

    nets.torchscript_only(monkeypatch)
    monkeypatch.setattr(verify._Comparison, "_fault", fault)
    assert "while comparing" in failure(tmp_path, lambda net, x: net.mix(x))


def test_each_subnet_is_allowed_what_its_size_explains():
    class Large:
        bulk = 2000, 540 * 10**6

    with timekeeping.timekeeping(60):
        with timekeeping.on_the_clock("large", ""):
            timekeeping.allow_for(Large)
            assert timekeeping.seconds_left() == pytest.approx(60 + 5 + 200 + 135, abs=1)
        with timekeeping.on_the_clock("small", ""):
            with timekeeping.plain_run():
                timekeeping.charge(10)
            assert timekeeping.seconds_left() == pytest.approx(65 - 10 + 20, abs=1)


def test_a_module_counts_each_call_of_a_layer():
    bodies = {"once": lambda net, x: net.mix(x), "more": lambda net, x: net.mix(net.mix(x)) + 1}
    sources = rm.TorchProvider().load({name: nets.subnet(body) for name, body in bodies.items()})
    ops, weights = sources["once"].bulk
    assert sources["more"].bulk == (ops + 2, weights) and weights == 4 * (36 + 6 + 6)


def test_tract_is_stopped_within_a_load(tmp_path):
    (tmp_path / "graph.nnef").write_text(
        "version 1.0; graph g(x0) -> (x50000) { x0 = external<scalar>(shape = [2]);"
        + "".join(f"x{i + 1} = sin(x{i});" for i in range(50_000))
        + "}"
    )
    tract = Tract()
    with (
        timekeeping.timekeeping(-4.9),
        pytest.raises(OutOfBudget),
        timekeeping.on_the_clock("model", "loading it"),
    ):
        tract.ask("load", str(tmp_path))
    assert tract._process.returncode == -signal.SIGPROF
