from pathlib import Path

import pytest

import remodeler as rm
from tests.providers.onnx.graphs import saved
from tests.support import cli, signature

MODEL = [signature("x: [B, 3]", "y: [B, 3]")]
WARNED = "net:\n  outputs_keep: []"
IGNORE = "# remodeler: ignore[empty-outputs-keep]"


@pytest.mark.parametrize(
    ("text", "due"),
    [
        (WARNED, ["empty-outputs-keep"]),
        (f"{WARNED}  {IGNORE} since all are wanted", []),
        (f"net:\r\n  {IGNORE}\r\n  # why\r\n\r\n  outputs_keep: []", []),
        (f"{IGNORE}\n{WARNED}", ["unused-ignore", "empty-outputs-keep"]),
        (f"{WARNED}\n{IGNORE}", ["empty-outputs-keep", "unused-ignore"]),
        (f"{WARNED}  #remodeler:ignore[empty-outputs-keep, no-effect]", ["unused-ignore"]),
        (f"{WARNED}  # remodeler: ignore", ["empty-outputs-keep", "unused-ignore"]),
        (f"{WARNED}  # remodeler: ignore[empty-output]", ["empty-outputs-keep", "unused-ignore"]),
        ("nett:  # remodeler: ignore[unknown-subnet]", ["unknown-subnet", "unused-ignore"]),
        (f"net: {{outputs_keep: [], extensions: ['a {IGNORE}']}}", ["empty-outputs-keep"]),
        # These runs cannot tell whether the comment is needed.
        ("net:  # remodeler: ignore[unenforced-sizes, untried-size]", []),
        (f"nett:  {IGNORE}", ["unknown-subnet"]),
    ],
)
def test_a_comment_accepts_one_warning_where_it_stands(text, due):
    assert [found.code for found in rm.check(text, MODEL)] == due


def test_a_targets_comment_is_judged_with_that_target():
    text = "net:  # remodeler: ignore[unenforced-sizes]"
    assert [found.code for found in rm.check(text, MODEL, target="nnef")] == ["unused-ignore"]


def test_a_strict_export_honours_the_comment(tmp_path):
    model = saved(tmp_path, "(float[N] x) => (float[N] y) {y = Relu(x)}")
    registry = tmp_path / "shapes.yaml"
    registry.write_text("model: {outputs_keep: []}")
    with pytest.raises(rm.VerificationError, match="empty-outputs-keep"):
        rm.export(model, registry, to="onnx", output=tmp_path / "out", strict=True)
    registry.write_text(f"model: {{outputs_keep: []}}  {IGNORE}")
    rm.export(model, registry, to="onnx", output=tmp_path / "out", strict=True)


def test_strict_fails_on_what_only_the_model_warns_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path, "(float[N, M] x) => (float[N, M] y) {y = Relu(x)}")
    Path("shapes.yaml").write_text("model: {symbols: {N: {max: 2000000000}}}")
    plain = cli("check", "--model", "source.onnx")
    assert (plain.exit_code, "1 warning" in plain.stdout) == (0, True), plain.output
    assert cli("check", "--model", "source.onnx", "--strict").exit_code == 1
