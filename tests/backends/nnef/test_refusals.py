"""What cannot be written is refused with its op and its node, and nothing is left behind."""

import onnx
import pytest

from tests.ir.running import parsed
from tests.support import cli

BRANCH = """g (float[T] x, bool flag) => (float[T] y) {
    [choice] y = If (flag) <
        then_branch = a () => (float[T] p) { p = Relu (x) },
        else_branch = b () => (float[T] q) { q = Neg (x) }
    >
}"""
LOOP = """g (float[T] x, int64 n) => (float[T] y) {
    [repeat] y = Loop (n, "", x) <
        body = b (int64 i, bool c, float[T] v) => (bool d, float[T] u) {
            d = Identity (c) u = Neg (v)
        }
    >
}"""
FILTER = "g (float[1, 1, T] x, float[1, 1, K] w) => (float[1, 1, L] y) { [slide] y = Conv (x, w) }"
UNKNOWN = "g (float[3, 3] x) => (float y) { [first] a = Det (x) [second] y = acme.Warp (a) }"
NARROW = "g (float[T] x) => (bfloat16[T] y) { [shrink] y = Cast <to = 16> (x) }"


def export(text, folder, *flags):
    model = parsed(text)
    model.opset_import.append(onnx.helper.make_opsetid("acme", 1))
    onnx.save(model, folder / "model.onnx")
    return cli("export", folder / "model.onnx", "--to", "nnef", "-o", folder / "out", *flags)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BRANCH, ["if: NNEF has no branch", "at `choice`"]),
        (LOOP, ["loop: NNEF has no loop", "at `repeat`"]),
        (FILTER, ["conv: its weights have a dynamic shape", "at `slide`"]),
        (UNKNOWN, ["Warp: there is no rule", "at `second`", "`remodeler.nnef_op`"]),
    ],
    ids=["branch", "loop", "filter", "unknown"],
)
def test_the_op_and_the_node_are_named(text, words, tmp_path):
    result = export(text, tmp_path, "--no-verify")
    assert result.exit_code == 2
    assert all(word in " ".join(result.stderr.split()) for word in words), result.stderr
    assert not list(tmp_path.glob("out/*"))


def test_a_dtype_that_tract_lacks_is_named(tmp_path):
    result = export(NARROW, tmp_path, "--no-verify")
    assert result.exit_code != 0
    assert "bfloat16" in result.output


def test_a_constant_settles_a_branch(tmp_path):
    (tmp_path / "shapes.yaml").write_text("model: {inputs: {flag: {constant: true}}}")
    result = export(BRANCH, tmp_path, "-c", tmp_path / "shapes.yaml")
    assert result.exit_code == 0, result.output
    assert "verified at T" in result.stdout
