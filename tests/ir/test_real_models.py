import onnxruntime
import pytest
from onnxruntime.transformers.optimizer import optimize_model

import remodeler as rm
from corpus.ir_models import SIZES, feeds
from corpus.real_models import fetch
from remodeler.ir.conversion import convert
from remodeler.ir.file.writer import write_model
from tests.ir.running import assert_same, reference
from tests.support import ROOT

pytestmark = pytest.mark.models

DEMO = ROOT / "examples/speech"
# The decoder takes one token, so only its values can vary.
DEMO_SIZES = {"encoder": [(9,), (334,), (3000,)], "decoder": [()] * 3, "joint": [(1,), (8,), (97,)]}


def assert_matches(name, source, tmp_path):
    path = tmp_path / "model.rir"
    write_model(convert(source).model, path)
    session, peer = rm.Session(path), reference(source)
    for sizes in SIZES[name]:
        inputs = feeds(session.contract, sizes)
        expected = peer.run(None, inputs)
        assert max(abs(y).max() for y in expected) > 0.1
        assert_same(session.run(inputs).values(), expected, 1e-3)
    path.unlink()


@pytest.mark.parametrize("name", SIZES)
def test_it_matches_onnxruntime_at_three_sizes(name, tmp_path):
    assert_matches(name, fetch(name), tmp_path)


@pytest.mark.parametrize("name", ["minilm", "ocr-recognizer"])
def test_a_model_that_onnxruntime_has_optimised_matches_too(name, tmp_path):
    source = tmp_path / "fused.onnx"
    if name == "minilm":
        optimize_model(str(fetch(name)), opt_level=0).save_model_to_file(str(source))
    else:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(source)
        onnxruntime.InferenceSession(fetch(name), options)
    assert (b"SkipLayerNormalization" if name == "minilm" else b"FusedConv") in source.read_bytes()
    assert_matches(name, source, tmp_path)
    source.unlink()


def test_the_demo_s_subnets_match_onnxruntime(tmp_path):
    for target in ("ir", "onnx"):
        rm.export(f"{DEMO}/model.py:build", DEMO / "shapes.yaml", to=target, output=tmp_path)
    for name, all_sizes in DEMO_SIZES.items():
        session, peer = rm.Session(tmp_path / f"{name}.rir"), reference(tmp_path / f"{name}.onnx")
        for seed, sizes in enumerate(all_sizes):
            inputs = feeds(session.contract, sizes, seed)
            assert_same(session.run(inputs).values(), peer.run(None, inputs))
