"""A real encoder meets its bar on sentences that the export never saw."""

import pytest

import remodeler as rm
from corpus.lossy_models import save_calls, sentence_calls
from corpus.real_models import fetch
from tests.precision.graphs import least_cosine, run

pytestmark = pytest.mark.models


def test_minilm_in_int8(tmp_path):
    source, calls = fetch("minilm"), sentence_calls(36)
    pooled = {"postprocess": {"mean": 1, "mask": "attention_mask"}, "accept": {"cosine": 0.99}}
    rules = {"model": {"collapse_dims": ["BATCH_SIZE"], "outputs": {"last_hidden_state": pooled}}}
    single = [{name: array[0] for name, array in call.items()} for call in calls]
    data = save_calls(tmp_path / "data", single[:32])
    (result,) = rm.export(source, rules, to="onnx", output=tmp_path, data=data, precision="int8")
    assert result.verification.status == "measured"
    assert result.path.stat().st_size < 0.4 * source.stat().st_size
    for call, own in zip(calls[32:], single[32:], strict=True):
        assert least_cosine(run(result.path, own)[0], run(source, call)[0][0].mean(0)) > 0.99
