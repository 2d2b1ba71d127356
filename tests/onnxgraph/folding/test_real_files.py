"""Real files with every size pinned. The export verifies each against its source."""

import onnx
import pytest

import remodeler as rm
from corpus.real_models import fetch

pytestmark = pytest.mark.models


def pinned(path, sizes, inputs):
    (signature,) = rm.OnnxProvider().discover_signatures(path)
    pins = dict(zip(signature.input_symbols, sizes, strict=True))
    return {"model": {"eval_symbols": pins, "inputs": inputs}}


@pytest.mark.parametrize(
    ("name", "sizes", "inputs", "most"),
    [
        ("yolov8", (1, 320, 320), {}, 233),
        ("ocr-classifier", (1, 48, 192), {}, 179),
        ("minilm", (1, 128), {}, 318),
        ("silero-vad", (1, 512, 1), {"sr": {"constant": 16000}}, 60),
    ],
)
def test_no_shape_arithmetic_is_left(name, sizes, inputs, most, tmp_path):
    path = fetch(name)
    (result,) = rm.export(path, pinned(path, sizes, inputs), to="onnx", output=tmp_path)
    ops = [node.op_type for node in onnx.load(result.path).graph.node]
    assert not {"Shape", "Size", "Range", "ConstantOfShape", "If"} & set(ops)
    assert len(ops) <= most
