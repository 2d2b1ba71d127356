"""An image input: its declared type, and the program's numbers for the planes that it gets."""

import coremltools as ct
import numpy as np
import pytest
import torch
import yaml
from torch import nn

import remodeler as rm
from remodeler.backends.coreml.images import to_picture
from remodeler.backends.coreml.mil.program import Program
from tests.backends.test_transforms import CASES
from tests.modules import Lambda, randn
from tests.providers.onnx.graphs import run
from tests.support import signature

MEAN, STD = [0.1, 0.4, 0.7], [0.2, 0.3, 0.5]
SCALING = f"dtype: uint8, normalize: {{divide_by: 255, mean: {MEAN}, std: {STD}}}"


def export(channels, keys, sizes, folder, **options):
    module = Lambda(lambda m, x: m.conv(x), conv=nn.Conv2d(channels, 2, (2, 3)))
    subnet = rm.Subnet(module, randn(2, channels, 6, 8), {"x": {0: "BATCH", 2: "H", 3: "W"}}, ["y"])
    rules = yaml.safe_load(f"model: {{collapse_dims: [BATCH], inputs: {{x: {{{keys}}}}}, {sizes}}}")
    (result,) = rm.export(subnet, rules, to="coreml", output=folder, **options)
    return module, result, ct.utils.load_spec(str(result.path)).description.input[0].type.imageType


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("keys", "space", "moves"),
    [
        ("layout: nchw -> hwc, color: rgb", "RGB", set()),
        ("layout: nchw -> whc, color: rgb -> bgr", "BGR", {"reverse"}),
        ("color: bgr", "BGR", set()),
    ],
)
def test_colours_with_a_deviation_for_each_channel(keys, space, moves, tmp_path):
    sizes = "enumerated_sizes: [{H: 6, W: 8}, {H: 4, W: 3}]"
    module, result, image = export(3, f"{keys}, {SCALING}", sizes, tmp_path)
    assert image.ColorSpace.Name(image.colorSpace) == space
    assert [(each.height, each.width) for each in image.enumeratedSizes.sizes] == [(6, 8), (4, 3)]
    assert (result.signature.inputs[0].dtype, result.notes) == ("uint8", ())
    program = Program.saved(result.path)
    main = ct.utils.load_spec(str(result.path)).mlProgram.functions["main"]
    ops = {op.type for op in main.block_specializations[main.opset].operations}
    assert ops - {"const", "identity", "slice_by_index"} <= {
        "mul",
        "add",
        "batch_norm",
        "conv",
        *moves,
    }
    planes = pixels(1, 3, 4, 3)
    ordered = planes[:, ::-1] if "-> bgr" in keys else planes
    scaled = (ordered / 255 - np.reshape(MEAN, (3, 1, 1))) / np.reshape(STD, (3, 1, 1))
    expected = module(torch.tensor(scaled).float())[0].detach()
    np.testing.assert_allclose(program.predict({"x": planes})["y"], expected, atol=1e-4)


@pytest.mark.parametrize("format", ["mlprogram", "neuralnetwork"])
def test_a_gray_image_with_no_channel_axis_and_a_range(format, tmp_path):
    keys = "layout: nchw -> hw, color: gray, dtype: uint8, normalize: {divide_by: 255}"
    sizes = "eval_symbols: {H: 5}, symbols: {W: {min: 3, max: 40}}"
    module, result, image = export(1, keys, sizes, tmp_path, coreml_format=format)
    assert image.colorSpace == image.GRAYSCALE
    assert (image.height, image.imageSizeRange.widthRange.upperBound) == (5, 40)
    if format == "mlprogram":
        planes = pixels(1, 1, 5, 11)
        expected = module(torch.tensor(planes) / 255)[0].detach()
        got = Program.saved(result.path).predict({"x": planes})["y"]
        np.testing.assert_allclose(got, expected, atol=1e-4)


def test_a_picture_for_apples_runtime_is_always_red_first():
    planes = np.float32([1, 2, 3]).reshape(1, 3, 1, 1)
    assert to_picture(planes, "rgb").getpixel((0, 0)) == (1, 2, 3)
    assert to_picture(planes, "bgr").getpixel((0, 0)) == (3, 2, 1)


def test_a_batch_of_images_is_refused_by_check():
    text = "net: {inputs: {x: {color: rgb, dtype: uint8, normalize: {divide_by: 255}}}, %s}"
    model = [signature("x: [BATCH, 3, 8, 8]")]
    (found,) = rm.check(text % "symbols: {BATCH: {max: 2}}", model, target="coreml")
    assert found.code == "unsupported-shape"
    assert rm.check(text % "eval_symbols: {BATCH: 1}", model, target="coreml") == []


@pytest.mark.tools
@pytest.mark.parametrize("name", CASES)
def test_every_key_gives_the_numbers_that_it_does_in_onnx(name, tmp_path):
    build, text = CASES[name]
    ours, peer = (
        rm.export(build(), yaml.safe_load(text), to=target, output=tmp_path / target)[0]
        for target in ("coreml", "onnx")
    )
    if name == "camera":
        gain, frame = randn(5, 1).numpy(), pixels(7, 5, 3)
        given = {"gain": gain, "image": frame.transpose(2, 0, 1)[None]}
        expected = run(peer.path, gain, frame.astype(np.uint8))
    else:
        given = {"x": randn(3, 4, 6).numpy(), "past": randn(3, 2, 6).numpy()}
        expected = run(peer.path, *given.values())
    for got, due in zip(Program.saved(ours.path).predict(given).values(), expected, strict=True):
        np.testing.assert_allclose(got, due, atol=1e-4)
