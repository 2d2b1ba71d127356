"""Whole networks, published files and ONNX's node cases, each with its batch freed."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import remodeler as rm
from corpus.architectures import ARCHITECTURES, exported
from corpus.real_models import fetch
from remodeler.onnxgraph.editing.batching.model import free_batch
from tests.onnxgraph.editing.node_cases import other_row, runnable_cases, with_rows
from tests.onnxgraph.editing.rows import assert_rows_match, freed, runs, session

pytestmark = [pytest.mark.models, pytest.mark.filterwarnings("ignore")]

LIGHT = sorted(Path(onnx.__file__).parent.glob("backend/test/data/light/light_*.onnx"))


@pytest.mark.parametrize(("dynamo", "baked"), [(False, 1), (True, 1), (False, 4)])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_architecture_gives_its_own_values_with_no_loop(name, dynamo, baked):
    torch.manual_seed(0)
    module, inputs = ARCHITECTURES[name]()
    result = freed(exported(module.eval(), inputs(baked), dynamo))
    assert "Loop" not in {node.op_type for node in result.model.graph.node}
    new = session(result.model, optimize=True)
    for batch in (1, 6):
        given = inputs(batch)
        expected = module(*given)
        got = new.run(None, {f"input{i}": tensor.numpy() for i, tensor in enumerate(given)})
        for ours, theirs in zip(got, expected if len(got) > 1 else [expected], strict=True):
            np.testing.assert_allclose(ours, theirs.detach(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_an_old_file_stays_valid_in_its_opset(path):
    original = onnx.load(path)
    result = freed(original)
    onnx.checker.check_model(result.model, full_check=True)
    assert (result.notes, result.model.ir_version) == ((), original.ir_version)
    if path.stem in ("light_shufflenet", "light_squeezenet"):  # the others take long to run
        (name,) = result.layout.inputs
        images = np.random.default_rng(0).random((2, 1, 3, 224, 224), np.float32)
        assert_rows_match(original, result, [{name: image} for image in images])


@pytest.mark.parametrize("name", ["minilm-int8", "ocr-classifier", "magika"])
def test_a_published_file_is_verified_with_no_loop(name, tmp_path):
    (result,) = rm.export(fetch(name), to="onnx", output=tmp_path, dynamic_batch=True)
    assert not any("loop" in note for note in result.notes)
    assert all(str(tensor.shape[0]) == "BATCH" for tensor in result.signature.outputs)


def test_no_node_case_comes_out_wrong():
    random, outcomes = np.random.default_rng(0), Counter()
    for name, model, feed in runnable_cases():
        names = tuple(input for input, array in feed.items() if array.size)
        for varying in dict.fromkeys(filter(None, [names[:1], names[-1:], names])):
            case, axes = with_rows(model, feed, varying, random)
            places = list(zip(varying, axes.items(), strict=True))
            rows = [
                {new: np.expand_dims(other_row(feed[old], random), a) for old, (new, a) in places}
                for _ in range(3)
            ]
            if runs(case, rows):
                print(name, varying)  # the last one is that which fails
                outcomes[_outcome(case, axes, rows)] += 1
    assert outcomes["rule"] > 2 * outcomes["loop"] > outcomes["refused"], outcomes


def _outcome(model, axes, rows):
    if free_batch(model, axes).refused:
        return "refused"
    result = freed(model, axes)
    is_coarse = any(array.dtype == np.float16 for array in rows[0].values())
    assert_rows_match(model, result, rows, 2e-2 if is_coarse else 1e-4)
    return "loop" if result.notes else "rule"
