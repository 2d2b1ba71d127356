"""docs/sherpa-onnx.md, followed with the real package."""

import numpy as np
import pytest
import torch

from corpus import nemo_models as building
from tests.walkthrough import run_commands

pytestmark = pytest.mark.models


def sherpa_features(audio):
    """sherpa-onnx does not show its features, so the library inside it computes them again."""
    import kaldi_native_fbank

    options = kaldi_native_fbank.FbankOptions()
    frames, mel = options.frame_opts, options.mel_opts
    frames.dither, frames.remove_dc_offset, frames.snip_edges = 0, False, False
    mel.num_bins, mel.low_freq, mel.high_freq, mel.is_librosa = building.FEATURES, 0, -400, True
    bank = kaldi_native_fbank.OnlineFbank(options)
    bank.accept_waveform(16000, audio)
    bank.input_finished()
    found = np.stack([bank.get_frame(i) for i in range(bank.num_frames_ready)])
    return torch.tensor(((found - found.mean(0)) / (found.std(0) + 1e-5)).T[None])


def test_sherpa_onnx_gives_nemos_tokens_for_the_same_features(tmp_path):
    model = building.transducer(tdt=False, vocabulary=28).eval()
    model.save_to(str(tmp_path / "asr.nemo"))
    np.save(tmp_path / "speech.npy", audio := building.speech(20480, 2).numpy())
    printed = run_commands("docs/sherpa-onnx.md", tmp_path)["python recognize.py speech.npy"]

    features = sherpa_features(audio)
    length = torch.tensor([features.shape[2]])
    with torch.no_grad():
        encoded = model(processed_signal=features, processed_signal_length=length)
        (found,) = model.decoding.rnnt_decoder_predictions_tensor(*encoded, return_hypotheses=True)
    due = list(map(int, found.y_sequence))
    assert list(map(int, printed.split())) == due
    assert len(set(due)) > 5
