"""docs/images.md, followed as it stands."""

import numpy as np
import onnxruntime
import pytest
import torch
import yaml

import remodeler as rm
from tests.support import ROOT, cli
from tests.walkthrough import run_commands

pytestmark = pytest.mark.models

NAME = "microsoft/resnet-50"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    run_commands("docs/images.md", folder)
    return folder


def pictures():
    """Stripes, rings and blots in several colours, of the size that the model takes."""
    y, x = np.mgrid[:224, :224]
    random = np.random.default_rng(0)
    shapes = [x // 14 % 2, (x // 28 + y // 28) % 2, np.hypot(x - 112, y - 112) // 12 % 2]
    shapes += [np.hypot(x - 112, y - 112) < 70, np.sin(x / 9 + np.sin(y / 15) * 3) > 0]
    for shape in shapes * 2:
        yield random.integers(0, 256, (2, 3), np.uint8)[shape.astype(int)]


def test_the_label_is_that_of_transformers(folder):
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    processor = AutoImageProcessor.from_pretrained(NAME)
    model = AutoModelForImageClassification.from_pretrained(NAME)

    def labels(images):
        with torch.no_grad():
            inputs = processor(images, do_resize=False, return_tensors="pt")
            return model(**inputs).logits.argmax(-1).tolist()

    due, frames = labels(list(pictures())), [rgb[..., ::-1].copy() for rgb in pictures()]
    assert len(set(due)) > 3
    assert labels(frames) != due  # so the order of the colours is tested too
    for path in (folder / "onnx/model.onnx", folder / "edited/model.onnx"):
        session = onnxruntime.InferenceSession(path)
        assert [session.run(["label"], {"frame": frame})[0].item() for frame in frames] == due


def test_core_ml_takes_an_image(folder):
    import coremltools

    description = coremltools.utils.load_spec(str(folder / "coreml/model.mlpackage")).description
    image = description.input[0].type.imageType
    assert (image.height, image.width, image.colorSpace) == (224, 224, image.BGR)
    assert [output.name for output in description.output] == ["label"]


def test_the_starter_suggests_the_line_that_the_page_uses(tmp_path):
    assert cli("init", f"hf:{NAME}", "-o", tmp_path / "shapes.yaml").exit_code == 0
    text = (tmp_path / "shapes.yaml").read_text()
    (line,) = (each.strip("# ") for each in text.splitlines() if "# normalize:" in each)
    assert line in (ROOT / "docs/images.md").read_text()
    assert "normalize" not in yaml.safe_load(text)["model"]["inputs"]["pixel_values"]
    (tmp_path / "shapes.yaml").write_text(text.replace("# normalize:", "normalize:"))
    assert rm.check(tmp_path / "shapes.yaml") == []
