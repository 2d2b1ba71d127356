"""`--arg`, and the flags that a provider declares."""

import json
import sys
from pathlib import Path

import pytest

import remodeler as rm
from remodeler.providers.arguments import arguments_for
from remodeler.providers.options import ArgumentText
from tests.support import cli

FACTORY = """
import onnx

def build(width: int, name="x"):
    text = f"(float[n,{width}] {name}) => (float[n,{width}] y) {{ y = Relu ({name}) }}"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}')
    onnx.save(model, "made.onnx")
    return "made.onnx"
"""
PROVIDER = """
import remodeler as rm

class Wide(rm.OnnxProvider):
    flags = {"twice_as_wide": "Doubles the width."}
    forms = ("wide:N",)

    def __init__(self, twice_as_wide=False):
        self.factor = 2 if twice_as_wide else 1

    def accepts(self, model):
        return isinstance(model, str) and model.startswith("wide:")

    def load(self, model):
        from relu import build
        is_own = self.accepts(model)
        return super().load(build(self.factor * int(model[5:])) if is_own else model)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    Path("relu.py").write_text(FACTORY)


def first_input(*args):
    result = cli("inspect", *args, "--format", "json")
    assert result.exit_code == 0, result.output
    Path("found.json").write_text(json.dumps(json.loads(result.stdout)))
    tensor = rm.load_signatures("found.json")[0].inputs[0]
    return tensor.name, tensor.shape[1]


def test_every_command_hands_the_factory_its_arguments():
    model = ["relu.py:build", "--arg", "width=5", "--arg=name=image"]
    assert first_input(*model) == ("image", 5)
    for command in (
        ["init"],
        ["lock", "--check"],
        ["check", "--model"],
        ["profile", "--for", "triton"],
        ["probe", "--seconds", "0.2"],
        ["export", "--to", "onnx", "-o", "out"],
    ):
        assert cli(*command, *model).exit_code == 0, command
    (result,) = rm.export("relu.py:build", to="onnx", output="other", args={"width": 7})
    assert result.signature.inputs[0].shape[1] == 7


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["relu.py:build"], "needs `width`: give it with --arg width=VALUE"),
        (["relu.py:build", "--arg", "widht=3"], "did you mean `width`"),
        (["relu.py:build", "--arg", "width=wide"], "--arg width cannot be `wide`"),
        (["relu.py:build", "--arg", "width"], "takes NAME=VALUE"),
        (["relu.py:build", "--arg", "width=1", "--arg", "width=2"], "given twice"),
        (["any.onnx", "--arg", "width=1"], "--arg is for a factory"),
        (["relu.py:build", "--arg", "width=1", "--skip-preprocessor"], "is for a NeMo model"),
    ],
)
def test_bad_arguments(args, said):
    result = cli("inspect", *args)
    assert result.exit_code == 2
    assert said in result.stderr


def typed(
    a: str = "", b: Path | None = None, c: tuple[int, int] = (1, 1), d=True, e="", f=1, **more
): ...


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("a", "007", "007"),
        ("b", "1.5", Path("1.5")),
        ("c", "3,4", (3, 4)),
        ("d", "false", False),
        ("d", "no", False),
        ("e", "1e3", "1e3"),
        ("f", "0.5", 0.5),
        ("g", "None", None),
        ("g", "true", True),
        ("g", "a=b c", "a=b c"),
    ],
)
def test_a_text_takes_its_parameters_type(name, text, value):
    found = arguments_for(typed, "typed", {name: ArgumentText(text)})[name]
    assert (found, type(found)) == (value, type(value))
    assert arguments_for(typed, "typed", {name: text}) == {name: text}  # as Python gave it


def test_a_relative_import_gets_the_form_that_works():
    Path("zoo/nets").mkdir(parents=True)
    for package in ("zoo", "zoo/nets"):
        Path(package, "__init__.py").touch()
    Path("zoo/parts.py").write_text(FACTORY)
    Path("zoo/nets/small.py").write_text("from ..parts import build")
    assert "here zoo.nets.small:build\n" in cli("inspect", "zoo/nets/small.py:build").stderr
    assert first_input("zoo.nets.small:build", "--arg", "width=3") == ("x", 3)


def test_another_packages_provider_declares_a_flag():
    Path("wide_provider.py").write_text(PROVIDER)
    Path("wide-1.dist-info").mkdir()
    Path("wide-1.dist-info/METADATA").write_text("Name: wide\nVersion: 1\n")
    Path("wide-1.dist-info/entry_points.txt").write_text(
        "[remodeler.providers]\nwide = wide_provider:Wide\n"
    )
    assert first_input("wide:3") == ("x", 3)
    assert first_input("wide:3", "--twice-as-wide") == ("x", 6)
    assert all(text in cli("lock", "-h").stdout for text in ("Doubles the width.", "wide:N"))
    (result,) = rm.export("wide:4", to="onnx", output="out", twice_as_wide=True)
    assert result.signature.inputs[0].shape[1] == 8


def test_a_target_is_no_flag():
    with pytest.raises(rm.RemodelerError, match="takes flags only"):
        rm.NemoProvider(object())
