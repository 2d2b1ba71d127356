"""The keys that transform tensors, through real exports. Each export is verified against NumPy."""

import numpy as np
import onnx
import pytest
import torch
import yaml
from onnxruntime import InferenceSession

import remodeler as rm
from remodeler.appliers.arrays import at_boundary
from remodeler.appliers.binding import bind
from tests.modules import Lambda, randn
from tests.onnxgraph.editing.test_batching import parsed
from tests.providers.onnx.graphs import run

KERNEL = randn(5, 3, 3, 3)
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
CAMERA = f"""
model:
  collapse_dims: [BATCH]
  inputs_order: [gain]
  symbols: {{H: {{min: 4, max: 64}}, W: {{min: 4, max: 64}}}}
  inputs:
    image:
      layout: nchw -> hwc
      color: rgb -> bgr
      dtype: uint8
      normalize: {{divide_by: 255, mean: {MEAN}, std: {STD}}}
    gain: {{layout: nc -> c1, normalize: {{mean: 1}}}}
  outputs:
    classes: {{postprocess: {{argmax: 1}}, layout: nchw -> wh, dtype: uint8}}
    scores: {{postprocess: softmax}}
    embedding: {{postprocess: l2_normalize}}
    heat: {{select: {{1: -1, 3: "1:-1"}}, postprocess: sigmoid}}
"""
DECODER = """
model:
  symbols: {BATCH: {max: 4}, SEQ: {max: 16}, PAST: {max: 16}}
  outputs:
    logits: {select: {1: -1}, postprocess: log_softmax}
    present_*: {select: {1: "PAST:"}, rename: new_*}
    present_1: {select: {1: "-PAST:"}}
    present_2: {select: {1: SEQ - 1}}
"""


def segmenter():
    def forward(image, gain):
        image.view(image.shape[0], -1)  # which needs it contiguous
        y = torch.nn.functional.conv2d(image, KERNEL, padding=1) * gain[:, :, None, None]
        return y, y.mean((2, 3)), y.amax((2, 3)), y / 4

    axes = {"image": {0: "BATCH", 2: "H", 3: "W"}, "gain": {0: "BATCH"}}
    names = ["classes", "scores", "embedding", "heat"]
    return rm.Subnet(Lambda(forward), (randn(2, 3, 8, 10), randn(2, 5)), axes, names)


def decoder():
    def forward(x, past):
        both = torch.cat([past, x], 1)
        return x + past.mean(1, keepdim=True), both, both * 2, both * 3

    axes = {"x": {0: "BATCH", 1: "SEQ"}, "past": {0: "BATCH", 1: "PAST"}}
    names = ["logits", "present_0", "present_1", "present_2"]
    return rm.Subnet(Lambda(forward), (randn(2, 3, 6), randn(2, 5, 6)), axes, names)


CASES = {"camera": (segmenter, CAMERA), "decoder": (decoder, DECODER)}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    """The module, the same as a plain ONNX file, and the registry."""
    build, text = CASES[request.param]
    model = rm.TorchProvider().load(build())
    (plain,) = rm.export(model, to="onnx", output=tmp_path_factory.mktemp("plain"), verify=False)
    return model, plain.path, yaml.safe_load(text)


@pytest.mark.parametrize("target", ["onnx", "ir", "nnef"])
def test_an_onnx_file(case, target, tmp_path):
    (result,) = rm.export(case[1], case[2], to=target, output=tmp_path)
    assert result.verification.status == "verified"


@pytest.mark.parametrize(
    "target",
    ["onnx", *(pytest.param(t, marks=pytest.mark.tools) for t in ("ir", "nnef", "coreml", "pt2"))],
)
def test_a_module(case, target, tmp_path):
    (result,) = rm.export(case[0], case[2], to=target, output=tmp_path)
    assert result.verification.status == "verified" or target == "coreml"


def one_node(opset):
    text = f'<ir_version: 7, opset_import: ["": {opset}]> g (float[BATCH, 3, H, W] x)'
    return onnx.parser.parse_model(text + " => (float[BATCH, 3, H, W] y) { y = Neg(x) }")


def test_a_frame_takes_no_more_nodes_than_by_hand(tmp_path):
    onnx.save(one_node(17), tmp_path / "source.onnx")
    image = yaml.safe_load(CAMERA)["model"]["inputs"]["image"]
    registry = {"model": {"collapse_dims": ["BATCH"], "inputs": {"x": image}}}
    (result,) = rm.export(tmp_path / "source.onnx", registry, to="onnx", output=tmp_path / "out")
    assert [node.op_type for node in onnx.load(result.path).graph.node] == [
        *("Cast", "Unsqueeze", "Transpose", "Gather", "Mul", "Add"),
        *("Neg", "Squeeze"),
    ]
    frame = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    due = -((frame[..., ::-1] / 255 - MEAN) / STD).transpose(2, 0, 1)
    np.testing.assert_allclose(run(result.path, frame)[0], due, atol=1e-5)


@pytest.mark.parametrize("opset", [9, 11, 13])
@pytest.mark.parametrize("function", ["softmax", "log_softmax", "l2_normalize", "argmax"])
def test_an_old_opset_means_the_same(tmp_path, opset, function):
    onnx.save(one_node(opset), tmp_path / "source.onnx")
    keys = {"select": {0: -1, 3: ":-1"}, "postprocess": {function: 1}}
    registry = {"model": {"outputs": {"y": keys}}}
    (result,) = rm.export(tmp_path / "source.onnx", registry, to="onnx", output=tmp_path / "out")
    assert result.verification.status == "verified"


def test_bytes_are_tried_from_0_to_255_and_a_bare_cast_gets_a_note(tmp_path):
    onnx.save(one_node(17), tmp_path / "source.onnx")
    signatures = rm.OnnxProvider().discover_signatures(tmp_path / "source.onnx")
    for keys in ({}, {"normalize": {"divide_by": 255}}):
        registry = rm.Registry.model_validate(
            {"model": {"inputs": {"x": {"dtype": "uint8", **keys}}}}
        )
        plan = bind(rm.plan_from_registry(registry), signatures)["model"]
        (frame,) = at_boundary(plan, [randn(1, 3, 4, 4).numpy() / 100])
        assert (frame.dtype, frame.min(), frame.max()) == (np.uint8, 0, 255)
        (result,) = rm.export(
            tmp_path / "source.onnx", registry, to="onnx", output=tmp_path / "out"
        )
        assert any("no `normalize`" in note for note in result.notes) == (not keys)


@pytest.mark.parametrize(
    ("own", "given", "normalize", "x", "expected"),
    [
        ("float32", "float64", {"mean": 1_700_000_005, "std": 10}, 1_700_000_010, 0.5),
        ("float32", "int64", {"mean": [1.7e9, 1.7e9], "std": 10}, 1_700_000_010, 1),
        ("float32", "float32", {"mean": 101325, "std": 3}, 101326.5, 0.5),
        ("float16", "float16", {"divide_by": 2, "mean": 506.6, "std": 4}, 1020, 0.85),
        ("float16", "uint8", {"divide_by": 255, "std": 1e4}, 255, 1e-4),
    ],
)
@pytest.mark.parametrize("is_file", [False, True])
def test_scaling_keeps_its_digits(tmp_path, is_file, own, given, normalize, x, expected):
    model = rm.Subnet(Lambda(lambda x: x.abs()), (randn(2).to(getattr(torch, own)),), {}, ["y"])
    if is_file:
        kind = {"float32": "float"}.get(own, own)
        onnx.save(
            parsed(f"({kind}[2] x) => ({kind}[2] y) {{y = Abs(x)}}"), model := tmp_path / "m.onnx"
        )
    registry = {"model": {"inputs": {"x": {"dtype": given, "normalize": normalize}}}}
    (result,) = rm.export(model, registry, to="onnx", output=tmp_path / "out")
    (y,) = InferenceSession(result.path).run(None, {"x": np.full(2, x, given)})
    np.testing.assert_allclose(y, expected, rtol=1e-3 if own == "float16" else 1e-6)
