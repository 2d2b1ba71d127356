"""`--to pt2`: the saved program takes the contract's sizes, and no others."""

import json
import zipfile

import pytest
import torch
import yaml
from torch import nn

import remodeler as rm
from tests.modules import Lambda, randn
from tests.support import ROOT


def export(module, example, axes, text, folder):
    subnet = rm.Subnet(module, example, axes)
    (result,) = rm.export({"net": subnet}, {"net": yaml.safe_load(text)}, to="pt2", output=folder)
    return torch.export.load(result.path)


def refuses(program, *shapes):
    with pytest.raises((AssertionError, RuntimeError), match="Guard failed"):
        program.module()(*(randn(*shape) for shape in shapes))


def test_the_boundary_and_the_ranges_are_the_contracts(tmp_path):
    module = Lambda(lambda m, x, n: m.conv(x) * n[:, None, None], conv=nn.Conv1d(3, 4, 3, 2))
    text = """
    inputs: {x: {rename: audio, collapse_dims: [B]}, n: {bind_scalar_to_dim_size: x.T}}
    symbols: {T: {min: 3, max: 300}}"""
    example = (randn(2, 3, 9), torch.tensor([9, 9]))
    program = export(module, example, {"x": {0: "B", 2: "T"}, "n": {0: "B"}}, text, tmp_path)
    assert program.graph_signature.user_inputs == ("audio",)
    assert [(r.lower, r.upper) for r in program.range_constraints.values()] == [(3, 300)]
    for length in (3, 4, 300):
        x = randn(3, length)
        (y,) = program.module()(x)
        torch.testing.assert_close(y, module(x[None], torch.tensor([length])))
    refuses(program, (3, 301))
    extra = {"remodeler.contract": ""}
    torch.export.load(tmp_path / "net.pt2", extra_files=extra)
    contract = json.loads((tmp_path / "contract.json").read_text())
    assert json.loads(extra["remodeler.contract"]) == contract
    with zipfile.ZipFile(tmp_path / "net.pt2") as archive:
        assert not any(str(ROOT).encode() in archive.read(name) for name in archive.namelist())


def test_sizes_of_0_and_1_and_a_sum_of_symbols(tmp_path):
    module = Lambda(lambda past, new, mask: torch.cat([past, new]).cumsum(0) * mask)
    axes = {"past": {0: "P"}, "new": {0: "S"}, "mask": {0: "P + S"}}
    text = "symbols: {P: {min: 0, max: 9}, S: {max: 5}}"
    program = export(module, (randn(3), randn(2), randn(5)), axes, text, tmp_path)
    for past, new in ((0, 1), (1, 1), (9, 5)):
        inputs = randn(past), randn(new), randn(past + new)
        torch.testing.assert_close(program.module()(*inputs)[0], module(*inputs))
    refuses(program, (2,), (0,), (2,))
    refuses(program, (2,), (2,), (5,))


@pytest.mark.parametrize(
    ("text", "taken", "refused"),
    [
        ("symbols: {H: {multiple_of: 4, max: 64}}", [(4, 1), (64, 7)], [(6, 2), (68, 2)]),
        ("symbols: {H: {values: [2, 8]}, W: {max: 3}}", [(2, 1), (8, 3)], [(4, 2)]),
        ("enumerated_sizes: [{H: 4, W: 3}, {H: 8, W: 6}]", [(4, 3), (8, 6)], [(4, 6)]),
        ("{symbols: {H: {multiple_of: 2}}, extensions: [tract_assert W<=H]}", [(2, 2)], [(2, 3)]),
        ("inputs: {x: {eval_symbols: {H: 6}}}", [(6, 1), (6, 9)], [(4, 2)]),
    ],
)
def test_a_call_is_held_to_the_whole_contract(text, taken, refused, tmp_path):
    module = Lambda(lambda x: x.reshape(-1, 2, x.shape[1]).sum(1))
    program = export(module, randn(4, 3), {"x": {0: "H", 1: "W"}}, text, tmp_path)
    for shape in taken:
        torch.testing.assert_close(program.module()(randn(*shape))[0], module(randn(*shape)))
    for shape in refused:
        refuses(program, shape)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_net_keeps_its_length(kind, tmp_path):
    module = Lambda(lambda m, x: m.net(x)[0], net=kind(3, 4, batch_first=True, bidirectional=True))
    text = "symbols: {T: {max: 40}, B: {max: 4}}"
    program = export(module, randn(2, 5, 3), {"x": {0: "B", 1: "T"}}, text, tmp_path)
    for shape in ((1, 1, 3), (3, 17, 3)):
        torch.testing.assert_close(program.module()(randn(*shape))[0], module(randn(*shape)))


def test_a_size_stays_dynamic_through_len(tmp_path):
    program = export(Lambda(lambda x: x / len(x)), randn(3), {"x": {0: "T"}}, "{}", tmp_path)
    torch.testing.assert_close(program.module()(randn(7))[0], randn(7) / 7)


def test_max_pooling_keeps_its_length(tmp_path):
    module = nn.MaxPool1d(3, 2, padding=1, ceil_mode=True)
    program = export(
        module, randn(1, 2, 8), {"input": {2: "T"}}, "symbols: {T: {max: 9}}", tmp_path
    )
    torch.testing.assert_close(program.module()(randn(1, 2, 5))[0], module(randn(1, 2, 5)))


@pytest.mark.parametrize(
    ("forward", "told"),
    [(lambda x: torch.stack(list(x)), "T="), (lambda x: x if x.shape[0] < 5 else -x, "T=")],
)
def test_what_the_trace_cannot_follow_is_refused(forward, told, tmp_path):
    with pytest.raises(rm.VerificationError, match=told):
        export(Lambda(forward), randn(3), {"x": {0: "T"}}, "symbols: {T: {max: 6}}", tmp_path)
    assert not list(tmp_path.iterdir())


def test_each_enumerated_row_may_have_a_size_of_one(tmp_path):
    text = "enumerated_sizes: [{B: 4, T: 1}, {B: 1, T: 6}]"
    module = Lambda(lambda m, x: x.cumsum(1))
    program = export(module, randn(2, 3), {"x": {0: "B", 1: "T"}}, text, tmp_path)
    for x in (randn(4, 1), randn(1, 6)):
        torch.testing.assert_close(program.module()(x)[0], x.cumsum(1))
    refuses(program, (4, 6))
