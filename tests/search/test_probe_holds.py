"""Whatever `probe` prints holds at every size that it allows."""

from contextlib import suppress
from itertools import product

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import torch
import yaml
from hypothesis import Phase, assume, example, given, settings
from hypothesis import strategies as st

import remodeler as rm
from remodeler.appliers.binding import bind
from remodeler.contracts.contract import Contract
from remodeler.model.budget import Budget
from remodeler.pipeline.probe import Probe
from remodeler.providers.loader import open_model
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
    lines = "\n".join(Probe(bound, source, Budget()).lines())
    assert "budget ran out" not in lines and "still fail" not in lines
    return lines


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
    assert sorted(lines["extensions"]) == [*limit, f"tract_assert {assertion}"]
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


def test_a_product_is_stated_whole():
    def forward(m, a):
        return m.table(torch.arange(a.numel()))

    module = Lambda(forward, table=torch.nn.Embedding(400, 1))
    lines = found(rm.Subnet(module, (torch.ones(3, 5, 8),), {"a": {1: "H", 2: "W"}}))
    assert lines["extensions"] == ["tract_assert 3*H*W <= 400"]


class Scripted(torch.nn.Module):
    """TorchScript hides it from every trace, so that only runs can tell what it needs."""

    def __init__(self, is_taken):
        super().__init__()
        self.part, self.is_taken = torch.jit.script(torch.nn.ReLU()), is_taken

    def forward(self, a, b, c):
        if not self.is_taken(len(a), len(b), len(c)):
            raise ValueError("refused")
        return self.part(torch.cat([a, b, c]))


@pytest.mark.routes
@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    ("is_taken", "example", "stated"),
    [
        (lambda a, b, c: a + b <= 50, (5, 8, 9), ["A + B <= 50"]),
        (lambda a, b, c: a >= b, (8, 8, 9), ["B <= A"]),
        (lambda a, b, c: c == a + b, (5, 8, 13), ["C == A + B"]),
        (lambda a, b, c: c == a + b or b <= c <= a, (8, 8, 8), ["C == A + B"]),
        (lambda a, b, c: b == 2 * a, (4, 8, 9), ["B == 2*A"]),
        (lambda a, b, c: (a + 2) % 6 == 0, (16, 8, 9), ["A % 6 == 4"]),
    ],
)
def test_probe_and_export_state_the_same_relation(tmp_path, is_taken, example, stated):
    axes = {name: {0: name.upper()} for name in "abc"}
    model = rm.Subnet(Scripted(is_taken), tuple(torch.randn(size) for size in example), axes)
    (result,) = rm.export(model, {}, to="onnx", output=tmp_path)
    assertions = [f"tract_assert {text}" for text in stated]
    assert found(model)["extensions"] == list(result.signature.extensions) == assertions
    contract = Contract(result.signature)
    allowed = [
        n
        for n in product(range(1, 30), repeat=3)
        if not contract.objection(dict(zip("ABC", n, strict=True)))
    ]
    assert all(is_taken(*sizes) for sizes in allowed) and min(allowed)[0] <= 4


def test_grouped_attention_has_no_bound_from_a_samples_size(tmp_path):
    graph = """<ir_version: 8, opset_import: ["": 14, "com.microsoft": 1]>
    g (float[1,seq,32] q, float[1,seq,16] k, int64[1,total] mask, float[1,1,past,16] keys)
      => (float[1,seq,32] y, float[1,1,?,16] new_k, float[1,1,?,16] new_v)
      <int64[1] ones = {1}, int64 one = {1}> {
        sum = ReduceSum(mask, ones) less = Sub(sum, ones) last = Cast<to=6>(less)
        dims = Shape(mask) length = Gather(dims, one) all = Cast<to=6>(length)
        y, new_k, new_v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
            q, k, k, keys, keys, last, all) }"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "m.onnx")
    (result,) = rm.export(tmp_path / "m.onnx", {}, to="onnx", output=tmp_path / "out")
    assert result.signature.extensions == ("tract_assert TOTAL == PAST + SEQ",)
    assert Contract(result.signature).objection({"SEQ": 1, "PAST": 7, "TOTAL": 8}) is None


def test_a_refusal_that_only_a_guard_shows():
    def forward(x):
        if x.shape[0] > 300:
            if x.shape[0] % 1000 == 777:
                raise ValueError("unlucky")
            return x * 2
        return x + 1

    lines = found(rm.Subnet(Lambda(forward), (torch.ones(9),), {"x": {0: "T"}}))
    assert lines == {"symbols": {"T": {"min": 1, "max": 776}}}
