"""A cache-aware encoder, step by step through its exported caches."""

import numpy as np
import pytest
import torch

import remodeler as rm
from corpus import nemo_models as building
from remodeler.schema.state_pairs import likely_states
from tests.ir.running import assert_same, noise
from tests.providers.nemo.running import TARGETS, runners
from tests.support import shapes

pytestmark = pytest.mark.models
BEFORE, CHUNK = 9, 24


@pytest.fixture(scope="module")
def model():
    encoder = building.conformer(**building.STREAMING)
    return building.transducer(preprocessor=building.mel(normalize="NA"), encoder=encoder).eval()


@pytest.fixture(scope="module")
def encoder(model):
    return {"encoder": rm.NemoProvider().load(model)["encoder"]}


def test_the_caches_come_out_as_they_go_in(encoder):
    (signature,) = rm.NemoProvider().discover_signatures(encoder)
    inputs, outputs = shapes(signature.inputs), shapes(signature.outputs)
    assert list(inputs)[2:] == ["cache_last_channel", "cache_last_time", "cache_last_channel_len"]
    assert list(outputs.values())[2:] == list(inputs.values())[2:]
    assert outputs["outputs"] == ["AUDIO_SIGNAL__BATCH", 48, "(AUDIO_SIGNAL__TIME + 6)//8 - 1"]
    assert signature.symbols["AUDIO_SIGNAL__TIME"].default == BEFORE + CHUNK


def own_stream(model, features):
    from nemo.collections.asr.parts.utils.streaming_utils import CacheAwareStreamingAudioBuffer

    buffer = CacheAwareStreamingAudioBuffer(model, pad_and_drop_preencoded=True)
    buffer.append_processed_signal(torch.tensor(features))
    caches, steps = model.encoder.get_initial_cache_state(batch_size=1), []
    with torch.no_grad():
        for chunk, length in buffer:
            step, _, *caches = model.encoder.cache_aware_stream_step(chunk, length, *caches)
            steps.append(step)
    return torch.cat(steps, 2).numpy()


@pytest.mark.parametrize("target", TARGETS)
def test_it_streams_as_nemo_does(tmp_path, model, encoder, target):
    (raw,) = rm.NemoProvider().discover_signatures(encoder)
    registry = {"encoder": {"states": likely_states(raw)}}
    (result,) = rm.export(encoder, registry, to=target, output=tmp_path)
    contract = result.signature
    assert list(contract.states.items()) == [
        (a.name, b.name) for a, b in zip(contract.inputs[2:], contract.outputs[2:], strict=True)
    ]
    assert any("fed back over" in note for note in result.verification.notes)
    run = runners([result])["encoder"]
    features = noise(1, building.FEATURES, 5 * CHUNK + 11)
    padded = np.pad(features, [(0, 0), (0, 0), (BEFORE, 0)])
    caches = [np.zeros((1, *t.shape[1:]), t.dtype) for t in result.signature.inputs[2:]]
    steps = []
    for start in range(0, features.shape[2], CHUNK):
        chunk = padded[:, :, start : start + BEFORE + CHUNK].copy()
        step, _, *caches = run(chunk, np.int64([chunk.shape[2]]), *caches)
        steps.append(step)
    assert_same([np.concatenate(steps, 2)], [own_stream(model, features)])


def test_the_offline_encoder_takes_a_whole_utterance(tmp_path, model):
    (result,) = rm.export(
        model, to="onnx", output=tmp_path, subnets=["encoder"], offline_encoder=True
    )
    assert [tensor.name for tensor in result.signature.inputs] == ["audio_signal", "length"]
    features, length = noise(1, building.FEATURES, 5 * CHUNK + 11), np.int64([5 * CHUNK + 11])
    with torch.no_grad():
        own, _ = model.encoder(audio_signal=torch.tensor(features), length=torch.tensor(length))
    assert_same(runners([result])["encoder"](features, length)[:1], [own.numpy()])
