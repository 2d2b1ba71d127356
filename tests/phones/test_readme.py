"""The README's main example, on a small ResNet in place of the hub's."""

import re

import numpy as np
import onnxruntime
import pytest
import torch

import remodeler as rm
from corpus import phone_apps as apps
from tests.test_docs import readme_jobs

pytestmark = pytest.mark.phones


def test_one_registry_gives_the_label_of_the_source_on_every_target(tmp_path):
    from transformers import ResNetConfig, ResNetForImageClassification

    torch.manual_seed(0)
    config = ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1], num_labels=40)
    model = ResNetForImageClassification(config).eval()
    torch.nn.init.normal_(model.classifier[1].weight)
    model.save_pretrained(tmp_path / "resnet")
    (tmp_path / "shapes.yaml").write_text(re.sub(r"hf:\S+", "resnet", readme_jobs()["camera"]))
    verdicts = {row.target: row.error or row.records[0].status for row in rm.build(tmp_path)}
    phones = {"android": "verified", "ios": "verified"}
    assert verdicts == {"server": "verified", "browser": "measured", **phones}

    labels = set()
    for bgr in ([255, 0, 0], [0, 255, 0], [0, 0, 255], [9, 9, 9]):
        rgb = (np.array(bgr[::-1]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        pixels = torch.tensor(rgb).float()[None, :, None, None].expand(1, 3, 224, 224)
        labels.add(due := model(pixels).logits.argmax().item())
        for path in tmp_path.glob("build/*/*.onnx"):
            frame = np.full((37, 901, 3), bgr, np.uint8)
            assert onnxruntime.InferenceSession(path).run(None, {"frame": frame}) == [due]
        for name in ("android/model.vga.tflite", "ios/model.vga.pte"):
            path, frame = tmp_path / "build" / name, np.full((480, 640, 3), bgr, np.uint8)
            assert apps.call(apps.load(path, "vga"), path, ["label"], frame=frame) == [due]
    assert len(labels) > 1
