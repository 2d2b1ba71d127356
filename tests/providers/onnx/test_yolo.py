"""The starter of a file that has a YOLO's output and metadata."""

import re

import onnx.parser
import pytest
import yaml

import remodeler as rm
from tests.support import cli

NAMES = [f"class: {i}" for i in range(20)]


def init(folder, shape, metadata, *flags):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[1,3,20,40] images) => (float[1,{shape}] output0)
        <int64[3] shape = {{1,{shape}}}> {{ output0 = Reshape(images, shape) }}""")
    onnx.helper.set_model_props(model, {"names": str(dict(enumerate(NAMES))), **metadata})
    onnx.save(model, folder / "yolo.onnx")
    return cli("init", folder / "yolo.onnx", "-o", folder / "shapes.yaml", *flags)


@pytest.mark.parametrize(
    ("shape", "metadata", "scores"),
    [
        ("24,100", {"task": "detect"}, {"axis": 1, "take": "4:"}),
        ("96,25", {}, {"take": "5:", "objectness": 4}),
    ],
    ids=["YOLOv8", "YOLOv5"],
)
def test_the_comments_say_what_the_recipe_writes(tmp_path, shape, metadata, scores):
    path = tmp_path / "shapes.yaml"
    assert init(tmp_path, shape, metadata).exit_code == 0
    _, block = path.read_text().split("\nmodel:")
    assert "detections" not in yaml.safe_load(block)
    offered = yaml.safe_load(re.sub(r"^( +)# ", r"\1", block, flags=re.MULTILINE))
    assert init(tmp_path, shape, metadata, "--recipe").exit_code == 0
    assert yaml.safe_load(path.read_text())["model"] == offered
    assert offered["detections"]["scores"] == {"output": "output0", **scores}
    assert (tmp_path / offered["outputs"]["labels"]["labels"]).read_text().splitlines() == NAMES
    assert rm.check(path) == []


@pytest.mark.parametrize("metadata", [{"task": "pose"}, {"end2end": "True"}, {"names": "{"}])
def test_another_kind_of_model_has_no_recipe(tmp_path, metadata):
    result = init(tmp_path, "24,100", metadata, "--recipe")
    assert (result.exit_code != 0, "no recipe is known" in result.output) == (True, True)
    assert not (tmp_path / "shapes.yaml").exists()


def test_a_users_own_file_of_labels_is_left_alone(tmp_path):
    (tmp_path / "shapes.labels.txt").write_text("mine")
    assert init(tmp_path, "24,100", {}, "--recipe").exit_code == 0
    assert (tmp_path / "shapes.labels.txt").read_text() == "mine"
    written = yaml.safe_load((tmp_path / "shapes.yaml").read_text())
    assert written["model"]["outputs"]["labels"]["labels"] == NAMES
