"""Our LiteRT and ExecuTorch files, beside a hand-written wrapper through the vendor's script."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import yaml

import remodeler as rm
from benchmarks import frames, variants
from corpus.phone_apps import SUFFIXES, load, vendor_export
from remodeler.patches import silenced

ROUNDS = 60


class CameraByHand(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model
        self.mean, self.std = torch.tensor(frames.MEAN), torch.tensor(frames.STD)

    def forward(self, frame):
        pixels = (frame.float().flip(-1) / 255 - self.mean) / self.std
        return self.model(pixels.permute(2, 0, 1)[None].contiguous()).logits[0].argmax()


def camera():
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(
        layer_type="basic", hidden_sizes=[64, 128, 256, 512], depths=[1] * 4, num_labels=1000
    )
    model = ResNetForImageClassification(config).eval()
    rules = frames.REGISTRY["model"] | {"eval_symbols": {"HEIGHT": 224, "WIDTH": 224}}
    frame = torch.randint(0, 256, (224, 224, 3), dtype=torch.uint8)
    return model, rules, CameraByHand(model).eval(), (frame,)


def decoder():
    model, rules = variants.decoder(), yaml.safe_load(variants.REGISTRY)["model"]
    del rules["variants"]
    rules["eval_symbols"]["SEQ"] = 1
    past = [torch.randn(3, variants.PAST, 64) for _ in range(2 * variants.LAYERS)]
    whole = (torch.ones(size, dtype=torch.int64) for size in (1, variants.PAST + 1, 1))
    return model, rules, variants.ByHand(model).eval(), (*whole, *past)


def compare(job, to, folder):
    model, rules, by_hand, example = job()
    (result,) = rm.export(model, {"model": rules}, to=to, output=folder / to, verify=False)
    with silenced():
        vendor_export(by_hand, example, plain := folder / f"plain{SUFFIXES[to]}")
    ours = {t.name: x.numpy() for t, x in zip(result.signature.inputs, example, strict=True)}
    theirs = {f"args_{i}": x for i, x in enumerate(ours.values())}
    if to == "litert":  # its script narrows them
        theirs = {k: x.astype(np.int32) if x.dtype == np.int64 else x for k, x in theirs.items()}
        ours["outputs"], theirs["outputs"] = [result.signature.outputs[0].name], ["output_0"]
    sides, seconds = [(load(result.path), ours), (load(plain), theirs)], [[], []]
    for _ in range(ROUNDS):
        firsts = []
        for (run, inputs), own in zip(sides, seconds, strict=True):
            start = time.process_time()
            firsts.append(run(**inputs)[0])
            own.append(time.process_time() - start)
        np.testing.assert_allclose(*firsts, atol=1e-3)
    taken, by_vendor = np.median(seconds, axis=1)
    print(
        f"{job.__name__}, {to}: {1000 * taken:.1f} ms, {taken / by_vendor:.2f}x the plain script's"
    )


if __name__ == "__main__":
    for target in sys.argv[1:] or SUFFIXES:
        for each in (camera, decoder):
            with tempfile.TemporaryDirectory() as scratch:
                compare(each, target, Path(scratch))
