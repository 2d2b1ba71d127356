"""`$build` in `check`, in the JSON Schema and in the editor. `|` marks a place."""

from pathlib import Path

import jsonschema
import pytest
import yaml

import remodeler as rm
from remodeler.cli.target_flags import target_flags
from remodeler.lsp.analysis import Analysis
from remodeler.lsp.completion import completions
from remodeler.lsp.hover import hover
from remodeler.lsp.positions import Positions
from tests.support import signature

MODEL = [signature("x: [B, T]", "y: [B, T]"), signature("x: [2]", name="head")]
SCHEMAS = [jsonschema.Draft7Validator(rm.json_schema(each)) for each in (None, MODEL)]


def target(text):
    return f"$build: {{model: absent.py:build, targets: {{a: {text}}}}}"


@pytest.mark.parametrize(
    "text",
    [
        "$build: {model: 'hf:a/b', revision: 1.0, flags: [trust, of_a_plugin], args: {n: [1]}}",
        target("{to: onnx, opset: '17', fold: no, tolerance: 1e-2, output: 2024, strict: }"),
        target("{to: coreml, subnets: [head], deployment_target: iOS18, precision: float16}"),
        target("{to: coreml, subnets: [net.v]}")
        + "\nnet: {variants: {v: {eval_symbols: {B: 1, T: 1}}, w: }}",
        target("{to: ir, skip_passes: [layout]}"),
    ],
)
def test_a_sound_block_passes_and_is_saved_whole(text, tmp_path):
    assert rm.check(text, MODEL) == []
    Path(path := tmp_path / "r.yaml").write_text(text)
    registry = rm.load_axis_symbol_registry(path)
    rm.save_config(path, registry)
    assert (
        rm.load_axis_symbol_registry(path)
        == registry
        == rm.Registry.model_validate(registry.to_dict())
    )
    for schema in SCHEMAS:
        schema.validate(yaml.safe_load(text))
        schema.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("text", "words", "schema_knows"),
    [
        ("$build: |[a]", "expected a mapping", True),
        ("|$build: {targets: }", "`model` is missing", True),
        ("$build: {|modle: a.onnx}", "did you mean `model`", True),
        ("$build: {model: a.onnx, |to: onnx}", "under one target", True),
        ("$build: {model: a.onnx, revision: |main}", "only a hub model", False),
        ("$build: {model: 'hf:a@v1', revision: |main}", "has a revision already", False),
        ("$build: {model: a.nemo, flags: [|skip_preprocesor]}", "`skip_preprocessor`", False),
        ("$build: {model: a.onnx, targets: |[onnx]}", "expected a mapping", True),
        ("$build: {model: a.onnx, targets: {|../a: {to: onnx}}}", "a target's name", True),
        (target("{to: |onxx, opset: 17}"), "did you mean `onnx`", True),
        (target("{to: |tensorrt}"), "`remodeler profile`", True),
        (target("{to: onnx, opset: |99}"), "less than or equal to 23", True),
        (target("{to: onnx, static: |maybe}"), "boolean", False),
        (target("{to: onnx, subnets: |net}"), "expected a list", True),
        (target("{to: onnx, subnets: [head, |nett]}"), "did you mean `net`", False),
        (target("{to: onnx, tolerance: |2, budget: 9}"), "between 0 and 1", False),
        (target("{to: onnx, |pulse: T=8}"), "written to `nnef`", True),
        (target("{to: onnx, |dynamic_batch: true}"), "under `source`", True),
        (target("{to: nnef, pulse: |S=8}"), "no input has an axis `S`", False),
        (target("{to: coreml, precision: |int2, deployment_target: iOS18}"), "precision", True),
        (target("{to: onnx}, b: {to: ir, output: |./build/a/}"), "`a` is written to this", False),
    ],
)
def test_an_error_points_at_its_value(text, words, schema_knows):
    clean = text.replace("|", "")
    (found,) = rm.check(clean, MODEL)
    assert words in str(found) and found.column == text.index("|") + 1, found
    if schema_knows:
        assert not any(each.is_valid(yaml.safe_load(clean)) for each in SCHEMAS)


def test_each_targets_rules_apply_once():
    text = "net: {collapse_dims: [B]}\n"
    due = [(each.code, each.line) for each in rm.check(text, MODEL, target="coreml")]
    found = rm.check(text + target("{to: coreml}, b: {to: coreml}, c: {to: onnx}"), MODEL)
    assert due and [(each.code, each.line) for each in found] == due
    assert "the target `a`" in found[0].help


def test_every_flag_of_a_target_is_a_key():
    branches = rm.json_schema()["definitions"]["BuildTarget"]["allOf"]
    keys = {name for each in branches for name in each["then"]["properties"]}
    assert keys == {flag.name for flag in target_flags()}


def opened(text):
    clean = text.replace("|", "")
    return Analysis(clean, Path("absent/r.yaml")), Positions(clean, "utf-16"), text.index("|")


@pytest.mark.parametrize(
    ("text", "due", "undue"),
    [
        ("    a:\n      to: onnx\n      |", {"opset", "static", "output"}, {"pulse", "to"}),
        ("    a: {to: nnef, |", {"pulse", "subnets"}, {"opset"}),
        ("    a: {to: |", {"onnx", "coreml"}, {"tensorrt"}),
        ("    a:\n      to: coreml\n      coreml_format: |", {"mlprogram"}, {"onnx"}),
    ],
)
def test_a_targets_own_options_are_offered(text, due, undue):
    offered = {each.label for each in completions(*opened(f"$build:\n  targets:\n{text}"))}
    assert due <= offered and undue.isdisjoint(offered)


def test_an_option_is_explained():
    assert "opset to write" in hover(*opened(target("{to: onnx, op|set: 17}"))).contents.value
