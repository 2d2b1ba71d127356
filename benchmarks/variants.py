"""A static decoder beside a hand-written wrapper's, and what more variants cost an export."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import yaml

import remodeler as rm
from benchmarks.process import cost_of

PAST, LAYERS = 255, 4
REGISTRY = f"""
model:
  source: {{position_ids: true}}
  collapse_dims: [BATCH]
  eval_symbols: {{PAST: {PAST}}}
  states: {{past_*: present_*}}
  outputs:
    logits: {{select: {{1: -1}}}}
    present_*: {{select: {{2: "SEQ:"}}}}
  variants:
    prefill: {{eval_symbols: {{SEQ: 32}}}}
    decode: {{eval_symbols: {{SEQ: 1}}}}
"""


def decoder():
    """The layers and vocabulary of SmolLM2-135M, with fewer layers and random weights."""
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 576, "intermediate_size": 1536, "vocab_size": 49152}
    heads = {"num_attention_heads": 9, "num_key_value_heads": 3, "num_hidden_layers": LAYERS}
    return LlamaForCausalLM(LlamaConfig(**sizes, **heads, tie_word_embeddings=True)).eval()


class ByHand(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask, positions, *past):
        from transformers import DynamicCache

        cache = DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer][None], past[2 * layer + 1][None], layer)
        result = self.model(ids[None], mask[None], positions[None], past_key_values=cache)
        present = (each[0, :, 1:] for layer in cache.layers for each in (layer.keys, layer.values))
        return result.logits[0, -1], *present


def generator(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [each.name for each in session.get_inputs()]
    past = [np.zeros(each.shape, np.float32) for each in session.get_inputs()[3:]]
    mask = np.zeros(PAST + 1, np.int64)

    def step(token):
        """Each token's id is its position too."""
        nonlocal past, mask
        mask = np.append(mask[1:], 1)
        inputs = dict(zip(names, [np.int64([token]), mask, np.int64([token]), *past], strict=True))
        logits, *past = session.run(None, inputs)
        return logits

    return step


def tokens_a_second(folder):
    model = decoder()
    _, ours = rm.export(
        model, yaml.safe_load(REGISTRY), to="onnx", output=folder / "ours", verify=False
    )
    past = [torch.zeros(3, PAST, 64) for _ in range(2 * LAYERS)]
    example = *(torch.ones(size, dtype=torch.int64) for size in (1, PAST + 1, 1)), *past
    torch.onnx.export(
        ByHand(model).eval(), example, folder / "hand.onnx", opset_version=18, verbose=False
    )
    steps, seconds = [generator(ours.path), generator(folder / "hand.onnx")], [[], []]
    for token in range(200):
        logits = []
        for step, own in zip(steps, seconds, strict=True):
            start = time.process_time()
            logits.append(step(token))
            own.append(time.process_time() - start)
        np.testing.assert_allclose(*logits, atol=1e-3)
    rate, by_hand = 1 / np.median(seconds, axis=1)
    print(f"decode: {rate:.1f} tokens a second, {rate / by_hand:.2f}x the hand-written wrapper's")
    print(f"prefill and decode: {size_of(folder / 'ours') / weight_of(model):.3f}x the weights")


def layers():
    module = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(8)))
    return rm.Subnet(module, torch.randn(3, 2048), {"input": {0: "T"}})


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def weight_of(module):
    return sum(weight.nbytes for weight in module.parameters())


def more_variants(folder):
    weights, registry = weight_of(layers().module), folder / "shapes.yaml"
    for target, *flags in (["onnx"], ["coreml", "--deployment-target", "iOS18"]):
        for count in (2, 6):
            registry.write_text(f"model: {{symbols: {{T: {{values: {[*range(2, 2 + count)]}}}}}}}")
            out = folder / f"{target}{count}"
            command = f"{__file__}:layers", "-c", registry, "--static", "--to", target, "-o", out
            cost = cost_of(sys.executable, "-m", "remodeler", "export", *command, *flags)
            print(f"{target}, {count} variants: {cost}; {size_of(out) / weights:.3f}x the weights")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        tokens_a_second(Path(scratch))
        more_variants(Path(scratch))
