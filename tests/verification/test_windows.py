"""Caches that slide, in a module that is no Hugging Face model."""

import numpy as np
import onnxruntime
import pytest
import torch

import remodeler as rm

WINDOW = 3


class Attention(torch.nn.Module):
    """`counts` says where it takes its positions from."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts
        self.table = torch.nn.Embedding(64, 4)

    def forward(self, x, mask, position_ids, past):
        if self.counts == "length":
            position_ids = torch.arange(len(past), len(past) + len(x))
        elif self.counts == "mask":
            position_ids = (mask.cumsum(0) - 1).clamp(min=0)[len(past) :]
        new = x if self.counts is None else x + self.table(position_ids)
        present = torch.cat([past, new])
        return {"y": (new @ present.T - 1e4 * (1 - mask)).softmax(-1) @ present, "present": present}


def export(module, folder, kept="SEQ:"):
    example = torch.randn(2, 4), torch.ones(7).long(), torch.tensor([5, 6]), torch.randn(5, 4)
    sizes = {"x": "SEQ", "mask": "PAST + SEQ", "position_ids": "SEQ", "past": "PAST"}
    subnet = rm.Subnet(module, example, {name: {0: size} for name, size in sizes.items()})
    rules = {
        "eval_symbols": {"PAST": WINDOW, "SEQ": 1},
        "states": {"past": "present"},
        "outputs": {"present": {"select": {0: kept}}},
    }
    return rm.export(subnet, {"model": rules}, to="onnx", output=folder)[0]


@pytest.mark.parametrize("counts", ["length", "mask"])
def test_positions_that_are_counted_from_the_window_fail(counts, tmp_path):
    with pytest.raises(rm.VerificationError, match="slides, but the model counts positions"):
        export(Attention(counts), tmp_path)
    assert not list(tmp_path.glob("*.onnx"))


def test_a_window_that_keeps_its_oldest_entries_fails(tmp_path):
    with pytest.raises(rm.VerificationError, match="drops every new entry"):
        export(Attention("input"), tmp_path, ":PAST")


@pytest.mark.parametrize("counts", ["input", None])
@torch.no_grad()
def test_other_models_give_the_whole_texts_results_under_a_sliding_mask(counts, tmp_path):
    module, text = Attention(counts), torch.randn(10, 4)
    result = export(module, tmp_path)
    assert result.verification.status == "verified"
    places = torch.arange(10)
    distance = places[:, None] - places
    entries = text + module.table.weight[:10] if counts else text
    is_seen = (distance >= 0) & (distance <= WINDOW)
    due = torch.nn.functional.scaled_dot_product_attention(*[entries] * 3, is_seen, scale=1)
    session, past = onnxruntime.InferenceSession(result.path), np.zeros((WINDOW, 4), np.float32)
    for i in range(10):
        mask = np.int64(np.arange(i - WINDOW, i + 1) >= 0)
        given = {"x": text[i : i + 1].numpy(), "mask": mask, "position_ids": np.int64([i])}
        y, past = session.run(None, given | {"past": past})
        np.testing.assert_allclose(y[0], due[i], atol=1e-5)
