"""The time for a token of Whisper's and T5's decoders, beside files in optimum's layout."""

import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForSeq2SeqLM, DynamicCache, EncoderDecoderCache

import remodeler as rm

PAST, ROUNDS = 32, 200
SIDES = {"past": "decoder", "cross": "encoder"}


def optimums_name(name):
    side, _, rest = name.partition("_")
    layer, _, part = rest.partition("_")
    return f"past_key_values.{layer}.{SIDES[side]}.{part}" if side in SIDES else name


class WithPast(torch.nn.Module):
    """What optimum exports as decoder_with_past_model.onnx."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask, *flat):
        cross, past, half = DynamicCache(), DynamicCache(), len(flat) // 2
        for cache, own in ((cross, flat[:half]), (past, flat[half:])):
            for i in range(half // 2):
                cache.update(own[2 * i][:, :, :1], own[2 * i + 1][:, :, :1], i)
                cache.layers[i].keys, cache.layers[i].values = own[2 * i : 2 * i + 2]
        states = torch.zeros(1, mask.shape[1], self.model.config.d_model)
        result = self.model(
            None, mask, ids, encoder_outputs=(states,), cache=EncoderDecoderCache(past, cross)
        )
        return result.logits, *(t for layer in past.layers for t in (layer.keys, layer.values))


def by_hand(name, inputs, folder):
    model = AutoModelForSeq2SeqLM.from_pretrained(name, attn_implementation="eager")
    axes = {
        optimums_name(key): {0: "batch", array.ndim // 2: key.partition("_")[0]}
        for key, array in inputs.items()
    }
    example, path = tuple(map(torch.tensor, inputs.values())), folder / "by_hand.onnx"
    options = {"input_names": list(axes), "dynamic_axes": axes, "opset_version": 18}
    torch.onnx.export(WithPast(model).eval(), example, path, dynamo=False, **options)
    return path, {}


def published(name, inputs, folder):
    """The file, and the inputs that only it takes. With a cache it does not read the states."""
    more = {"use_cache_branch": np.array([True])}
    more["encoder_hidden_states"] = np.zeros((1, 1500, 384), np.float32)
    return hf_hub_download("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"), more


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def compare(name, peer, folder):
    (ours,) = rm.export(f"hf:{name}", to="onnx", output=folder, subnets=["decoder"], verify=False)
    sizes, random = {"BATCH": 1, "SEQ": 1, "PAST": PAST, "SOURCE": 128}, np.random.default_rng(0)
    inputs = {}
    for tensor in ours.signature.inputs:
        shape = [sizes.get(str(dim), dim) for dim in tensor.shape]
        values = np.ones(shape) if tensor.dtype == "int64" else random.normal(0, 0.3, shape)
        inputs[tensor.name] = values.astype(tensor.dtype)
    path, theirs = peer(name, inputs, folder)
    theirs |= {optimums_name(key): array for key, array in inputs.items()}
    calls = [(session(ours.path), inputs), (session(path), theirs)]
    seconds = [[], []]
    for _ in range(ROUNDS):
        logits = []
        for (each, given), own in zip(calls, seconds, strict=True):
            start = time.process_time()
            logits.append(each.run(None, given)[0])
            own.append(time.process_time() - start)
    np.testing.assert_allclose(*logits, atol=1e-2)
    own, other = np.median(seconds, axis=1)
    print(f"{name}: {1000 * own:.1f} ms a token, {own / other:.3f}x the file {peer.__name__}")


if __name__ == "__main__":
    for name, peer in (("openai/whisper-tiny", published), ("google-t5/t5-small", by_hand)):
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, peer, Path(scratch))
