"""`resize`, pooling, ranking and `detections` through whole exports, judged by plain NumPy."""

from dataclasses import replace

import numpy as np
import onnx.parser
import onnxruntime
import pytest
import torch

import remodeler as rm
from corpus.pictures import boxes_of, photographs, placement, resized
from remodeler.appliers.onnx import boxes as onnx_boxes
from remodeler.appliers.onnx import steps as onnx_steps
from remodeler.contracts.changes import changes_between

LETTERBOX = {"fit": "pad", "fill": 114, "antialias": False}
IMAGE = {"layout": "nchw -> hwc", "dtype": "uint8", "normalize": {"divide_by": 255}}
DETECTIONS = {
    "boxes": {"output": "raw", "axis": 1, "take": "0:4", "format": "cxcywh"},
    "scores": {"output": "raw", "axis": 1, "take": "4:"},
    "image": "images",
    "min_score": 0.5,
    "iou": 0.3,
    "limit": 8,
}
FRAMES = {"FRAME_HEIGHT": {"max": 2160}, "FRAME_WIDTH": {"max": 3840}}
BLOCK = {
    "collapse_dims": ["BATCH"],
    "inputs": {"images": IMAGE | {"resize": LETTERBOX}},
    "detections": DETECTIONS,
    "symbols": FRAMES,
}


class Detector(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.cells = torch.nn.Conv2d(3, 7, 8, 8)

    def forward(self, images):
        y = (self.cells(images) * 6).flatten(2).sigmoid()
        return {"raw": torch.cat([y[:, :2] * 32, y[:, 2:4] * 24, y[:, 4:]], 1)}


def subnet():
    return rm.Subnet(Detector().eval(), torch.rand(2, 3, 32, 48), axes={"images": {0: "BATCH"}})


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    return rm.export(subnet(), to="onnx", output=folder, opset=12, verify=False)[0].path


def session_of(result):
    session = onnxruntime.InferenceSession(result.path)
    return lambda **feeds: session.run(None, feeds)


def assert_finds_the_boxes(run):
    for frame in photographs([(120, 201), (333, 100)]):
        pixels = resized(frame, (32, 48), LETTERBOX, in_floats=True).transpose(2, 0, 1) / 255
        raw = Detector()(torch.tensor(pixels[None]).float())["raw"][0].detach().numpy()
        due = boxes_of(
            raw[:4].T, raw[4:].T, DETECTIONS, placement(frame.shape[:2], (32, 48), LETTERBOX)
        )
        assert 1 < due[3] < 8
        for got, expected in zip(run(frame), due, strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-2)


def test_a_file_gives_boxes_in_the_callers_pixels(detector, tmp_path):
    (result,) = rm.export(detector, {"model": BLOCK | {"symbols": {}}}, to="onnx", output=tmp_path)
    assert result.verification.doubts == ()
    assert_finds_the_boxes(lambda frame: session_of(result)(images=frame))


@pytest.mark.routes
@pytest.mark.parametrize("opset", [13, 18], ids=["TorchScript", "torch.export"])
def test_a_module_does_too(opset, tmp_path):
    (result,) = rm.export(subnet(), {"model": BLOCK}, to="onnx", output=tmp_path, opset=opset)
    assert_finds_the_boxes(lambda frame: session_of(result)(images=frame))


@pytest.mark.routes
def test_a_program_does_too(tmp_path):
    (result,) = rm.export(subnet(), {"model": BLOCK}, to="pt2", output=tmp_path)
    program = torch.export.load(result.path).module()
    assert_finds_the_boxes(lambda frame: [y.detach() for y in program(torch.tensor(frame))])


@pytest.mark.routes
@pytest.mark.parametrize("route", ["by_torchscript", "by_torch_export"])
def test_core_ml_carries_it(route, tmp_path, monkeypatch):
    from remodeler.backends.coreml.conversion import Conversion

    monkeypatch.setattr(Conversion, "by_torchscript", getattr(Conversion, route))
    block = BLOCK
    if route == "by_torch_export":
        block = {"collapse_dims": ["BATCH"], "detections": DETECTIONS | {"limit": 3}}
    (result,) = rm.export(subnet(), {"model": block}, to="coreml", output=tmp_path)
    assert result.verification.stand_in == "its ML program"
    assert [t.name for t in result.signature.outputs] == ["boxes", "scores", "labels", "count"]


@pytest.mark.routes
def test_core_ml_gives_an_image(tmp_path):
    import coremltools

    keys = {"postprocess": [{"scale": 255}, "round"], "color": "rgb -> bgr", "dtype": "uint8"}
    block = {"outputs": {"y": keys | {"layout": "nchw -> hwc"}}}
    model = rm.Subnet(torch.nn.Sigmoid().eval(), torch.randn(1, 3, 4, 6), axes={}, outputs=["y"])
    (result,) = rm.export(model, {"model": block}, to="coreml", output=tmp_path)
    image = coremltools.utils.load_spec(str(result.path)).description.output[0].type.imageType
    assert (image.height, image.width, image.colorSpace) == (4, 6, image.BGR)


@pytest.mark.routes
@pytest.mark.parametrize(("to", "sizes"), [("ir", {}), ("nnef", {"sizes": [120, 201]})])
def test_the_lowered_formats_carry_all_but_suppression(detector, to, sizes, tmp_path):
    detections = {key: part for key, part in DETECTIONS.items() if key != "iou"}
    block = {
        "inputs": {"images": IMAGE | {"resize": LETTERBOX | sizes}},
        "collapse_dims": ["BATCH"],
    }
    (result,) = rm.export(
        detector, {"model": block | {"detections": detections}}, to=to, output=tmp_path
    )
    assert result.verification.doubts == ()


def test_a_target_names_what_it_cannot_carry(detector):
    raw = rm.OnnxProvider().discover_signatures(detector, rm.Stage.RAW)
    found = {to: rm.check({"model": BLOCK}, raw, target=to) for to in ("ir", "nnef", "coreml")}
    refused = {to: sorted(each.path[-1] for each in own) for to, own in found.items()}
    assert refused == {"ir": ["iou"], "nnef": ["iou", "resize"], "coreml": []}


@pytest.mark.routes
@pytest.mark.parametrize("slip", [{"iou": 0.6}, {"across_classes": True}, {"format": "xywh"}])
def test_a_wrong_decoding_is_found_where_the_model_finds_nothing(
    detector, slip, tmp_path, monkeypatch
):
    def wrong(nodes, size, how, read):
        is_idle = how.min_score == 2  # or the export with no `min_score` finds the slip first
        return onnx_boxes.detected(nodes, size, replace(how, **slip) if is_idle else how, read)

    monkeypatch.setattr(onnx_steps, "detected", wrong)
    block = {"detections": DETECTIONS | {"min_score": 2, "limit": 20}, "collapse_dims": ["BATCH"]}
    with pytest.raises(rm.VerificationError, match="on made-up outputs with"):
        rm.export(detector, {"model": block}, to="onnx", output=tmp_path)


def graph_file(folder, text):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
    onnx.save(model, folder / "source.onnx")
    return folder / "source.onnx"


def test_a_masked_mean_of_float16_gives_zeros_for_an_empty_row(tmp_path):
    text = "g (float16[B,S,4] x, int64[B,S] mask) => (float16[B,S,4] y) { y = Identity(x) }"
    block = {"outputs": {"y": {"postprocess": [{"mean": 1, "mask": "mask"}, "l2_normalize"]}}}
    (result,) = rm.export(
        graph_file(tmp_path, text), {"model": block}, to="onnx", output=tmp_path / "out"
    )
    x, mask = np.full((2, 3, 4), 60000, np.float16), np.array([[1, 1, 0], [0, 0, 0]])
    x[0, 2] = np.nan
    assert session_of(result)(x=x, mask=mask)[0].tolist() == [[0.5] * 4, [0] * 4]


def test_a_mask_keeps_its_axes_where_pins_make_them_alike(tmp_path):
    text = "g (float[S,B,1] x, int64[S,B] mask) => (float[S,B,1] y) { y = Identity(x) }"
    block = {"outputs": {"y": {"postprocess": {"mean": 0, "mask": "mask"}}}}
    block["eval_symbols"] = {"S": 2, "B": 2}
    path = graph_file(tmp_path, text)
    (result,) = rm.export(path, {"model": block}, to="onnx", output=tmp_path / "out")
    x, mask = np.array([[[1], [2]], [[3], [4]]], "f"), np.array([[1, 1], [0, 0]])
    assert session_of(result)(x=x, mask=mask)[0].tolist() == [[1], [2]]


def test_indices_change_colours_with_their_values(tmp_path):
    path = graph_file(tmp_path, "g (float[3,2] x) => (float[3,2] y) { y = Identity(x) }")
    keys = {"postprocess": {"top_k": 1}, "color": "rgb -> bgr"}
    block = {"model": {"outputs": {"y": keys}}}
    (result,) = rm.export(path, block, to="onnx", output=tmp_path / "out")
    values, indices = session_of(result)(x=np.array([[1, 2], [3, 4], [6, 5]], "f"))
    assert (values.tolist(), indices.tolist()) == ([[6], [4], [2]], [[0], [1], [1]])
    path = graph_file(tmp_path, "g (float[2,3] x) => (float[2,3] y) { y = Identity(x) }")
    with pytest.raises(rm.RegistryError, match="channel-axis"):
        rm.export(path, block, to="onnx", output=tmp_path / "out")


@pytest.mark.routes
def test_boxes_in_whole_pixels_are_told_apart(tmp_path):
    text = "g (float[2,7,200] x) => (float[2,7,200] raw) { raw = Identity(x) }"
    how = {key: part for key, part in DETECTIONS.items() if key != "image"} | {"limit": 100}
    outputs = {"boxes": {"dtype": "int32"}, "scores": {"dtype": "float16"}}
    block = {"model": {"detections": how, "outputs": outputs}}
    (result,) = rm.export(graph_file(tmp_path, text), block, to="onnx", output=tmp_path / "out")
    assert result.verification.doubts == ()


@pytest.mark.routes
@pytest.mark.parametrize("to", ["onnx", "pt2"])
def test_l2_normalize_leaves_float16_zeros(to, tmp_path):
    model = rm.Subnet(torch.nn.ReLU().eval(), torch.randn(2, 4).half(), axes={}, outputs=["y"])
    block = {"outputs": {"y": {"postprocess": "l2_normalize"}}}
    (result,) = rm.export(model, {"model": block}, to=to, output=tmp_path)
    zeros = torch.zeros(2, 4).half()
    if to == "onnx":
        (got,) = session_of(result)(input=zeros.numpy())
    else:
        (got,) = torch.export.load(result.path).module()(zeros)
    assert got.tolist() == zeros.tolist()


def test_equal_values_may_be_ranked_in_any_order(tmp_path):
    model = rm.Subnet(torch.nn.ReLU().eval(), torch.randn(2, 40) - 1.5, axes={}, outputs=["y"])
    block = {"outputs": {"y": {"postprocess": {"top_k": 20}}}}
    (result,) = rm.export(model, {"model": block}, to="pt2", output=tmp_path)
    assert result.verification.doubts == ()


def test_labels_come_from_a_file_beside_the_registry_and_their_order_is_the_contracts(tmp_path):
    path = graph_file(tmp_path, "g (float[1,3] x) => (float[1,3] y) { y = Identity(x) }")
    (registry := tmp_path / "shapes.yaml").write_text("model: {outputs: {y: {labels: names.txt}}}")
    contracts = []
    for text in ("cat\r\ndog\r\nsea lion\r\n".encode("utf-16"), b"dog\ncat\nsea lion"):
        (tmp_path / "names.txt").write_bytes(text)
        contracts += [rm.export(path, registry, to="onnx", output=tmp_path / "out")[0].signature]
    assert contracts[0].outputs[0].labels == ("cat", "dog", "sea lion")
    (change,) = changes_between(contracts[:1], contracts[1:])
    assert (change.code, change.breaking) == ("labels-changed", True)
    (tmp_path / "names.txt").write_text("cat\n\ndog\nsea lion")
    with pytest.raises(rm.RegistryError, match=r"line 2 of .* names no class"):
        rm.export(path, registry, to="onnx", output=tmp_path / "out")
