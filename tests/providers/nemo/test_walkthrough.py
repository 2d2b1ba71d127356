"""docs/nemo.md, followed on a small model of Parakeet's shape."""

import json
import runpy

import numpy as np
import pytest

import remodeler as rm
from corpus import nemo_models as building
from tests.providers.nemo.running import TARGETS
from tests.support import shapes
from tests.walkthrough import run_commands

pytestmark = pytest.mark.models


@pytest.fixture(scope="module")
def model():
    return building.transducer().eval()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("walkthrough")


@pytest.fixture(scope="module")
def printed(model, folder):
    model.save_to(str(folder / "asr.nemo"))
    np.save(folder / "speech.npy", building.speech(40000).numpy())
    return run_commands("docs/nemo.md", folder)


def own_tokens(model, audio):
    (hypothesis,) = model.transcribe([audio], return_hypotheses=True, verbose=False)
    return hypothesis.y_sequence.tolist()


@pytest.mark.parametrize("target", TARGETS)
def test_all_four_subnets_are_verified(printed, target):
    (report,) = (text for command, text in printed.items() if f"--to {target}" in command)
    verified = [line.split()[1] for line in report.splitlines() if ": verified at" in line]
    assert [path.partition(".")[0] for path in verified] == [
        f"{target}/{name}" for name in ("preprocessor", "encoder", "decoder", "joint")
    ]


@pytest.mark.parametrize("target", TARGETS)
def test_the_greedy_loop_gives_nemos_tokens(model, folder, printed, target, monkeypatch):
    expected = own_tokens(model, np.load(folder / "speech.npy"))
    assert json.loads(printed[f"python decode.py {target} speech.npy"]) == expected
    assert len(set(expected)) > 5

    monkeypatch.chdir(folder)
    monkeypatch.setattr("sys.argv", ["decode.py", target, "other.npy"])
    for seed, samples in enumerate([17345, 20480, 64001], 1):
        np.save("other.npy", audio := building.speech(samples, seed).numpy())
        tokens = runpy.run_path("decode.py")["tokens"]
        assert tokens == own_tokens(model, audio)
        assert tokens and tokens != expected[: len(tokens)]


@pytest.mark.parametrize("target", TARGETS)
def test_the_states_come_out_as_they_go_in(folder, printed, target):
    contracts = {each.name: each for each in rm.load_signatures(folder / target / "contract.json")}
    state = [2, building.HIDDEN]
    assert shapes(contracts["decoder"].inputs) == {
        "targets": [1],
        "states_0": state,
        "states_1": state,
    }
    assert shapes(contracts["decoder"].outputs) == {
        "outputs": [building.HIDDEN, 1],
        "states_0_out": state,
        "states_1_out": state,
    }
