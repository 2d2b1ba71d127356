"""Trained models, exported with their axes dynamic, in tract beside their source."""

import numpy as np
import pytest
import torch
import tract

import remodeler as rm
from corpus.ir_models import SIZES, feeds
from corpus.real_models import fetch
from examples.speech.model import build
from remodeler.dims import evaluate
from tests.backends.nnef.running import graph_text
from tests.ir.running import assert_same, reference
from tests.support import ROOT, cli, registry

pytestmark = pytest.mark.models

MODELS = (
    *("minilm", "ocr-detector", "ocr-recognizer", "ocr-classifier", "resnet-50"),
    *("whisper-encoder", "yolov8", "magika", "basic-pitch"),
)


def in_tract(result):
    """A function of arrays, once each symbol of the contract is seen to be one in tract."""
    model, contract = tract.nnef().load(result.path), result.signature
    assert contract.input_symbols
    for fact, tensor in zip(model.input_facts(), contract.inputs, strict=True):
        assert list(map(str, fact.dims())) == list(map(str, tensor.shape))
    runnable = model.into_runnable()
    return lambda arrays: [y.to_numpy() for y in runnable.run(list(arrays))]


@pytest.mark.parametrize("name", MODELS)
def test_it_matches_onnxruntime_at_three_sizes(name, tmp_path):
    (result,) = rm.export(str(fetch(name)), to="nnef", output=tmp_path, verify=False)
    run, peer = in_tract(result), reference(fetch(name))
    assert len(set(SIZES[name])) == 3
    for sizes in SIZES[name]:
        inputs = feeds(result.signature, sizes)
        assert_same(run(inputs.values()), peer.run(None, inputs), 1e-3)
    result.path.unlink()


def test_a_constant_and_a_pin_settle_the_branches_of_silero_vad(tmp_path):
    path = str(fetch("silero-vad"))
    with pytest.raises(rm.RemodelerError, match="NNEF has no branch"):
        rm.export(path, to="nnef", output=tmp_path, verify=False)
    config = registry(
        "model: {inputs: {sr: {constant: 16000}, input: {eval_symbols: {INPUT__DIM1: 576}}}}"
    )
    (result,) = rm.export(path, config, to="nnef", output=tmp_path)
    assert len(result.verification.sizes) >= 3


@pytest.mark.parametrize("name", ["encoder", "decoder", "joint"])
def test_a_subnet_of_the_demo_matches_torch_at_three_sizes(name, tmp_path):
    subnet = build()[name]
    (result,) = rm.export({name: subnet}, to="nnef", output=tmp_path)
    run, contract = in_tract(result), result.signature
    for sizes in ((1, 9, 1), (2, 30, 7), (5, 131, 4)):
        values = dict(zip(contract.input_symbols, sizes, strict=False))
        generator = np.random.default_rng(sizes)
        arrays = [
            generator.uniform(1, 9, [evaluate(dim, values) for dim in x.shape]).astype(x.dtype)
            for x in contract.inputs
        ]
        first, *rest = map(torch.tensor, arrays)
        with torch.no_grad():
            outputs = subnet.module(first, tuple(rest) if rest[1:] else rest[0])
        expected = [y.numpy() for y in torch.utils._pytree.tree_leaves(outputs)]
        assert_same(run(arrays), expected, 1e-3)


def test_the_demo_under_its_registry(tmp_path):
    demo = ROOT / "examples/speech"
    flags = ["-c", demo / "shapes.yaml", "--to", "nnef", "-o", tmp_path]
    result = cli("export", f"{demo}/model.py:build", *flags)
    assert result.exit_code == 0, result.output
    assert result.stdout.count(".nnef.tgz: verified") == 3
    assert "extension tract_assert TIME <= 3000;" in graph_text(tmp_path / "encoder.nnef.tgz")
