"""The registry's keys in each runtime, and what is said of a file that is wrong."""

import re

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from torch import nn
from torch.nn import functional

import remodeler as rm
from corpus import phone_apps as apps
from remodeler.backends.audit import audit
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
    assert not re.search("FLOOR_MOD|arange", result.notes[0])  # its weights are constants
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


@each_target
def test_int64_is_divided_in_all_its_bits(to, tmp_path):
    """The example is small, as token ids or seconds are, and the contract allows any."""
    module = Lambda(
        lambda a, b: (a // b, a % b, a.div(b, rounding_mode="trunc"), a // 1000, a.fmod(7), a / b)
    )
    example = torch.arange(300) - 99, torch.arange(300) + 1
    model = rm.Subnet(module, example, axes={}, outputs=(names := list("uvwxyz")))
    (result,) = rm.export(model, to=to, output=tmp_path, verify=False)
    random = np.random.default_rng(0)
    a, b = (random.integers(-(2**62), 2**62, 300) >> random.integers(0, 62, 300) for _ in "ab")
    b[b == 0] = 3
    a[:99] = a[:99] // b[:99] * b[:99] + np.arange(99) % 3 - 1  # at a multiple, and beside it
    *whole, ratio = apps.call(apps.load(result.path), result.path, names, a=a, b=b)
    *due, _ = module(torch.tensor(a), torch.tensor(b))
    np.testing.assert_array_equal(whole, due)
    np.testing.assert_allclose(ratio, a / b, rtol=1e-5)


def test_litert_gives_zeros_for_a_query_that_sees_no_key(tmp_path):
    """At a dynamic length, so with the ops that litert-torch lacks there."""

    def attend(x, mask):
        y = functional.scaled_dot_product_attention(x, x, x, (mask != 0)[:, None, None])
        return functional.hardswish(functional.leaky_relu(y[:, -1])) + y.sum(2)[:, :1]

    axes = {"x": {2: "T"}, "mask": {1: "T"}}
    example = randn(1, 2, 5, 4), torch.ones(1, 5, dtype=torch.int64)
    model = rm.Subnet(Lambda(attend), example, axes=axes, outputs=["y"])
    (result,) = rm.export(model, to="litert", output=tmp_path)
    assert result.verification.status == "verified"
    (y,) = apps.load(result.path)(x=randn(1, 2, 7, 4).numpy(), mask=np.zeros((1, 7), np.int64))
    assert (y.shape, y.any()) == ((1, 7, 4), False)


@each_target
def test_ops_are_right_at_values_that_no_sample_has(to, tmp_path):
    module = Lambda(lambda x: (x.abs().rsqrt(), functional.instance_norm(x), x.abs().log1p()))
    model = rm.Subnet(module, (randn(1, 2, 9),), axes={}, outputs=(names := list("uvw")))
    (result,) = rm.export(model, to=to, output=tmp_path)
    assert result.verification.status == "verified"
    x = torch.stack([torch.arange(9) * 1e-9, 1000 + torch.arange(9) / 7])[None]
    results = apps.call(apps.load(result.path), result.path, names, x=x.numpy())
    for got, due, floor in zip(results, module(x), (0, 1e-3, 0), strict=True):
        np.testing.assert_allclose(got, due, rtol=1e-3, atol=floor)


def test_an_op_that_is_wrong_only_at_hard_values_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_TABLE", [])
    monkeypatch.setattr(audit, "covered_forms", lambda target, route: ())
    monkeypatch.setattr(audit, "_found_right", set())
    model = rm.Subnet(Lambda(lambda x: (x * x + 1).rsqrt()), (randn(9),), axes={})
    with pytest.raises(rm.VerificationError, match="wrong-op"):
        rm.export(model, to="litert", output=tmp_path)
