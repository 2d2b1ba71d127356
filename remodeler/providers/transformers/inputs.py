"""Finds a model's inputs. Its config proposes a layout, and a run must confirm it."""

from __future__ import annotations

import inspect
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from remodeler.model.errors import cause_of
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import quoted
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.transformers.unsupported import Unsupported

Tensors = dict[str, torch.Tensor]

_EXAMPLE = {"BATCH": 2, "SEQ": 7, "HEIGHT": 224, "WIDTH": 224, "SAMPLES": 4000, "FRAMES": 100}
_OTHER = {"BATCH": 1, "SEQ": 12, "HEIGHT": 256, "WIDTH": 192, "SAMPLES": 4800, "FRAMES": 120}
_FEATURE_WIDTHS = ("feature_projection_input_dim", "input_feat_per_channel", "num_mel_bins")


@dataclass(frozen=True)
class Layout:
    shapes: Mapping[str, tuple[str | int, ...]]
    ranges: Mapping[str, SymbolRange] = field(default_factory=dict)

    @property
    def axes(self) -> dict[str, dict[int, str]]:
        return {
            name: {axis: dim for axis, dim in enumerate(shape) if isinstance(dim, str)}
            for name, shape in self.shapes.items()
        }

    @property
    def lengths(self) -> list[str]:
        """Its symbols, but for the batch."""
        return [dim for dim in next(iter(self.shapes.values()))[1:] if isinstance(dim, str)]

    def example(self, model: Any, sizes: Mapping[str, int] = _EXAMPLE) -> Tensors:
        return {
            name: _values(model, name, [sizes[d] if isinstance(d, str) else d for d in shape])
            for name, shape in self.shapes.items()
        }


def find_layout(model: Any, run: Callable[[Tensors], object], *, masked: bool = True) -> Layout:
    """The first layout at which `run` works, and the least sizes at which it does.

    Without `masked`, only text gets an attention mask.
    """
    causes = []

    def runs(layout: Layout, sizes: Mapping[str, int]) -> bool:
        try:
            with restored(model):  # Swin, for one, shrinks its window for good on a small image
                run(layout.example(model, sizes))
        except Exception as error:
            causes.append(cause_of(error))
            return False
        return True

    def least(layout: Layout, name: str) -> int:
        def runs_at(size: int) -> bool:
            return runs(layout, _EXAMPLE | {"BATCH": 1, name: size})

        return 1 if runs_at(1) else bisect_left(range(_EXAMPLE[name]), True, lo=2, key=runs_at)

    for layout in _layouts(model, masked):
        if runs(layout, _EXAMPLE) and runs(layout, _OTHER):
            floors = {name: least(layout, name) for name in layout.lengths}
            raised = {
                name: layout.ranges.get(name, SymbolRange()).intersect(SymbolRange(min=floor))
                for name, floor in floors.items()
                if floor > 1
            }
            return replace(layout, ranges={**layout.ranges, **raised})
    kind = quoted(str(model.main_input_name))
    reason = f"it does not run on {kind} alone ({causes[-1]})" if causes else f"it takes {kind}"
    raise Unsupported(type(model).__name__, reason)


def token_ids(model: Any, shape: list[int]) -> torch.Tensor:
    """Ordinary tokens: the special ones lie at either end of a vocabulary."""
    count = model.get_input_embeddings().weight.shape[0]
    random = torch.Generator().manual_seed(0)
    return torch.randint(count // 8, count // 2, shape, generator=random).to(model.device)


def most_positions(model: Any, config: Any) -> int | None:
    """The longest sequence, where the model has one."""
    for name, table in model.named_modules():
        # RoBERTa and similar models count positions from past the padding index.
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None:
            return int(table.weight.shape[0] - table.padding_idx - 1)
    if rescaled := first_rescaled_position(config):
        return rescaled
    most = _setting(config, "max_target_positions", "max_position_embeddings", "max_seq_len")
    return most if isinstance(most, int) and most > 0 else None


def first_rescaled_position(config: Any) -> int | None:
    """From here on the model changes its rotary frequencies, which no trace follows."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return int(rope["original_max_position_embeddings"])
    return int(config.max_position_embeddings) if rope.get("rope_type") == "dynamic" else None


def takes(model: Any, parameter: str) -> bool:
    return parameter in inspect.signature(model.forward).parameters


def was_trained_unmasked(config: Any) -> bool:
    """A model with group norm was trained on zero padding, and a mask makes it worse."""
    return bool(_setting(config, "feat_extract_norm") == "group")


def _layouts(model: Any, masked: bool) -> Iterator[Layout]:
    name, config = model.main_input_name, getattr(model.config, "encoder_config", model.config)
    masked = masked and takes(model, "attention_mask")

    def over(length: str, *rest: int, with_mask: bool = masked) -> Layout:
        mask = {"attention_mask": ("BATCH", length)} if with_mask else {}
        return Layout({name: ("BATCH", length, *rest), **mask})

    if name == "input_ids":
        text = over("SEQ", with_mask=takes(model, "attention_mask"))
        has_types = (
            takes(model, "token_type_ids") and (_setting(config, "type_vocab_size") or 0) > 1
        )
        types = {"token_type_ids": ("BATCH", "SEQ")} if has_types else {}
        most = most_positions(model, config)
        yield Layout({**text.shapes, **types}, {"SEQ": SymbolRange(max=most)} if most else {})
    elif name == "pixel_values":
        channels, size = _setting(config, "num_channels") or 3, _setting(config, "image_size")
        yield Layout({name: ("BATCH", channels, "HEIGHT", "WIDTH")})
        if size:
            height, width = (size, size) if isinstance(size, int) else size[-2:]
            yield Layout({name: ("BATCH", channels, height, width)})
    elif name in ("input_values", "input_features"):
        width = _setting(config, *_FEATURE_WIDTHS)
        if width is None:
            yield over("SAMPLES", with_mask=masked and not was_trained_unmasked(config))
            return
        yield over("FRAMES", width)
        if positions := _setting(config, "max_source_positions"):
            yield Layout({name: ("BATCH", width, 2 * positions)})
        if frames := _setting(config, "max_length"):
            yield Layout({name: ("BATCH", frames, width)})


def _values(model: Any, name: str, shape: list[int]) -> torch.Tensor:
    if name == "input_ids":
        return token_ids(model, shape)
    if name.endswith(("_mask", "_ids", "bbox")):
        return torch.full(shape, int(name.endswith("_mask")), device=model.device)
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return noise.to(model.device, model.dtype)


def _setting(config: Any, *names: str) -> Any:
    return next((v for name in names if (v := getattr(config, name, None)) is not None), None)
