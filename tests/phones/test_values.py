"""The registry's keys in each runtime, and what is said of a file that is wrong."""

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from torch import nn
from torch.nn import functional

import remodeler as rm
from corpus import phone_apps as apps
from remodeler.backends.respelling import table
from tests.modules import Lambda, randn
from tests.phones import each_target

pytestmark = pytest.mark.phones


@each_target
def test_a_resized_frame_and_its_best_labels(to, tmp_path):
    config = """
    model:
      inputs:
        x:
          layout: nchw -> nhwc
          dtype: uint8
          resize: {fit: stretch, filter: bilinear, antialias: true, sizes: [23, 31]}
          normalize: {divide_by: 255}
      outputs:
        scores: {postprocess: [softmax, {top_k: 2}], labels: [red, green, blue]}
    """
    module = Lambda(lambda x: (x.permute(0, 2, 3, 1), x.mean((2, 3))))
    model = rm.Subnet(module, (randn(1, 3, 8, 10),), axes={}, outputs=["seen", "scores"])
    (result,) = rm.export(model, yaml.safe_load(config), to=to, output=tmp_path)
    assert result.verification.status == "verified"
    frame = (np.random.default_rng(0).random((23, 31, 3)) * [90, 30, 250]).astype(np.uint8)
    names = [tensor.name for tensor in result.signature.outputs]
    seen, *best = apps.call(apps.load(result.path), result.path, names, x=frame[None])
    due = np.asarray(Image.fromarray(frame).resize((10, 8), Image.BILINEAR))
    assert np.abs(seen[0] * 255 - due).max() < 1.5
    assert [each.tolist() for each in best if each.dtype == np.int64] == [[[2, 0]]]
    assert '"green"' in apps.texts(result.path)["remodeler.contract"]


@each_target
def test_overlapping_boxes_are_suppressed(to, tmp_path):
    config = """
    model:
      detections:
        boxes: {output: y, axis: 2, take: "0:4", format: xyxy}
        scores: {output: y, axis: 2, take: "4:"}
        min_score: 0.25
        iou: 0.5
        limit: 3
    """
    model = rm.Subnet(Lambda(lambda x: x * 1), (torch.rand(1, 4, 6),), axes={}, outputs=["y"])
    (result,) = rm.export(model, yaml.safe_load(config), to=to, output=tmp_path)
    assert result.verification.status == "verified"
    rows = [
        [0, 0, 9, 9, 0.5, 0],
        [1, 0, 9, 9, 0.75, 0],
        [1, 0, 9, 9, 0, 0.5],
        [20, 20, 30, 30, 0.1, 0],
    ]
    boxes, scores, labels, count = apps.call(
        apps.load(result.path),
        result.path,
        ["boxes", "scores", "labels", "count"],
        x=np.array([rows], np.float32),
    )
    assert boxes.tolist() == [[[1, 0, 9, 9], [1, 0, 9, 9], [0, 0, 0, 0]]]
    assert (scores.tolist(), labels.tolist(), count) == ([[0.75, 0.5, 0]], [[0, 1, 0]], 2)


@each_target
def test_the_first_layer_that_differs_is_named(to, tmp_path, monkeypatch):
    faulty = {functional.gelu: lambda x, **_: x * x.sigmoid()}
    monkeypatch.setattr(table, "_TABLE", [(faulty, ~table.Converter(0))])
    layers = {"first": nn.Conv2d(3, 6, 3), "act": nn.GELU(), "last": nn.Conv2d(6, 4, 3)}
    module = Lambda(lambda m, x: m.last(m.act(m.first(x).tanh() * 3)), **layers)
    with pytest.raises(rm.VerificationError) as raised:
        rm.export(rm.Subnet(module, (randn(1, 3, 9, 10),), axes={}), to=to, output=tmp_path)
    assert "`act`" in raised.value.divergence.message
