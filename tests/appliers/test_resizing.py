"""`resize`, held to Pillow and to OpenCV on photographs, within the bounds of the manual."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
import torch

import remodeler as rm
from corpus.pictures import photographs, resized
from remodeler.appliers.binding import bind
from remodeler.appliers.examples import Examples
from remodeler.appliers.onnx.graph import remodel_graph
from remodeler.appliers.pytorch.call import Call
from remodeler.appliers.pytorch.module import wrap

pytestmark = pytest.mark.routes

SIZE = 61, 96
FRAMES = [(427, 640), (333, 211), (61, 96), (17, 23), (7, 640), (427, 5), (1, 1), (719, 1283)]
PHOTOGRAPHS = list(photographs(FRAMES))
WIDE = [rows < columns for rows, columns in FRAMES]
GRAPH = '<ir_version: 8, opset_import: ["": 11]> g (float[1,3,61,96] x) => (float[1,3,61,96] y)'
FITS = [{"fit": "stretch"}, {"fit": "crop", "shortest": 101}, {"fit": "pad", "fill": 114}]


def appliers(resize):
    """The graph and the module, each as a function from a frame to what the model gets."""
    block = {"inputs": {"x": {"layout": "nchw -> hwc", "dtype": "uint8", "resize": resize}}}
    block["outputs"] = {"y": {"layout": "nchw -> hwc"}}
    plan = rm.plan_from_registry(rm.Registry.model_validate({"model": block}))
    tensors = ({"name": name, "dtype": "float32", "shape": (1, 3, *SIZE)} for name in "xy")
    raw = rm.SubnetSignature(name="model", inputs=[next(tensors)], outputs=[next(tensors)])
    model = onnx.parser.parse_model(GRAPH + " { y = Identity(x) }")
    graph = remodel_graph(model, bound := bind(plan, [raw])["model"], inner_shapes=False)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    example = torch.zeros(1, 3, *SIZE)
    module = wrap(Copy(), Call(Copy(), example), Examples(raw, [example.numpy()]), bound)
    yield lambda frame: session.run(None, {"x": frame})[0]
    yield lambda frame: module(torch.from_numpy(frame))[0].numpy()


class Copy(torch.nn.Module):
    def forward(self, x):
        return x.clone()


@pytest.mark.parametrize("antialias", [True, False], ids=["Pillow", "OpenCV"])
@pytest.mark.parametrize("filter", ["bilinear", "bicubic"])
@pytest.mark.parametrize("fit", FITS, ids=lambda fit: fit["fit"])
def test_each_pixel_is_near_the_librarys(fit, filter, antialias):
    resize = fit | {"filter": filter, "antialias": antialias}
    dues = [resized(photograph, SIZE, resize) for photograph in PHOTOGRAPHS]
    for run in appliers(resize):
        errors = np.abs([run(each) - due for each, due in zip(PHOTOGRAPHS, dues, strict=True)])
        # Pillow clips between its passes, and takes them the other way round for a tall frame.
        assert errors.max() < (8 if filter == "bicubic" and antialias else 1.2)
        assert errors[WIDE].max() < 1.2
        assert errors.mean() < 0.3


@pytest.mark.parametrize("antialias", [True, False], ids=["Pillow", "OpenCV"])
def test_nearest_takes_the_librarys_pixel_but_on_an_edge_between_two(antialias):
    resize = {"fit": "stretch", "filter": "nearest", "antialias": antialias}
    for run in appliers(resize):
        for photograph in PHOTOGRAPHS:
            rows, columns = (
                (2 * np.arange(new) + antialias) * old % (2 * new) != 0
                for old, new in zip(photograph.shape, SIZE, strict=False)
            )
            is_same = run(photograph) == resized(photograph, SIZE, resize)
            assert is_same[rows][:, columns].all()
