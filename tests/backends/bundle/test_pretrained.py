"""Under node, transformers.js gives transformers' results from our bundles."""

import subprocess
import wave

import numpy as np
import pytest
import torch

import remodeler as rm
from tests.support import cli

pytestmark = pytest.mark.models


def bundled(name, folder):
    results = rm.export(f"hf:{name}", to="onnx", output=folder, bundle="transformers.js")
    assert {result.verification.status for result in results} == {"verified"}
    assert cli("verify", folder, "--strict").exit_code == 0
    return folder


def test_minilm(node, tmp_path):
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    texts = ["The café opens at 9:30, doesn't it?", "Short.", "東京 is far from Zürich"]
    pooled, own = node(
        """
        const embed = await lib.pipeline("feature-extraction", given.folder);
        const pooled = await embed(given.texts, {pooling: "mean", normalize: true});
        const outputs = await embed.model(embed.tokenizer(given.texts, {padding: true}));
        return [pooled.tolist(), outputs.sentence_embedding.tolist()];
        """,
        folder=bundled(name, tmp_path),
        texts=texts,
    )
    tokens = AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
    states = AutoModel.from_pretrained(name)(**tokens).last_hidden_state.detach()
    expected = torch.nn.functional.normalize((states * tokens.attention_mask[..., None]).sum(1))
    np.testing.assert_allclose([pooled, own], [expected.numpy()] * 2, atol=1e-5)


def test_whisper(node, tmp_path):
    from transformers import AutoProcessor, WhisperForConditionalGeneration

    name, path = "openai/whisper-tiny", tmp_path / "speech.wav"
    subprocess.run(["espeak-ng", "-w", path, "Hello, how are you today?"], check=True)
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
        times = np.arange(0, len(samples), file.getframerate() / 16000)
    audio = np.interp(times, np.arange(len(samples)), samples).astype(np.float32)
    text, timed, projected = node(
        """
        const listen = await lib.pipeline("automatic-speech-recognition", given.folder);
        const decoder = listen.model.sessions.decoder_model_merged, projected = [];
        const run = decoder.run.bind(decoder);
        decoder.run = async (...call) => {
            const outputs = await run(...call);
            projected.push(outputs["present.0.encoder.key"].dims[2]);
            return outputs;
        };
        const audio = Float32Array.from(given.audio);
        const {text} = await listen(audio, {language: "en"}), calls = [...projected];
        return [text, await listen(audio, {language: "en", return_timestamps: true}), calls];
        """,
        folder=bundled(name, tmp_path / "out"),
        audio=audio.tolist(),
    )
    processor = AutoProcessor.from_pretrained(name)
    features = processor(audio, sampling_rate=16000, return_tensors="pt").input_features
    model = WhisperForConditionalGeneration.from_pretrained(name)
    for got, has_times in ((text, False), (timed["text"], True)):
        (tokens,) = model.generate(features, language="en", return_timestamps=has_times)
        assert got == processor.decode(tokens, skip_special_tokens=True)
    assert text.strip() == "Hello, how are you today?"
    assert projected[0] == 1500 and set(projected[1:]) == {0}


def test_smollm2(node, tmp_path):
    from transformers import pipeline

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    questions = ["What is the capital of France?", "Count from 1 to 5, and then say why."]
    chats = [[{"role": "user", "content": each}] for each in questions]
    answers = node(
        """
        const chat = await lib.pipeline("text-generation", given.folder);
        const answers = [];
        for (const each of given.chats) {  // in a batch, the library goes on past a row's end
            const [answer] = await chat(each, {max_new_tokens: 20, do_sample: false});
            answers.push(answer.generated_text.at(-1).content);
        }
        return answers;
        """,
        folder=bundled(name, tmp_path),
        chats=chats,
    )
    own = pipeline("text-generation", name, dtype=torch.float32)
    expected = [own(chat, max_new_tokens=20, do_sample=False)[0] for chat in chats]
    assert answers == [each["generated_text"][-1]["content"] for each in expected]
