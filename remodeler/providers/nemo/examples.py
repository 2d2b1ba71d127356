"""Inputs for each kind of subnet, and the symbols of their axes."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from remodeler.model.naming import axis_symbol

BATCH = 2

_FRAMES = {0: "BATCH", 2: "TIME"}
_SEQUENCE = {0: "BATCH", 1: "TIME"}
_KINDS = {
    "input_signal": _SEQUENCE,
    "targets": _SEQUENCE,
    "audio_signal": _FRAMES,
    "encoder_output": _FRAMES,
    "encoder_outputs": _FRAMES,
    "decoder_outputs": _FRAMES,
    **{name: {1: "BATCH"} for name in ("states_0", "states_1", "input_states_1", "input_states_2")},
}


def axes_of(example: dict[str, Any]) -> dict[str, dict[int, str]]:
    """`<INPUT>__<KIND>`. An input that is not listed has a batch axis first, and no other."""
    names: list[str] = []
    for name, value in example.items():
        names += [f"{name}_{i}" for i in range(len(value))] if type(value) is tuple else [name]
    return {
        name: {
            axis: axis_symbol(name, kind, ())
            for axis, kind in _KINDS.get(name, {0: "BATCH"}).items()
        }
        for name in names
    }


class Inputs:
    """Seeded values, on the device and in the float type of a model's weights."""

    def __init__(self, like: Tensor) -> None:
        self.dtype, self.device = like.dtype, like.device
        self.random = torch.Generator().manual_seed(0)

    def floats(self, *shape: int) -> Tensor:
        return self._noise(shape).to(self.dtype)

    def integers(self, below: int, *shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
        drawn = torch.randint(below, shape, generator=self.random, dtype=dtype, device="cpu")
        return drawn.to(self.device)

    def lengths(self, longest: int, batch: int = BATCH, dtype: torch.dtype = torch.int64) -> Tensor:
        """Ragged, so that the padding masks are in use."""
        ragged = [longest - row * longest // (2 * batch) for row in range(batch)]
        return torch.tensor(ragged, dtype=dtype, device=self.device)

    def audio(self, samples: int = 8000) -> dict[str, Tensor]:
        """NeMo computes features in float32, whatever the weights are."""
        return {"input_signal": self._noise((BATCH, samples)) / 10, "length": self.lengths(samples)}

    def features(self, width: int, frames: int) -> dict[str, Tensor]:
        return {"audio_signal": self.floats(BATCH, width, frames), "length": self.lengths(frames)}

    def chunk(self, encoder: Any, sizes: dict[str, int]) -> dict[str, Tensor]:
        """With caches that are partly filled, as they are early in a stream."""
        frames = sizes["AUDIO_SIGNAL__TIME"]
        channel, time, _ = encoder.get_initial_cache_state(batch_size=1, device="meta")
        channel, time = channel.select(1, 0), time.select(1, 0)
        return {
            "audio_signal": self.floats(sizes["AUDIO_SIGNAL__BATCH"], encoder._feat_in, frames),
            "length": self.lengths(frames, sizes["LENGTH__BATCH"]),
            "cache_last_channel": self.floats(sizes["CACHE_LAST_CHANNEL__BATCH"], *channel.shape),
            "cache_last_time": self.floats(sizes["CACHE_LAST_TIME__BATCH"], *time.shape),
            "cache_last_channel_len": self.integers(
                channel.shape[1] + 1, sizes["CACHE_LAST_CHANNEL_LEN__BATCH"]
            ),
        }

    def labels(self, decoder: Any, count: int = 5) -> dict[str, Tensor]:
        targets = self.integers(decoder.blank_idx, BATCH, count, dtype=torch.int32)
        targets[:, 0] = decoder.blank_idx  # with which decoding starts
        return {"targets": targets, "target_length": self.lengths(count, dtype=torch.int32)}

    def states(self, decoder: Any) -> tuple[Tensor, ...]:
        """As the decoder gives them: a projected LSTM's differ from NeMo's initial ones."""
        with torch.no_grad():
            _, states = decoder.predict(self.labels(decoder)["targets"], add_sos=False)
        return tuple(states)

    def _noise(self, shape: tuple[int, ...]) -> Tensor:
        drawn = torch.randn(shape, generator=self.random, dtype=torch.float32, device="cpu")
        return drawn.to(self.device)
