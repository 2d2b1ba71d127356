"""Describes a model's inputs as a layout, and makes valid values for one at any size."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from remodeler.model.sizes import SymbolRange

Tensors = dict[str, torch.Tensor]

_EXAMPLE = {"BATCH": 2, "SEQ": 7, "HEIGHT": 224, "WIDTH": 224, "SAMPLES": 4000, "FRAMES": 100}
_EXAMPLE |= {"CHOICES": 3, "QUERIES": 3, "TARGET": 5}
_COUNTS = ("BATCH", "CHOICES", "QUERIES")


@dataclass(frozen=True)
class Layout:
    """`values` are valid inputs that a processor gave. Each text must have an `end_token`."""

    shapes: Mapping[str, tuple[str | int, ...]]
    ranges: Mapping[str, SymbolRange] = field(default_factory=dict)
    values: Mapping[str, torch.Tensor] = field(default_factory=dict)
    end_token: int | None = None

    @property
    def axes(self) -> dict[str, dict[int, str]]:
        return {
            name: {axis: dim for axis, dim in enumerate(shape) if isinstance(dim, str)}
            for name, shape in self.shapes.items()
        }

    @property
    def lengths(self) -> list[str]:
        """Its symbols, but for those that count whole samples."""
        names = (name for axes in self.axes.values() for name in axes.values())
        return [name for name in dict.fromkeys(names) if name not in _COUNTS]

    @property
    def sizes(self) -> dict[str, int]:
        """Those of its example."""
        return _EXAMPLE | {
            dim: tensor.shape[axis]
            for name, tensor in self.values.items()
            for axis, dim in self.axes[name].items()
            if dim != "BATCH"
        }

    def with_end_token(self, model: Any) -> Layout:
        """As it is, where the model has none in its vocabulary."""
        end = setting(model.config.get_text_config(), "eos_token_id")
        is_known = isinstance(end, int) and end < vocabulary_size(model)
        return replace(self, end_token=end) if is_known else self

    def example(self, model: Any, sizes: Mapping[str, int] | None = None) -> Tensors:
        known, inputs = {**self.sizes, **(sizes or {})}, {}
        for name, dims in self.shapes.items():
            shape = [known[dim] if isinstance(dim, str) else dim for dim in dims]
            is_given = name in self.values
            inputs[name] = (
                _tiled(self.values[name], shape) if is_given else _made(model, name, shape)
            )
        if self.end_token is not None:
            _end_texts(inputs, self.end_token)
        return inputs


def _tiled(tensor: torch.Tensor, shape: list[int]) -> torch.Tensor:
    for axis, size in enumerate(shape):
        places = torch.arange(size, device=tensor.device) % tensor.shape[axis]
        tensor = tensor.index_select(axis, places)
    return tensor


def _made(model: Any, name: str, shape: list[int]) -> torch.Tensor:
    if name.endswith("input_ids"):
        return token_ids(model, shape)
    if name.endswith("observed_mask"):
        return torch.ones(shape, dtype=model.dtype, device=model.device)
    if name.endswith(("_mask", "_ids", "_id", "_seq", "bbox", "timesteps")):
        return torch.full(shape, int(name.endswith("_mask")), device=model.device)
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return noise.to(model.device, model.dtype)


def _end_texts(inputs: Tensors, end_token: int) -> None:
    """Each row is shorter than the one before, and padded."""
    ids = inputs["input_ids"]
    ids[ids == end_token] += 1
    for row in range(len(ids)):
        last = (ids.shape[-1] - 1) // (row + 1)
        ids[row, ..., last] = end_token
        if "attention_mask" in inputs:
            inputs["attention_mask"][row, ..., last + 1 :] = 0


def token_ids(model: Any, shape: list[int]) -> torch.Tensor:
    """Ordinary tokens: the special ones lie at either end of a vocabulary."""
    count, random = vocabulary_size(model), torch.Generator().manual_seed(0)
    return torch.randint(count // 8, count // 2, shape, generator=random).to(model.device)


def vocabulary_size(model: Any) -> int:
    with suppress(AttributeError, NotImplementedError):
        return int(model.get_input_embeddings().num_embeddings)
    return int(model.config.get_text_config().vocab_size)


def most_positions(model: Any, config: Any) -> int | None:
    """The longest sequence, where the model has one."""
    own = model.call.__self__ if hasattr(model, "whole") else model
    for name, table in own.named_modules():
        # RoBERTa and similar models count positions from past the padding index.
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None:
            return int(table.weight.shape[0] - table.padding_idx - 1)
    if rescaled := first_rescaled_position(config):
        return rescaled
    most = setting(config, "max_target_positions", "max_position_embeddings", "max_seq_len")
    return most if isinstance(most, int) and most > 0 else None


def first_rescaled_position(config: Any) -> int | None:
    """From here on the model changes its rotary frequencies, which no trace follows."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return int(rope["original_max_position_embeddings"])
    return int(config.max_position_embeddings) if rope.get("rope_type") == "dynamic" else None


def takes(model: Any, parameter: str) -> bool:
    """A part of a model names the method that it calls."""
    return parameter in inspect.signature(getattr(model, "call", model.forward)).parameters


def was_trained_unmasked(config: Any) -> bool:
    """A model with group norm was trained on zero padding, and a mask makes it worse."""
    return bool(setting(config, "feat_extract_norm") == "group")


def setting(config: Any, *names: str) -> Any:
    return next((v for name in names if (v := getattr(config, name, None)) is not None), None)
