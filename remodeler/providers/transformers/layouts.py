"""Proposes layouts for a model's inputs, from their names and the sizes in its config."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from remodeler.model.sizes import SymbolRange
from remodeler.providers.transformers.inputs import (
    Layout,
    most_positions,
    setting,
    takes,
    token_ids,
    was_trained_unmasked,
)
from remodeler.providers.transformers.processors import image_size, layouts_from_examples

_FEATURE_WIDTHS = ("feature_projection_input_dim", "input_feat_per_channel", "num_mel_bins")
_SIGNALS = ("input_values", "input_features", "spectrogram")


def proposed_layouts(model: Any, masked: bool) -> Iterator[Layout]:
    """The likeliest and widest first. Without `masked`, only text gets an attention mask."""
    if takes(model, "input_ids") and takes(model, "pixel_values"):
        yield from _texts_with_images(model)
    else:
        for layout in _of_main_input(model, masked and takes(model, "attention_mask")):
            yield layout
            if takes(model, "decoder_input_ids"):
                yield _with_target(model, layout)
    yield from layouts_from_examples(model)


def _of_main_input(model: Any, masked: bool) -> Iterator[Layout]:
    name, config = model.main_input_name, model.config
    if name == "input_ids":
        yield from _texts(model)
    elif name in ("pixel_values", "pixel_values_videos"):
        yield from _images(model, name)
    elif name in _SIGNALS:
        yield from _signals(getattr(config, "encoder_config", config), name, masked)
    elif name == "past_values":
        shape = ("BATCH", config.context_length, setting(config, "num_input_channels") or 1)
        masks = [each for each in ("past_observed_mask", "observed_mask") if takes(model, each)]
        yield Layout(dict.fromkeys((name, *masks), shape))
    elif name == "states":  # of an episode, with what was done in each and what was left to gain
        widths = {name: config.state_dim, "actions": config.act_dim, "returns_to_go": 1}
        steps = dict.fromkeys(("timesteps", "attention_mask"), ("BATCH", "SEQ"))
        yield Layout({key: ("BATCH", "SEQ", width) for key, width in widths.items()} | steps)
    elif name == "inputs":  # of any modality
        yield from _images(model, name)
        text = next(_texts(model))
        shapes = {name if key == "input_ids" else key: each for key, each in text.shapes.items()}
        yield replace(text, shapes=shapes, values={name: token_ids(model, [2, 7])})


def _texts(model: Any, rows: str = "BATCH") -> Iterator[Layout]:
    config = model.config.get_text_config()
    names = ["input_ids"]
    if takes(model, "attention_mask"):
        names.append("attention_mask")
    if takes(model, "token_type_ids") and (setting(config, "type_vocab_size") or 0) > 1:
        names.append("token_type_ids")
    has_choices = type(model).__name__.endswith("ForMultipleChoice")
    shapes: dict[str, tuple[str | int, ...]] = dict.fromkeys(
        names, (rows, "CHOICES", "SEQ") if has_choices else (rows, "SEQ")
    )
    if takes(model, "speaker_id") and (setting(config, "num_speakers") or 0) > 1:
        shapes["speaker_id"] = (1,)
    most = most_positions(model, config)
    plain = Layout(shapes, {"SEQ": SymbolRange(max=most)} if most else {})
    yield plain
    yield plain.with_end_token(model)


def _images(model: Any, name: str) -> Iterator[Layout]:
    config = getattr(model.config, "vision_config", None) or model.config
    frames = setting(config, "num_frames", "frames_per_clip")
    lead = ("BATCH", frames) if frames else ("BATCH",)
    channels = setting(config, "num_channels") or 3
    yield Layout({name: (*lead, channels, "HEIGHT", "WIDTH")})
    yield Layout({name: (*lead, channels, *image_size(model))})


def _texts_with_images(model: Any) -> Iterator[Layout]:
    """A detector takes several texts for an image, and other models one."""
    batches: list[tuple[str, str | int]] = [("BATCH", "BATCH")]
    if type(model).__name__.endswith("ForObjectDetection"):
        batches.insert(0, ("QUERIES", 1))
    for image in _images(model, "pixel_values"):
        for rows, images in batches:
            pixels = {"pixel_values": (images, *image.shapes["pixel_values"][1:])}
            for text in _texts(model, rows):
                yield replace(text, shapes={**text.shapes, **pixels})


def _signals(config: Any, name: str, masked: bool) -> Iterator[Layout]:
    def over(length: str, *rest: int, with_mask: bool = masked) -> Layout:
        mask = {"attention_mask": ("BATCH", length)} if with_mask else {}
        return Layout({name: ("BATCH", length, *rest), **mask})

    width = setting(config, *_FEATURE_WIDTHS, "model_in_dim")
    if width is None:
        yield over("SAMPLES", with_mask=masked and not was_trained_unmasked(config))
        yield Layout({name: ("BATCH", setting(config, "audio_channels") or 1, "SAMPLES")})
        return
    yield over("FRAMES", width)
    if positions := setting(config, "max_source_positions"):
        yield Layout({name: ("BATCH", width, 2 * positions)})
    if frames := setting(config, "max_length"):
        yield Layout({name: ("BATCH", frames, width)})
    yield over("SAMPLES")  # the width may be that of what the model gives


def _with_target(model: Any, layout: Layout) -> Layout:
    """An encoder-decoder that does not generate takes its whole target at once."""
    most = most_positions(model.get_decoder(), model.config)
    return replace(
        layout,
        shapes={**layout.shapes, "decoder_input_ids": ("BATCH", "TARGET")},
        ranges={**layout.ranges, **({"TARGET": SymbolRange(max=most)} if most else {})},
    )
