"""Refuses the models whose subnets, run one after another, would not equal the model."""

from __future__ import annotations

from typing import Any

from nemo.collections.asr import models, modules

from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import listing, quoted

LOSSES = ("loss", "eval_loss")  # parts that only training uses
_PARTS = ("preprocessor", "encoder", "decoder", "joint", "ctc_decoder")


def require_supported(model: Any, preprocess: bool, streams: bool) -> None:
    if reason := _objection(model):
        raise RemodelerError(
            f"this {type(model).__name__} is not supported, since {reason}: "
            "return its parts as `rm.Subnet`s from a factory, and name that as file.py:factory"
        )
    encoder = model.encoder
    cached = encoder.streaming_cfg.last_channel_cache_size if streams else 0
    if cached and cached >= encoder.pos_emb_max_len:
        raise RemodelerError(
            "this encoder is set to export its caches, but they are longer than its positional "
            "table: bound its `att_context_size`, or call `setup_streaming_params` in a factory; "
            "--offline-encoder leaves the caches out"
        )
    # A clip classifier has one too, but uses it in training alone.
    crops = isinstance(model, models.EncDecFrameClassificationModel) and model.crop_or_pad
    if preprocess and crops:
        raise RemodelerError(
            "this model crops its features at random (`crop_or_pad_augment`), which an export "
            "cannot: make them yourself, and pass --skip-preprocessor"
        )


def _objection(model: Any) -> str | None:
    if isinstance(model, models.EncDecRNNTModel):
        head = modules.RNNTDecoder
    elif isinstance(model, models.EncDecCTCModel):
        head = modules.ConvASRDecoder
    elif isinstance(model, models.EncDecSpeakerLabelModel):
        head = modules.ConvASRDecoderClassification
    elif isinstance(model, models.EncDecFrameClassificationModel):
        head = object
    else:
        return "it is no transducer, CTC or classification model"
    if not getattr(model.forward, "__module__", "").startswith("nemo."):
        return "its `forward` is not NeMo's, and no subnet would run it"
    kinds = {"encoder": modules.ConformerEncoder | modules.ConvASREncoder, "decoder": head}
    for name, kind in kinds.items():
        if not isinstance(part := getattr(model, name), kind):
            return f"its {name} is a {quoted(type(part).__name__)}"
    # Such as the layer by which a prompted model joins its encoder to its decoder.
    parts = (part for name, part in model.named_children() if name in (*_PARTS, *LOSSES))
    known = {id(weight) for part in parts for weight in part.parameters()}
    strays = {name.split(".")[0] for name, w in model.named_parameters() if id(w) not in known}
    return f"no subnet would hold the weights of {listing(sorted(strays))}" if strays else None
