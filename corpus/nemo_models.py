"""Real NeMo models, built small from a configuration, with seeded random weights."""

import torch

MODULES = "nemo.collections.asr.modules"
LABELS = list("abcdefghijklmnopqrstuvwxyz '")
DURATIONS = [0, 1, 2, 3, 4]
FEATURES, WIDTH, HIDDEN = 32, 48, 40

STREAMING = {
    "att_context_style": "chunked_limited",
    "att_context_size": [6, 2],
    "causal_downsampling": True,
    "conv_context_size": "causal",
    "conv_norm_type": "layer_norm",
}


def mel(**changes):
    return {
        "_target_": f"{MODULES}.AudioToMelSpectrogramPreprocessor",
        "features": FEATURES,
        "window_size": 0.025,
        "window_stride": 0.01,
        "n_fft": 512,
        "normalize": "per_feature",
        "dither": 1e-5,
        "pad_to": 16,
    } | changes


def conformer(**changes):
    """Parakeet's encoder, but for its sizes."""
    return {
        "_target_": f"{MODULES}.ConformerEncoder",
        "feat_in": FEATURES,
        "d_model": WIDTH,
        "n_layers": 2,
        "n_heads": 2,
        "subsampling": "dw_striding",
        "subsampling_factor": 8,
        "subsampling_conv_channels": 8,
        "self_attention_model": "rel_pos",
        "conv_kernel_size": 9,
        "xscaling": False,
        "use_bias": False,
    } | changes


def convolutional(**changes):
    """MarbleNet's kinds of block. `changes` go to the middle one."""
    plain = {"repeat": 1, "stride": [1], "dilation": [1], "dropout": 0.1, "residual": False}
    return {
        "_target_": f"{MODULES}.ConvASREncoder",
        "feat_in": FEATURES,
        "activation": "relu",
        "conv_mask": True,
        "jasper": [
            plain | {"filters": 24, "kernel": [11], "stride": [2], "separable": True},
            plain | {"filters": 16, "kernel": [13], "repeat": 2, "residual": True} | changes,
            plain | {"filters": WIDTH, "kernel": [5], "dilation": [2], "separable": True},
        ],
    }


def transducer(
    *,
    tdt=True,
    hybrid=False,
    preprocessor=None,
    encoder=None,
    hidden=HIDDEN,
    vocabulary=0,
    **decoder,
):
    encoder = encoder or conformer()
    width = encoder.get("feat_out", encoder.get("d_model", WIDTH))
    config = {
        "labels": list(map(str, range(vocabulary))) or LABELS,
        "preprocessor": preprocessor or mel(),
        "encoder": encoder,
        "model_defaults": {"enc_hidden": width, "pred_hidden": hidden},
        "decoder": {
            "_target_": f"{MODULES}.RNNTDecoder",
            "prednet": {"pred_hidden": hidden, "pred_rnn_layers": 2, "dropout": 0.2},
        }
        | decoder,
        "joint": {
            "_target_": f"{MODULES}.RNNTJoint",
            "jointnet": {"joint_hidden": HIDDEN, "activation": "relu", "dropout": 0.2},
            "fuse_loss_wer": True,
            "fused_batch_size": 4,
        },
        "decoding": {"strategy": "greedy", "greedy": {"max_symbols": 10}},
        "loss": {"loss_name": "pytorch"},
    }
    if tdt:
        config["joint"]["num_extra_outputs"] = len(DURATIONS)
        config["decoding"] |= {"model_type": "tdt", "durations": DURATIONS}
        config["loss"] = {
            "loss_name": "tdt_pytorch",
            "tdt_pytorch_kwargs": {"durations": DURATIONS},
        }
    if hybrid:
        config["aux_ctc"] = {"decoder": _ctc_head(), "decoding": {"strategy": "greedy"}}
    return _built("EncDecHybridRNNTCTCModel" if hybrid else "EncDecRNNTModel", config)


def ctc(preprocessor=None, encoder=None):
    parts = {"preprocessor": preprocessor or mel(), "encoder": encoder or conformer()}
    return _built("EncDecCTCModel", {**parts, "decoder": _ctc_head()})


def with_tokenizer(model, folder):
    """A transducer of the class that NVIDIA's checkpoints have, with its tokenizer's files."""
    import sentencepiece

    words = [a + b + c for a in "abc" for b in "def" for c in "ghi"]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(words),
        model_prefix=str(folder / "tokenizer"),
        model_type="bpe",
        vocab_size=len(LABELS),
    )
    (folder / "vocab.txt").write_text("\n".join(words))
    config = {key: model.cfg[key] for key in model.cfg if key not in ("target", "labels")}
    return _built("EncDecRNNTBPEModel", config | {"tokenizer": {"dir": str(folder), "type": "bpe"}})


def vad(preprocessor=None, encoder=None):
    """One verdict for a whole clip."""
    head = {"_target_": f"{MODULES}.ConvASRDecoderClassification", "feat_in": WIDTH}
    config = _classifier(head | {"num_classes": 2}, preprocessor, encoder)
    return _built("EncDecClassificationModel", config)


def frame_vad(preprocessor=None):
    head = {
        "_target_": "nemo.collections.common.parts.MultiLayerPerceptron",
        "hidden_size": WIDTH,
        "num_classes": 2,
        "num_layers": 1,
        "log_softmax": False,
    }
    return _built("EncDecFrameClassificationModel", _classifier(head, preprocessor))


def speaker():
    head = {"_target_": f"{MODULES}.SpeakerDecoder", "feat_in": WIDTH, "num_classes": 2}
    return _built("EncDecSpeakerLabelModel", _classifier(head))


def speech(samples, seed=0):
    """Tones that change every 50 ms, over a little noise."""
    random = torch.Generator().manual_seed(seed)
    pitch = torch.rand(samples // 800 + 1, generator=random).repeat_interleave(800)[:samples]
    return torch.sin(torch.cumsum(pitch * 2, 0)) / 2 + torch.randn(samples, generator=random) / 20


def _classifier(head, preprocessor=None, encoder=None):
    return {
        "labels": ["background", "speech"],
        "preprocessor": preprocessor or mel(normalize="None"),
        "encoder": encoder or convolutional(),
        "decoder": head,
        "train_ds": None,
    }


def _ctc_head():
    return {
        "_target_": f"{MODULES}.ConvASRDecoder",
        "feat_in": WIDTH,
        "num_classes": len(LABELS),
        "vocabulary": LABELS,
    }


def _built(kind, config):
    """In training mode, as NeMo makes it."""
    from nemo.collections.asr import models
    from omegaconf import OmegaConf

    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        model = getattr(models, kind)(OmegaConf.create({"sample_rate": 16000, **config}))
        # These start at 0 or 1, where a fault in their use would not show.
        for name, tensor in model.state_dict().items():
            if "pos_bias" in name:
                tensor += torch.rand_like(tensor) / 4
        _calibrate(model)
    return model


def _calibrate(model):
    """Untrained, a model all but ignores its input, and any export of it would pass."""
    for name, tensor in model.named_parameters():
        if "pre_encode" in name and name.endswith("weight"):
            tensor *= 2.5
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm1d):
            norm.momentum = 1.0
    audio = torch.stack([speech(16000, seed) for seed in (1, 2)])
    features, length = model.preprocessor(input_signal=audio, length=torch.tensor([16000] * 2))
    encoded, _ = model.encoder(audio_signal=features, length=length)
    if joint := getattr(model, "joint", None):
        joint.enc.weight *= 4
        joint.enc.bias.copy_(-joint.enc.weight @ encoded.mean((0, 2)))
        joint.pred.weight *= 32
        blank = model.decoder.blank_idx
        predicted, _ = model.decoder.predict(torch.randint(blank, (2, 20)))
        scores = joint.joint(encoded.transpose(1, 2), predicted)
        joint.joint_net[-1].bias -= scores.mean((0, 1, 2))  # so that every token has its chance
        joint.joint_net[-1].bias[blank] += scores.std((0, 1, 2)).mean()
