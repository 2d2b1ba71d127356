"""Each kind of model, as its exported subnets in a row, beside NeMo's own run of the whole."""

import numpy as np
import pytest
import torch

import remodeler as rm
from corpus import nemo_models as building
from tests.ir.running import assert_same
from tests.providers.nemo.running import TARGETS, runners

pytestmark = pytest.mark.models
AUDIO = torch.stack([building.speech(24000, seed) for seed in (3, 4, 5)])
LENGTHS = torch.tensor([24000, 14000, 19000])
UNPADDED = building.mel(pad_to=0, normalize="None")  # a clip's verdict averages over padding too
ONE_LAYER = building.conformer(n_layers=1)
LOCAL = building.conformer(
    n_layers=1, self_attention_model="rel_pos_local_attn", att_context_size=[4, 2]
)


def restored(model, folder):
    model.save_to(str(folder / "model.nemo"))
    return rm.NemoProvider().load(folder / "model.nemo")


def encoded_by(run):
    return run["encoder"](*run["preprocessor"](AUDIO.numpy(), LENGTHS.numpy()))


def own_run(model):
    with torch.no_grad():
        return model.eval()(input_signal=AUDIO, input_signal_length=LENGTHS)


@pytest.mark.parametrize(
    ("build", "targets"),
    [
        (lambda: building.ctc(UNPADDED, ONE_LAYER), ["onnx"]),
        (lambda: building.ctc(UNPADDED, building.convolutional(se=True)), ["nnef"]),
        (lambda: building.ctc(UNPADDED, LOCAL), ["onnx"]),
        (lambda: building.vad(UNPADDED), TARGETS),
        (lambda: building.frame_vad(UNPADDED), ["ir"]),
    ],
    ids=["conformer-ctc", "convolutional-ctc", "local-attention", "vad", "frame-vad"],
)
def test_a_padded_batch_is_scored_as_by_nemo(tmp_path, build, targets):
    model = build()
    subnets, own = restored(model, tmp_path), own_run(model)
    expected = (own[0] if isinstance(own, tuple) else own).numpy()
    assert np.abs(expected[0] - expected[1]).max() > 0.05
    for target in targets:
        run = runners(rm.export(subnets, to=target, output=tmp_path / target))
        assert list(run) == ["preprocessor", "encoder", "decoder"]
        assert_same(run["decoder"](encoded_by(run)[0]), [expected], 1e-3)


def greedy_tokens(decoder_joint, frames):
    blank, tokens = len(building.LABELS), []
    states = [np.zeros((2, 1, building.HIDDEN), np.float32)] * 2
    for time in range(frames.shape[1]):
        for _ in range(10):
            last = np.int32([tokens[-1:] or [blank]])
            scores, _, *after = decoder_joint(frames[None, :, [time]], last, np.int32([1]), *states)
            assert [each.shape for each in after] == [each.shape for each in states]
            if scores.argmax() == blank:
                break
            tokens, states = [*tokens, int(scores.argmax())], after
    return tokens


def own_tokens(model, encoded, lengths):
    hypotheses = model.decoding.rnnt_decoder_predictions_tensor(encoded, lengths)
    tokens = [each.y_sequence.tolist() for each in hypotheses]
    assert all(len(set(each)) > 2 for each in tokens)
    return tokens


def test_a_hybrid_model_has_both_decoders(tmp_path):
    model = building.transducer(
        tdt=False, hybrid=True, preprocessor=building.mel(pad_to=0), encoder=ONE_LAYER
    )
    run = runners(rm.export(restored(model, tmp_path), to="onnx", output=tmp_path))
    assert list(run) == ["preprocessor", "encoder", "decoder_joint", "ctc_decoder"]
    (encoded, lengths), own = encoded_by(run), own_run(model)
    assert [
        greedy_tokens(run["decoder_joint"], frames[:, :length])
        for frames, length in zip(encoded, lengths, strict=True)
    ] == own_tokens(model, *own)
    expected = model.ctc_decoder(encoder_output=own[0]).detach().numpy()
    assert_same(run["ctc_decoder"](encoded), [expected], 1e-3)


def test_a_file_with_a_tokenizer_loads(tmp_path):
    subnets = restored(building.with_tokenizer(building.transducer(), tmp_path), tmp_path)
    assert list(subnets) == ["preprocessor", "encoder", "decoder_joint"]
    scores = subnets["decoder_joint"].signature.outputs[0]
    assert scores.shape[-1] == len(building.LABELS) + 1 + len(building.DURATIONS)


@pytest.mark.parametrize("blank_as_pad", [True, False])
@pytest.mark.parametrize("target", TARGETS)
def test_an_rnnt_decodes_through_decoder_joint(tmp_path, target, blank_as_pad):
    model = building.transducer(tdt=False, blank_as_pad=blank_as_pad)
    (result,) = rm.export(model, to=target, output=tmp_path, subnets=["decoder_joint"])
    assert [
        [t.name for t in each] for each in (result.signature.inputs, result.signature.outputs)
    ] == [
        ["encoder_outputs", "targets", "target_length", "input_states_1", "input_states_2"],
        ["outputs", "prednet_lengths", "output_states_1", "output_states_2"],
    ]
    encoded, lengths = own_run(model)
    tokens = greedy_tokens(runners([result])["decoder_joint"], encoded[0, :, : lengths[0]].numpy())
    assert tokens == own_tokens(model, encoded, lengths)[0]
