"""The manual's jobs, by registry alone, run as an app would and held to the source model."""

import numpy as np
import pytest
import torch
import yaml
from torch import nn

import remodeler as rm
from corpus import phone_apps as apps
from corpus.phone_apps import SUFFIXES
from tests.modules import Lambda, randn
from tests.phones import each_target
from tests.support import cli
from tests.walkthrough import run_commands

pytestmark = pytest.mark.phones

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
CAMERA = f"""
model:
  collapse_dims: [BATCH]
  eval_symbols: {{HEIGHT: 32, WIDTH: 48}}
  inputs:
    pixel_values:
      rename: frame
      layout: nchw -> hwc
      color: rgb -> bgr
      dtype: uint8
      normalize: {{divide_by: 255, mean: {MEAN}, std: {STD}}}
  outputs:
    logits: {{postprocess: argmax, rename: label}}
  metadata: {{author: Zoë}}
"""
STATIC = """
model:
  source: {position_ids: true}
  collapse_dims: [BATCH]
  eval_symbols: {PAST: 31}
  states: {past_*: present_*}
  outputs:
    logits: {select: {1: -1}}
    present_*: {select: {2: "SEQ:"}}
  variants:
    prefill: {eval_symbols: {SEQ: 8}}
    decode: {eval_symbols: {SEQ: 1}}
"""


def test_the_page_from_init_to_the_app(tmp_path):
    *_, by_litert, by_executorch, inspected, printed = run_commands(
        "docs/phones.md", tmp_path
    ).values()
    assert "model.tflite: verified" in by_litert
    assert "model.pte: verified" in by_executorch
    assert "frame" in inspected
    exec((tmp_path / "model.py").read_text(), space := {})
    due = ["cat", "dog", "bird"][space["build"]().module(torch.zeros(1, 3, 96, 96)).argmax()]
    assert printed.split() == [due, due]


@each_target
def test_a_camera_frame_gives_the_label_of_the_source(to, tmp_path):
    from transformers import ResNetConfig, ResNetForImageClassification

    torch.manual_seed(0)
    config = ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1], num_labels=40)
    model = ResNetForImageClassification(config).eval()
    nn.init.normal_(model.classifier[1].weight)
    model.save_pretrained(tmp_path / "resnet")
    (result,) = rm.export(
        f"hf:{tmp_path}/resnet", yaml.safe_load(CAMERA), to=to, output=tmp_path / "out"
    )
    assert result.verification.status == "verified"
    assert "XNNPACK takes" in result.notes[0]
    assert ("ARG_MAX" if to == "litert" else "argmax") in result.notes[0].partition("leaves")[2]

    run, random, labels = apps.load(result.path), np.random.default_rng(0), set()
    for _ in range(20):
        frame = (random.random((32, 48, 3)) * random.integers(0, 256, 3)).astype(np.uint8)
        pixels = ((frame[..., ::-1] / 255 - MEAN) / STD).transpose(2, 0, 1)[None]
        due = model(torch.tensor(pixels).float()).logits.argmax().item()
        (label,) = apps.call(run, result.path, ["label"], frame=frame)
        assert (label.dtype, label.shape, label) == (np.int64, (), due)
        labels.add(due)
    assert len(labels) > 1

    assert apps.texts(result.path)["author"] == "Zoë"
    assert str(tmp_path).encode() not in result.path.read_bytes()
    alone = result.path.rename(tmp_path / result.path.name)
    assert "uint8" in cli("inspect", alone).stdout
    assert cli("diff", alone, tmp_path / "out/contract.json").exit_code == 0


@each_target
def test_a_channels_last_frame_is_not_transposed(to, tmp_path):
    conv = Lambda(lambda m, x: m.conv(x).relu(), conv=nn.Conv2d(3, 4, 3))
    frame = {"layout": "nchw -> nhwc", "color": "rgb -> bgr", "dtype": "uint8"}
    frame["normalize"] = {"divide_by": 255, "mean": MEAN, "std": STD}
    config = {"model": {"inputs": {"x": frame}, "outputs": {"y": {"layout": "nchw -> nhwc"}}}}
    model = rm.Subnet(conv, (randn(1, 3, 8, 9),), axes={}, outputs=["y"])
    (result,) = rm.export(model, config, to=to, output=tmp_path)
    assert result.verification.status == "verified"
    assert apps.transpositions(result.path) == 0
    apps.vendor_export(conv, (randn(1, 3, 8, 9),), plain := tmp_path / f"plain{SUFFIXES[to]}")
    assert apps.transpositions(plain) == 2


@each_target
def test_a_static_language_model_gives_the_tokens_of_the_source(to, tmp_path):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"vocab_size": 200, "hidden_size": 192, "intermediate_size": 768}
    heads = {"num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(**sizes, **heads, initializer_range=0.1)).eval()
    model.save_pretrained(tmp_path / "llama")
    results = rm.export(
        f"hf:{tmp_path}/llama", yaml.safe_load(STATIC), to=to, output=tmp_path / "out"
    )
    path = tmp_path / f"out/model{SUFFIXES[to]}"
    assert [(r.path, r.function, r.verification.status) for r in results] == [
        (path, "prefill", "verified"),
        (path, "decode", "verified"),
    ]
    assert path.stat().st_size < 1.05 * 4 * model.num_parameters()

    contract = results[0].signature
    past = {t.name: np.zeros(t.shape, np.float32) for t in contract.inputs[3:]}
    mask, count = np.zeros(31, np.int64), 0
    runs = {name: apps.load(path, name) for name in ("prefill", "decode")}

    def step(entry, ids, is_real):
        nonlocal past, mask, count
        mask = np.append(mask[-31:], is_real)
        positions = (count + np.cumsum(is_real) - 1).clip(0)
        count += np.sum(is_real)
        inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": positions} | past
        logits, *present = apps.call(
            runs[entry], path, [t.name for t in contract.outputs], **inputs
        )
        past = dict(zip(past, present, strict=True))
        return int(logits.argmax())

    prompt = list(range(20, 31))
    for chunk in np.pad(prompt, (5, 0), constant_values=-1).reshape(-1, 8):
        tokens = [step("prefill", chunk.clip(0), chunk >= 0)]
    while len(tokens) < 12:
        tokens.append(step("decode", np.array(tokens[-1:]), 1))
    due = model.generate(
        torch.tensor([prompt]), max_new_tokens=12, do_sample=False, eos_token_id=None
    )
    assert tokens == due[0, len(prompt) :].tolist()
    checked = cli("verify", tmp_path / "out")
    assert (checked.exit_code, checked.stdout.count("verified")) == (0, 2)


class Streaming(nn.Module):
    """A causal convolution that keeps its tail in a buffer, before an LSTM."""

    def __init__(self):
        super().__init__()
        self.conv, self.lstm = nn.Conv1d(2, 4, 3), nn.LSTM(4, 4)
        self.register_buffer("tail", torch.ones(1, 2, 2))

    def forward(self, audio, h, c):
        padded = torch.cat([self.tail, audio], -1)
        self.tail = padded[..., -2:]
        y, (h, c) = self.lstm(self.conv(padded).permute(2, 0, 1), (h, c))
        return y, h, c


@each_target
def test_a_stream_equals_the_whole_signal(to, tmp_path):
    torch.manual_seed(0)
    module, zeros = Streaming().eval(), torch.zeros(1, 1, 4)
    example = randn(1, 2, 3), zeros, zeros.clone()
    model = rm.Subnet(module, example, axes={}, outputs=["y", "hn", "cn"])
    rules = {"source": {"state": ["tail"]}, "states": {"h": "hn", "c": "cn", "tail": "tail_next"}}
    (result,) = rm.export(model, {"model": rules}, to=to, output=tmp_path, samples=True)
    assert result.verification.status == "verified"

    run, signal, chunks = apps.load(result.path), randn(1, 2, 15), []
    h, c, tail = zeros.numpy(), zeros.numpy(), np.load(f"{result.path}.states.npz")["tail"]
    for chunk in np.split(signal.numpy(), 5, -1):
        names = ["y", "hn", "cn", "tail_next"]
        y, h, c, tail = apps.call(run, result.path, names, audio=chunk.copy(), h=h, c=c, tail=tail)
        chunks.append(y)
    due = module(signal, zeros, zeros)[0].detach()
    np.testing.assert_allclose(np.concatenate(chunks), due, atol=1e-5)
    assert "agreed in" in cli("verify", tmp_path).stdout
