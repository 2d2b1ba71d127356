import numpy as np
import pytest
import torch
import yaml
from torch import nn
from torch.nn import functional

import remodeler as rm
from tests.modules import Lambda, randn
from tests.verification import nets
from tests.verification.nets import length, subnet


def with_a_skip(net, x):
    low = functional.avg_pool1d(x.transpose(1, 2), 2, ceil_mode=True)
    low = functional.avg_pool1d(low, 2, ceil_mode=True)
    return x + low.repeat_interleave(4, -1).transpose(1, 2)


def untraceable(net, x):
    if not 3 <= np.prod(np.array(x.shape[1:2])) <= 100:
        raise ValueError("out of range")
    return x


def count(net, x):
    return torch.ones_like(x[..., 0], dtype=torch.long).sum(1)


@pytest.mark.parametrize(
    ("model", "rules", "sizes"),
    [
        (
            subnet(lambda net, x: net.conv(x.transpose(1, 2)), conv=nn.Conv1d(6, 2, 9)),
            "",
            {"min": 9},
        ),
        (subnet(lambda net, x: x + net.pe[: length(x)], pe=randn(5000, 6)), "", {"max": 5000}),
        (
            subnet(lambda net, x: x + net.at(torch.arange(length(x))), at=nn.Embedding(300, 6)),
            "",
            {"max": 300},
        ),
        (subnet(with_a_skip), "", {"min": 4, "multiple_of": 4}),
        (subnet(untraceable), "", {"min": 3, "max": 100}),
        (subnet(lambda net, x: count(net, x) / 4), "outputs: {y: {dtype: uint8}}", {"max": 1023}),
        (subnet(count), "outputs: {y: {dtype: int16}}", {"max": 32767}),
        (
            subnet(lambda net, x: (count(net, x) + 3) // 4),
            "outputs: {y: {dtype: int8}}",
            {"max": 508},
        ),
    ],
)
def test_the_contract_is_narrowed_and_the_printed_lines_state_it(export, model, rules, sizes):
    result = export(model, rules, budget=6)
    assert result.signature.symbols["T"].model_dump(exclude_none=True) == {"min": 1} | sizes
    (warning,) = (each for each in result.warnings if "narrowed" in each)
    pasted = yaml.safe_load(warning.partition("\n")[2])
    assert pasted == {"model": {"symbols": {"T": sizes}}}
    again = export(model, f"symbols: {{T: {sizes}}}, {rules}", budget=6)
    assert again.signature == result.signature and "narrowed" not in str(again.warnings)


def test_no_verify_writes_the_same_contract_and_strict_fails(export):
    model = subnet(with_a_skip)
    assert export(model, verify=False).signature == export(model).signature
    with pytest.raises(rm.VerificationError, match="narrowed"):
        export(model, strict=True)


def test_no_verify_follows_each_path(export):
    model = subnet(lambda net, x: x if length(x) < 50 else x + net.pe[: length(x)], pe=randn(99, 6))
    assert export(model, verify=False).signature.symbols["T"].max == 99


def test_one_op_can_narrow_two_symbols(export):
    model = subnet(
        lambda net, x: functional.max_pool2d(x, 2), randn(1, 1, 8, 8), ("", "", "H", "W")
    )
    assert [sizes.min for sizes in export(model).signature.symbols.values()] == [2, 2]


def test_listed_sizes_that_the_source_refuses_are_dropped(export):
    result = export(subnet(with_a_skip), "symbols: {T: {values: [8, 10, 16]}}")
    assert result.signature.symbols["T"].values == (8, 16)


@pytest.mark.parametrize(
    ("body", "sizes", "stated"),
    [
        (lambda a, b: a.reshape(-1, 4).sum(1) + b, (40, 10), "B == A//4"),
        (lambda a, b: functional.avg_pool1d(a[None], 3, 1)[0] * b, (20, 18), "A == B + 2"),
        (lambda a, b: torch.ones(99)[len(a) : len(a) + len(b)] + b, (3, 4), "A + B <= 99"),
        (lambda a, b: b[torch.arange(len(a)) * 2] + a, (16, 31), "2*A <= B + 1"),
    ],
)
def test_a_relation_is_stated_and_not_taken_for_a_bound(tmp_path, body, sizes, stated):
    model = rm.Subnet(Lambda(body), tuple(map(randn, sizes)), {"a": {0: "A"}, "b": {0: "B"}})
    result = nets.export(tmp_path, model)
    assert result.signature.extensions == (f"tract_assert {stated}",)


def test_joined_symbols_keep_only_the_listed_sizes_that_both_allow(export):
    rules = "enumerated_sizes: [{B: 3}, {B: 4}, {B: 6}], symbols: {A: {min: 4}}"
    contract = export(pair(checks_batches), rules).signature
    assert (contract.enumerated_sizes, contract.symbols) == (({"A": 4}, {"A": 6}), {})


def checks_batches(a, b):
    assert a.shape[0] == b.shape[0]
    return a + b


def pair(body, first="A", second="B"):
    example, axes = (randn(2, 3), randn(2, 3)), {"a": {0: first}, "b": {0: second}}
    return rm.Subnet(Lambda(body), example, axes)


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("body", [checks_batches, lambda a, b: torch.cat([a, b], 1)])
def test_symbols_that_must_be_equal_become_one(export, body, verify):
    result = export(pair(body), "symbols: {A: {min: 2}, B: {max: 9}}", verify=verify)
    contract = result.signature
    assert {str(t.shape[0]) for t in (*contract.inputs, *contract.outputs)} == {"A"}
    assert {n: (r.min, r.max) for n, r in contract.symbols.items()} == {"A": (2, 9)}
    pasted = yaml.safe_load(result.warnings[0].partition("\n")[2])
    assert pasted == {
        "model": {"renamed_symbols": {"A": ["B"]}, "symbols": {"A": {"min": 2, "max": 9}}}
    }
    again = export(pair(body), str(pasted["model"])[1:-1])
    assert again.signature == contract and not again.warnings


def test_a_size_that_is_broadcast_stays_apart_unless_both_are_batches(export):
    assert export(pair(lambda a, b: a + b)).signature.input_symbols == ["A", "B"]
    batches = pair(lambda a, b: a + b, "A__BATCH", "B__BATCH")
    assert export(batches).signature.input_symbols == ["A__BATCH"]


@pytest.mark.parametrize(
    ("body", "rules", "told"),
    [
        (count, "{y: {dtype: int16}}, symbols: {T: {max: 100000}}", "32768 at T=32768"),
        (lambda net, x: (x > 0).sum((1, 2)), "{y: {dtype: int8}}, symbols: {T: {max: 99}}", "T=2"),
        (lambda net, x: x.repeat(1, 1, 1000).argmax(-1), "{y: {dtype: float16}}", "can be 5999"),
    ],
)
def test_an_integer_that_its_type_cannot_hold_is_refused_with_no_run(export, body, rules, told):
    with pytest.raises(rm.VerificationError, match=told):
        export(body, f"outputs: {rules}")


@pytest.mark.parametrize(
    ("body", "dtype", "told"),
    [
        (
            lambda net, x: (x * 100).long().abs(),
            "uint8",
            "but it is 49. with `x` 10 times as large",
        ),
        (lambda net, x: (x * 10).long().clamp(max=9), "int8", "but it is -"),
        (lambda net, x: (x * 1e8).long(), "int32", "with `x` 1000 times as large"),
        (lambda net, x: (x[..., 0] > 0).float().sum(1).long() // 2, "int16", "grows with sizes"),
    ],
)
def test_an_integer_that_can_wrap_is_refused(export, body, dtype, told):
    with pytest.raises(rm.VerificationError, match=rf"{told}.*\[narrow-type\]"):
        export(body, f"outputs: {{y: {{dtype: {dtype}}}}}")


def test_an_integer_that_stays_within_its_type_is_exported(export):
    rules = "outputs: {y: {dtype: uint8}}"
    assert export(lambda net, x: x.argmax(-1), rules).verification.doubts == ()
    (doubt,) = export(lambda net, x: (x.sigmoid() * 255).long(), rules).verification.doubts
    assert (doubt.code, doubt.accepted) == ("narrow-type", False)


def test_ids_must_fit_the_type_of_their_input(export):
    model = subnet(lambda net, x: x + 1, torch.arange(300, 348).reshape(2, 24))
    with pytest.raises(rm.VerificationError, match=r"input `x` is uint8, .* it can be 347"):
        export(model, "inputs: {x: {dtype: uint8}}")
