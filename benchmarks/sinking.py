"""SmolLM2's prefill with `select`, beside a hand-written wrapper that slices before its head.

An argument keeps only that many of the 30 layers.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import yaml
from transformers import AutoModelForCausalLM

import remodeler as rm

MODEL, TOKENS, ROUNDS = "HuggingFaceTB/SmolLM2-135M-Instruct", 512, 7
REGISTRY = f"""
model:
  eval_symbols: {{BATCH: 1, PAST: 0, SEQ: {TOKENS}}}
  outputs:
    logits: {{select: {{1: -1}}}}
"""


class ByHand(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        result = self.model.model(input_ids, attention_mask, use_cache=True)
        layers = result.past_key_values.layers
        present = (each for layer in layers for each in (layer.keys, layer.values))
        return self.model.lm_head(result.last_hidden_state[:, -1]), *present


def prefill(path, given):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    feed = {
        each.name: given[each.name] if each.name in given else np.zeros(each.shape, np.float32)
        for each in session.get_inputs()
    }
    return lambda: session.run(None, feed)[0]


def compare(folder, layers):
    model = AutoModelForCausalLM.from_pretrained(
        MODEL, dtype=torch.float32, num_hidden_layers=layers
    ).eval()
    ids = torch.randint(1000, (1, TOKENS), generator=torch.Generator().manual_seed(0))
    example = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    options = {"to": "onnx", "output": folder / "ours", "verify": False, "budget": 600}
    (ours,) = rm.export(model, yaml.safe_load(REGISTRY), **options)
    hand = folder / "hand.onnx"
    torch.onnx.export(
        ByHand(model).eval(), (*example.values(),), hand, opset_version=18, verbose=False
    )
    given = {name: tensor.numpy() for name, tensor in example.items()}
    runs, seconds = [prefill(path, given) for path in (ours.path, hand)], [[], []]
    np.testing.assert_allclose(*(run() for run in runs), atol=1e-2)
    for _ in range(ROUNDS):
        for run, own in zip(runs, seconds, strict=True):
            start = time.process_time()
            run()
            own.append(time.process_time() - start)
    own, peer = map(min, seconds)
    print(
        f"prefill of {TOKENS} tokens through {layers} layers: {own * 1000:.0f} ms, "
        f"{own / peer:.2f}x the hand-written wrapper's {peer * 1000:.0f} ms"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 30)
