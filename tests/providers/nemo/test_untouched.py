"""What the provider must leave as it found it."""

import copy
import os
import subprocess
import sys

import pytest
import torch

import remodeler as rm
from corpus import nemo_models as building
from tests.support import ROOT, plan

pytestmark = pytest.mark.models


def snapshot(model):
    from nemo.core.classes.common import is_typecheck_enabled

    def frozen(value):
        if isinstance(value, torch.Tensor):
            return id(value), type(value), value.requires_grad, value.tolist()
        if isinstance(value, dict):
            return {key: frozen(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(frozen, value))
        return value if isinstance(value, bool | int | float | str | None) else id(value)

    return {
        **{name: frozen(vars(module)) for name, module in model.named_modules()},
        "config": copy.deepcopy(model.cfg),
        "type checks": is_typecheck_enabled(),
        "random": torch.get_rng_state().tolist(),
    }


@pytest.mark.parametrize(
    "build",
    [
        lambda: building.transducer(encoder=building.conformer(n_layers=1), blank_as_pad=False),
        lambda: building.vad(encoder=building.convolutional(se=True)),
    ],
    ids=["transducer", "vad"],
)
def test_a_model_in_training_is_left_as_it_was(tmp_path, build):
    model, provider = build(), rm.NemoProvider()
    model.decoder.freeze()
    featurizer, before = model.preprocessor.featurizer, snapshot(model)

    subnets = provider.load(model)
    for wrapped in provider.apply(subnets, plan("{}")).values():
        with torch.random.fork_rng([]):
            wrapped.eval()(*wrapped.input_example())
    results = rm.export(subnets, to="onnx", output=tmp_path)

    assert snapshot(model) == before
    assert (model.encoder.training, model.decoder.training) == (True, False)
    assert (featurizer.dither, featurizer.pad_to) == (1e-5, 16)
    assert "random" not in str([result.verification.notes for result in results])


@pytest.mark.parametrize("model", ["vad.nemo", "corpus.nemo_models:vad"])
def test_nemo_prints_nothing_among_our_lines(tmp_path, model):
    building.vad().save_to(str(tmp_path / "vad.nemo"))
    result = subprocess.run(
        [sys.executable, "-m", "remodeler", "inspect", model, "--format", "json"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    names = ["preprocessor", "encoder", "decoder"]
    assert result.stderr.splitlines() == [
        f"loading {model}",
        *(f"discovering the signature of `{name}`" for name in names),
    ]
    (tmp_path / "shown.json").write_text(result.stdout)
    assert [each.name for each in rm.load_signatures(tmp_path / "shown.json")] == names
