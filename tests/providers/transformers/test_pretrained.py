import runpy

import numpy as np
import onnxruntime
import pytest
import torch

import remodeler as rm
from tests.providers.transformers.test_sliding import sliding_mask, streamed
from tests.support import ROOT
from tests.walkthrough import run_commands

pytestmark = pytest.mark.models


def test_whisper_transcribes_as_in_transformers(tmp_path, monkeypatch):
    from transformers import WhisperForConditionalGeneration

    text = run_commands("docs/transformers.md", tmp_path)["python transcribe.py speech.wav"].strip()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["transcribe.py", "speech.wav"])
    script = runpy.run_path("transcribe.py")
    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    (tokens,) = model.generate(torch.tensor(script["mel"][None]), language="en", task="transcribe")
    assert text == script["processor"].decode(tokens, skip_special_tokens=True).strip()
    assert text == "Hello, how are you today?"


def test_distilgpt2_generates_the_same_tokens_through_its_cache(tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    inputs = {"input_ids": {"eval_symbols": {"BATCH": 1}}, "attention_mask": {"constant": 1}}
    registry = rm.Registry(subnets={"model": {"inputs": inputs}})
    (result,) = rm.export(f"hf:{name}", registry, to="onnx", output=tmp_path)
    prompt = AutoTokenizer.from_pretrained(name)("The best way to ship a", return_tensors="pt")
    expected = AutoModelForCausalLM.from_pretrained(name).generate(**prompt, max_new_tokens=20)

    session = onnxruntime.InferenceSession(result.path)
    past = {each.name: np.zeros((1, 12, 0, 64), np.float32) for each in session.get_inputs()[1:]}
    ids, generated = prompt.input_ids.numpy(), []
    for _ in range(20):
        logits, *present = session.run(None, {"input_ids": ids, **past})
        ids, past = logits[:, -1:].argmax(-1), dict(zip(past, present, strict=True))
        generated.append(ids.item())
    assert generated == expected[0, prompt.input_ids.shape[1] :].tolist()


@pytest.mark.parametrize(
    ("name", "input", "logits"),
    [
        (
            "facebook/wav2vec2-base-960h",
            "float32 [BATCH, SAMPLES]",
            "float32 [BATCH, (SAMPLES + 240)//320 - 1, 32]",
        ),
        ("microsoft/resnet-50", "float32 [BATCH, 3, HEIGHT, WIDTH]", "float32 [BATCH, 1000]"),
    ],
)
def test_a_pretrained_model_exports_and_verifies(tmp_path, name, input, logits):
    (result,) = rm.export(f"hf:{name}", to="onnx", output=tmp_path)
    assert list(map(str, (*result.signature.inputs, *result.signature.outputs))) == [input, logits]
    assert len(result.verification.sizes) >= 3


def test_smollm2_answers_from_two_static_graphs(tmp_path, monkeypatch):
    from transformers import AutoModelForCausalLM

    exported, answer = run_commands("docs/variants.md", tmp_path).values()
    assert "starting from those of `model.prefill`" in exported and "Paris" in answer
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["chat.py", "Name three rivers of Europe, in one sentence."])
    script = runpy.run_path("chat.py")
    prompt, tokens = script["prompt"], script["tokens"]
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    (own,) = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=200)
    assert len(prompt) > 32 and tokens == own[len(prompt) :].tolist()
    written = sum(path.stat().st_size for path in (tmp_path / "out").iterdir())
    assert written < 1.1 * sum(weight.nbytes for weight in model.parameters())

    assert "past a full window" in exported
    ids = np.array(script["tokenizer"]((ROOT / "README.md").read_text()).input_ids[:328])
    calls = [("out/model.prefill.onnx", 32)] * 10 + [("out/model.decode.onnx", 1)] * 8
    logits, firsts = streamed(calls, ids, 255)
    with torch.no_grad():
        due = model(torch.tensor(ids)[None], attention_mask=sliding_mask(firsts)).logits[0]
    lasts = np.cumsum([length for _, length in calls]) - 1
    np.testing.assert_allclose(logits, due[lasts], atol=2e-3)
