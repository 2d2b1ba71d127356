"""docs/images.md, followed as it stands."""

import json

import onnxruntime
import pytest
import yaml
from PIL import Image

import remodeler as rm
from corpus.pictures import photographs
from tests.support import ROOT, cli
from tests.walkthrough import run_commands

pytestmark = pytest.mark.models

NAME = "microsoft/resnet-50"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    run_commands("docs/images.md", folder)
    return folder


def test_the_top_five_are_those_of_the_pipeline(folder):
    import transformers

    pipeline = transformers.pipeline("image-classification", NAME)
    paths = folder / "onnx/model.onnx", folder / "edited/model.onnx"
    sessions = list(map(onnxruntime.InferenceSession, paths))
    (subnet,) = json.loads((folder / "onnx/contract.json").read_text())["subnets"]
    labels = subnet["outputs"][1]["labels"]
    for rgb in photographs([(427, 640), (427, 640), (720, 1280), (333, 211), (150, 401)]):
        due = {each["label"]: each["score"] for each in pipeline(Image.fromarray(rgb))}
        for session in sessions:
            scores, indices = session.run(None, {"frame": rgb[..., ::-1].copy()})
            got = {labels[i]: score for i, score in zip(indices, scores, strict=True)}
            assert got == pytest.approx(due, abs=0.03)  # Pillow rounds each pixel to a byte
            assert next(iter(got)) == next(iter(due))


def test_core_ml_takes_an_image(folder):
    import coremltools

    description = coremltools.utils.load_spec(str(folder / "coreml/model.mlpackage")).description
    image = description.input[0].type.imageType
    assert (image.imageSizeRange.heightRange.upperBound, image.colorSpace) == (4096, image.BGR)
    assert [output.name for output in description.output] == ["top", "top_indices"]


def test_the_starter_suggests_the_line_that_the_page_uses(tmp_path):
    assert cli("init", f"hf:{NAME}", "-o", tmp_path / "shapes.yaml").exit_code == 0
    text = (tmp_path / "shapes.yaml").read_text()
    for key in ("# normalize:", "# resize:"):
        (line,) = (each.strip("# ") for each in text.splitlines() if key in each)
        assert line in (ROOT / "docs/images.md").read_text()
    assert "normalize" not in yaml.safe_load(text)["model"]["inputs"]["pixel_values"]
    (tmp_path / "shapes.yaml").write_text(text.replace("# normalize:", "normalize:"))
    assert rm.check(tmp_path / "shapes.yaml") == []
