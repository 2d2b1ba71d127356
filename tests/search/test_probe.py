import json
import sys

import numpy as np
import pytest
import yaml

import remodeler as rm
from tests.providers.onnx.graphs import saved
from tests.support import cli

# A kernel of 7, a table of 100 positions, pairs of 4, two batches side by side, a frozen axis.
LIMITED = """(float[A, 1, T] x, float[B, M] z, float[F] f)
  => (float[A, 1, ?] c, float[A, 1, T] p, float[A, ?] j, float[2, 3] r) {
    c = Conv(x, kernel)
    t = Shape<start = 2>(x) rows = Slice(table, zero, t) p = Add(x, rows)
    quads = Reshape(z, by_four) sums = ReduceSum<keepdims = 0>(quads, last)
    flat = Flatten(x) j = Concat<axis = 1>(flat, sums)
    [frozen_here] r = Reshape(f, fixed)
}"""


@pytest.fixture
def limited(tmp_path):
    integers = {"zero": [0], "by_four": [0, -1, 4], "last": [-1], "fixed": [2, 3]}
    return saved(
        tmp_path, LIMITED, kernel=np.ones((1, 1, 7), "f"), table=np.ones(100, "f"), **integers
    )


def test_it_prints_lines_that_paste_into_a_registry_that_the_model_serves(limited, tmp_path):
    printed = cli("probe", limited).stdout
    assert yaml.safe_load(printed) == {
        "model": {
            "renamed_symbols": {"A": ["B"]},
            "inputs": {"f": {"eval_symbols": {"F": 6}}},
            "symbols": {
                "A": {"min": 1},
                "T": {"min": 7, "max": 100},
                "M": {"min": 4, "multiple_of": 4},
            },
        }
    }
    assert "Reshape node `frozen_here`" in printed
    (tmp_path / "shapes.yaml").write_text(printed)
    assert cli("check", tmp_path / "shapes.yaml", "--model", limited, "--strict").exit_code == 0
    (result,) = rm.export(limited, tmp_path / "shapes.yaml", to="onnx", output=tmp_path / "out")
    assert result.verification.notes == ()


@pytest.mark.parametrize(("kernel", "step"), [(11, 6), (4, 16), (2, 3)])
def test_a_step_with_a_remainder_is_no_frozen_axis(tmp_path, kernel, step):
    path = saved(
        tmp_path,
        """(float[1, 1, T] x) => (float[1, ?, ?] y, float[1, 1, T] p) {
            c = Conv(x, kernel) y = Reshape(c, runs)
            t = Shape<start = 2>(x) rows = Slice(table, zero, t) p = Add(x, rows)
        }""",
        kernel=np.ones((1, 1, kernel), "f"),
        table=np.ones(300, "f"),
        runs=[0, -1, step],
        zero=[0],
    )
    sizes = range(kernel - 1 + step, 301, step)
    printed = cli("probe", path).stdout
    assert yaml.safe_load(printed)["model"] == {
        "symbols": {"T": {"min": sizes[0], "max": sizes[-1]}},
        "extensions": [f"tract_assert T % {step} == {sizes[0] % step}"],
    }
    (result,) = rm.export(path, yaml.safe_load(printed), to="onnx", output=tmp_path / "out")
    assert result.verification.notes == ()


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ("symbols: {T: {min: 3, max: 100}}", "at T=3"),
        ("symbols: {T: {min: 7, max: 101}}", "at T=101"),
        ("symbols: {T: {min: 7, max: 4000000000}}", "at T=4000000000"),
        ("symbols: {T: {min: 7}}", "at T=101"),
        ("symbols: {M: {min: 4, max: 400}}", "at M=65"),
        ("symbols: {M: {values: [8, 9]}}", "at M=9"),
        ("enumerated_sizes: [{T: 8, M: 4}, {T: 6, M: 4}]", "at T=6, M=4"),
        ("inputs: {x: {eval_symbols: {T: 200}}}", "with T=200"),
    ],
)
def test_check_reports_a_size_that_the_model_cannot_serve(limited, tmp_path, rules, said):
    (tmp_path / "shapes.yaml").write_text(f"model:\n  {rules}")
    result = cli("check", tmp_path / "shapes.yaml", "--model", limited, "--format", "json")
    (found,) = json.loads(result.stdout)["diagnostics"]
    assert (result.exit_code, found["code"], found["line"]) == (1, "unserved-size", 2)
    assert said in found["message"]


def test_a_range_on_one_of_two_equal_symbols_is_served(limited, tmp_path):
    (tmp_path / "shapes.yaml").write_text("model: {symbols: {A: {max: 8}}}")
    assert cli("check", tmp_path / "shapes.yaml", "--model", limited).exit_code == 0


TORCH = """
import torch, remodeler as rm
from tests.modules import Lambda

def build():
    layers = {"conv": torch.nn.Conv1d(1, 1, 7), "table": torch.nn.Embedding(300, 1)}
    def forward(m, x, y):
        return m.conv(x + m.table(torch.arange(x.shape[2])).T), y.view(-1, 3)
    example = torch.ones(1, 1, 20), torch.ones(9)
    return rm.Subnet(Lambda(forward, **layers), example, {"x": {2: "T"}, "y": {0: "N"}})
"""


def test_a_torch_model(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "net.py").write_text(TORCH)
    found = yaml.safe_load(cli("probe", f"{tmp_path}/net.py:build").stdout)["model"]["symbols"]
    assert found == {"T": {"min": 7, "max": 300}, "N": {"min": 3, "multiple_of": 3}}


def test_a_batch_that_is_frozen_at_one(tmp_path):
    text = "(float[N, 4] x) => (float[N, 4] y) { [flatten] y = Reshape(x, fixed) }"
    printed = cli("probe", saved(tmp_path, text, fixed=[1, 4])).stdout
    assert yaml.safe_load(printed) == {"model": {"inputs": {"x": {"eval_symbols": {"N": 1}}}}}
    assert "Reshape node `flatten`" in printed


@pytest.mark.parametrize(
    ("default", "found"), [(32, {"min": 1, "max": 63}), (230, {"min": 224, "max": 255})]
)
def test_a_range_does_not_span_sizes_that_fail(tmp_path, default, found):
    text = """(float[1, 1, T] x) => (float[1, 1, 7] y) {
        pooled = AveragePool<kernel_shape = [32], strides = [32]>(x) y = Add(pooled, positions)
    }"""
    model = saved(tmp_path, text, positions=np.ones(7, "f"))
    (tmp_path / "shapes.yaml").write_text(f"model: {{symbols: {{T: {{default: {default}}}}}}}")
    printed = cli("probe", model, "-c", tmp_path / "shapes.yaml").stdout
    assert yaml.safe_load(printed)["model"]["symbols"]["T"] == found


def test_with_no_time_it_prints_what_the_graph_proves_and_says_so(limited):
    printed = cli("probe", limited, "--seconds", "1e-9").stdout
    assert "# the budget ran out before these lines were all tried" in printed
    assert "F: 6" in printed and "T: {min: 7, max: 100}  # it ran up to 64" in printed


def test_it_starts_below_a_short_table_where_no_round_size_fits(tmp_path):
    text = """(float[1, 1, T] x) => (float[1, 1, T] y) {
        p = MaxPool<kernel_shape = [3], strides = [3]>(x) u = Tile(p, thrice) s = Add(x, u)
        shape = Shape(x) n = Gather(shape, two) at = Range(zero, n, one) rows = Gather(table, at)
        y = Add(s, rows) }"""
    numbers = {"thrice": [1, 1, 3], "zero": 0, "one": 1, "two": 2}
    done = cli("probe", saved(tmp_path, text, table=np.ones(40, "f"), **numbers))
    found = yaml.safe_load(done.stdout)["model"]["symbols"]["T"]
    assert found == {"min": 3, "max": 39, "multiple_of": 3}
    assert done.stderr.count("\n") < 5  # a line a stage, and none for each run
