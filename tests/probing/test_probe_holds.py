"""Whatever `probe` prints holds at every size that it allows."""

from contextlib import suppress
from itertools import product

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from hypothesis import Phase, assume, example, given, settings
from hypothesis import strategies as st

import remodeler as rm
from remodeler.appliers.binding import bind
from remodeler.contracts.contract import Contract
from remodeler.probing.probe import probe
from remodeler.probing.runner import Budget, Runner
from remodeler.probing.suggestion import registry_lines
from remodeler.providers.opening import open_model
from tests.modules import Lambda
from tests.providers.onnx.graphs import saved
from tests.support import cli, plan


def printed(model, rules="model: {}", blind=False):
    """`blind` leaves the runs alone to go by, as for a model that nothing can be inferred of."""
    opened = open_model(model)
    source, bound = opened.subnets["model"], bind(plan(rules), opened.signatures)["model"]
    if blind:
        assert source.examples
        source.requirements = {}
    runner = Runner(bound, source, Budget())
    findings, doubts = probe(runner)
    assert not doubts
    return "\n".join(registry_lines(bound, findings, runner.ties, []))


def found(*args, **keywords):
    return yaml.safe_load(printed(*args, **keywords))["model"]


DOWN = {
    "conv": "Conv<pads = [1, 1], strides = [{0}]>({1}, three)",
    "unpadded": "Conv<strides = [{0}]>({1}, three)",
    "pool": "MaxPool<kernel_shape = [{0}], strides = [{0}]>({1})",
    "ceil": "MaxPool<kernel_shape = [{0}], strides = [{0}], ceil_mode = 1>({1})",
}
LEVELS = st.tuples(
    st.sampled_from(list(DOWN)),
    st.sampled_from([2, 2, 3]),
    st.sampled_from(["Add", "Concat", None]),
)


def u_net(folder, levels):
    nodes = [f"d{i + 1} = {DOWN[op].format(by, f'd{i}')}" for i, (op, by, _) in enumerate(levels)]
    top = f"d{len(levels)}"
    for i, (_, by, skip) in reversed(list(enumerate(levels))):
        nodes.append(f"u{i} = Resize({top}, , by{by})")
        top = f"u{i}"
        if skip:
            nodes.append(f"s{i} = {skip}{'<axis = 1>' * (skip == 'Concat')}(u{i}, d{i})")
            top = f"s{i}"
    weights = {"three": np.ones((1, 1, 3), "f")} | {f"by{n}": np.float32([1, 1, n]) for n in (2, 3)}
    graph = f"(float[1, 1, t] d0) => (float[1, ?, ?] y) {{ {' '.join(nodes)} y = Neg({top}) }}"
    return saved(folder, graph, **weights)


@settings(max_examples=15, phases=[Phase.explicit, Phase.generate])
@given(st.lists(LEVELS, min_size=1, max_size=5), st.booleans())
@example([("conv", 2, None)] * 3 + [("conv", 2, "Concat"), ("conv", 2, "Add")], True)
def test_random_stacks_of_strides_pools_resizes_and_skips(tmp_path_factory, levels, blind):
    path = u_net(tmp_path_factory.mktemp("stack"), levels)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session, running = onnxruntime.InferenceSession(path, options), set()
    for size in range(1, 700):
        with suppress(Exception):
            session.run(None, {"d0": np.ones((1, 1, size), "f")})
            running.add(size)
    assume(max(running, default=0) > 300)
    text = printed(path, blind=blind)
    contract = Contract(bind(plan(text), open_model(path).signatures)["model"].final)
    allowed = {size for size in range(1, 700) if not contract.objection({"T": size})}
    assert allowed <= running
    assert blind or max(allowed) > 300


@pytest.mark.parametrize("default", ["{}", "{default: 57}"])
def test_a_detector_with_stride_32(tmp_path, default):
    path = u_net(tmp_path, [("conv", 2, None)] * 3 + [("conv", 2, "Concat"), ("conv", 2, "Add")])
    text = printed(path, f"model: {{symbols: {{T: {default}}}}}")
    assert yaml.safe_load(text)["model"] == {"symbols": {"T": {"min": 32, "multiple_of": 32}}}
    for lines, status in ((text, 0), ("model: {symbols: {T: {min: 32, multiple_of: 16}}}", 1)):
        (tmp_path / "shapes.yaml").write_text(lines)
        assert cli("check", tmp_path / "shapes.yaml", "--model", path).exit_code == status


DECODER = """(float[1, seq, 4] x, float[1, past, 4] cache, float[1, total] mask)
  => (float[1, seq, ?] y) {
    all = Concat<axis = 1>(cache, x)
    n = Shape<start = 1, end = 2>(all) rows = Slice(table, zero, n) placed = Add(all, rows)
    keys = Transpose<perm = [0, 2, 1]>(placed) scores = MatMul(x, keys) y = Add(scores, mask)
}"""


@pytest.mark.parametrize(
    ("rules", "assertion", "most"),
    [
        ("inputs: {x: {eval_symbols: {SEQ: 1}}}", "TOTAL == PAST + 1", 199),
        ("", "TOTAL == PAST + SEQ", 199),
    ],
)
def test_a_decoders_mask_keeps_its_sum(tmp_path, rules, assertion, most):
    path = saved(tmp_path, DECODER, table=np.ones((200, 4), "f"), zero=[0])
    lines = found(path, f"model: {{{rules}}}")
    limit = [] if rules else ["tract_assert PAST + SEQ <= 200"]
    assert lines["extensions"] == [f"tract_assert {assertion}", *limit]
    assert lines["symbols"]["PAST"] == {"min": 1, "max": most}
    registry = {"model": lines | (yaml.safe_load(rules) or {})}
    (tmp_path / "shapes.yaml").write_text(yaml.safe_dump(registry))
    assert cli("check", tmp_path / "shapes.yaml", "--model", path, "--strict").exit_code == 0
    contract = Contract(
        bind(plan(yaml.safe_dump(registry)), open_model(path).signatures)["model"].final
    )
    for past, seq in product((1, 100, 199), (1,) if rules else (1, 100, 101)):
        sizes = {"PAST": past, "TOTAL": past + seq} | ({} if rules else {"SEQ": seq})
        assert (contract.objection(sizes) is None) == (past + seq <= 200)


def test_a_sum_that_only_runs_show():
    def forward(m, a, b):
        return m.table(torch.arange(len(a) + len(b)))

    module = Lambda(forward, table=torch.nn.Embedding(50, 1))
    lines = found(rm.Subnet(module, (torch.ones(5), torch.ones(8)), {"a": {0: "A"}, "b": {0: "B"}}))
    assert lines["extensions"] == ["tract_assert A + B <= 50"]
    assert lines["symbols"] == {name: {"min": 1, "max": 49} for name in "AB"}


def test_a_product_pulls_the_ends_in():
    def forward(m, a):
        return m.table(torch.arange(a.numel()))

    module = Lambda(forward, table=torch.nn.Embedding(400, 1))
    ranges = found(rm.Subnet(module, (torch.ones(3, 5, 8),), {"a": {1: "H", 2: "W"}}))["symbols"]
    assert 3 * ranges["H"]["max"] * ranges["W"]["max"] <= 400


def test_a_refusal_that_only_a_guard_shows():
    def forward(x):
        if x.shape[0] > 300:
            if x.shape[0] % 1000 == 777:
                raise ValueError("unlucky")
            return x * 2
        return x + 1

    lines = found(rm.Subnet(Lambda(forward), (torch.ones(9),), {"x": {0: "T"}}))
    assert lines == {"symbols": {"T": {"min": 1, "max": 776}}}
