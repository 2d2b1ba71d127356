import shutil

import numpy as np
import onnxruntime
import pytest
import yaml

import remodeler as rm
from corpus.real_models import fetch
from tests.providers.onnx.graphs import remodeled, run
from tests.support import ROOT, cli, shapes

pytestmark = pytest.mark.models


def copy_of(name, folder):
    return shutil.copy(fetch(name), folder / f"{name}.onnx")


def test_minilm_as_one_unbatched_int32_input(tmp_path):
    rules = """model:
      inputs:
        input_ids: {collapse_dims: [BATCH_SIZE], dtype: int32}
        attention_mask: {constant: 1}
        token_type_ids: {constant: 0}"""
    result, _ = remodeled(copy_of("minilm", tmp_path), rules)
    assert [str(t) for t in result.signature.inputs] == ["int32 [SEQUENCE_LENGTH]"]
    ids = np.arange(1000, 1200)[None]
    (expected,) = run(fetch("minilm"), ids, ids * 0 + 1, ids * 0)
    np.testing.assert_allclose(run(result.path, ids[0].astype("i"))[0], expected[0], atol=1e-5)


@pytest.mark.parametrize(("scales", "is_random"), [("[0.667, 1, 0.8]", True), ("[0, 1, 0]", False)])
def test_piper_with_its_length_bound(tmp_path, scales, is_random):
    rules = f"""model:
      inputs:
        input: {{collapse_dims: [BATCH_SIZE]}}
        input_lengths: {{bind_scalar_to_dim_size: input.PHONEMES}}
        scales: {{constant: {scales}}}
      symbols: {{PHONEMES: {{max: 100}}}}"""
    result, _ = remodeled(copy_of("piper", tmp_path), rules)
    assert shapes((*result.signature.inputs, *result.signature.outputs)) == {
        "input": ["PHONEMES"],
        "output": [1, 1, None],
    }
    assert any("random numbers fixed" in note for note in result.verification.notes) == is_random


def test_silero_vad_as_the_manual_shows_it(tmp_path):
    rules = (ROOT / "docs/onnx.md").read_text().split("```yaml\n")[1].split("```")[0]
    result, _ = remodeled(copy_of("silero-vad", tmp_path), rules)
    assert shapes(result.signature.outputs) == {"speech": [], "next_state": [2, 128]}
    audio, state = np.sin(np.arange(576, dtype="f")), np.zeros((2, 128), "f")
    speech, _ = run(fetch("silero-vad"), audio[None], state[:, None], 16000)
    np.testing.assert_allclose(run(result.path, audio, state)[0], speech[0, 0], atol=1e-6)


def test_the_detector_pinned_and_unaided(tmp_path):
    path = copy_of("ocr-detector", tmp_path)
    pins = "{P2O_DYNAMICDIMENSION_1: 640, P2O_DYNAMICDIMENSION_2: 640}"
    pinned, _ = remodeled(path, f"model: {{inputs: {{x: {{eval_symbols: {pins}}}}}}}")
    assert pinned.signature.outputs[0].shape[1:] == (1, 640, 640)
    unaided, _ = remodeled(path)
    assert len({sizes["P2O_DYNAMICDIMENSION_1"] for sizes in unaided.verification.sizes}) > 2


@pytest.mark.parametrize(
    "name", ["yolov8", "magika", "basic-pitch", "ocr-recognizer", "minilm-int8"]
)
def test_other_files_verify_unaided(tmp_path, name):
    result, _ = remodeled(copy_of(name, tmp_path))
    assert len(result.verification.sizes) > 2


@pytest.mark.parametrize(
    ("name", "symbol", "found"),
    [
        ("minilm", "SEQUENCE_LENGTH", {"min": 1, "max": 512}),
        ("ocr-detector", "P2O_DYNAMICDIMENSION_2", {"min": 32, "multiple_of": 32}),
    ],
)
def test_probe(name, symbol, found):
    assert yaml.safe_load(cli("probe", fetch(name)).stdout)["model"]["symbols"][symbol] == found


def test_silero_vad_streams_through_its_state_at_two_rates(tmp_path):
    rates = {"wide": (16000, 576), "narrow": (8000, 288)}
    variants = {
        name: {"inputs": {"sr": {"constant": rate}}, "eval_symbols": {"INPUT__DIM1": size}}
        for name, (rate, size) in rates.items()
    }
    block = {
        "renamed_symbols": {"BATCH": ["INPUT__BATCH", "STATE__DIM1"]},
        "eval_symbols": {"BATCH": 1},
        "states": {"state": "stateN"},
        "variants": variants,
    }
    results = rm.export(fetch("silero-vad"), {"model": block}, to="onnx", output=tmp_path)
    original = onnxruntime.InferenceSession(fetch("silero-vad"))
    time = np.arange(576 * 60, dtype="f")
    signal = np.sin(time / 20 + 3 * np.sin(time / 300)) * np.sin(time / 2000) ** 2
    for result, (rate, size) in zip(results, rates.values(), strict=True):
        assert any("fed back over" in note for note in result.verification.notes)
        session = onnxruntime.InferenceSession(result.path)
        ours = theirs = np.zeros((2, 1, 128), "f")
        for chunk in signal.reshape(-1, 1, size):
            speech, ours = session.run(None, {"input": chunk, "state": ours})
            due, theirs = original.run(
                None, {"input": chunk, "state": theirs, "sr": np.array(rate)}
            )
            np.testing.assert_allclose(speech, due, atol=1e-5)
    assert (tmp_path / "model.data").stat().st_size < 1.1 * fetch("silero-vad").stat().st_size
