"""Recurrent layers and the short-time Fourier transform."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import linear

from remodeler.ir import ops
from remodeler.ir.runtime.kernels.registry import Kernel, Site, ints, kernel


@kernel(ops.Recurrent)
def _recurrent(op: ops.Recurrent, site: Site) -> Kernel:
    def run(x: Tensor, *rest: Tensor) -> list[Tensor]:
        weights, states, lengths = rest[:4], rest[4 : 4 + op.states], rest[4 + op.states :]
        if lengths and ((lengths[0] < 0) | (lengths[0] > len(x))).any():
            raise ValueError(f"a length is outside 0 to {len(x)}")
        is_ragged = lengths and (lengths[0] < len(x)).any()
        if is_ragged or op.cell == "gru_reset_first" or not x.numel():
            return _step_by_step(op, x, weights, states, lengths)
        initial = [state[None].contiguous() for state in states]
        y, *finals = getattr(torch, op.cell)(
            x,
            initial if op.cell == "lstm" else initial[0],
            [each.contiguous() for each in weights],
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=False,
            bidirectional=False,
            batch_first=False,
        )
        return [y, *(final[0].clone() for final in finals)]

    return run


def _step_by_step(
    op: ops.Recurrent,
    x: Tensor,
    weights: Sequence[Tensor],
    states: Sequence[Tensor],
    lengths: Sequence[Tensor],
) -> list[Tensor]:
    y = x.new_zeros((len(x), *states[0].shape))
    for time, item in enumerate(x):
        if op.cell == "lstm":
            new: Sequence[Tensor] = torch.lstm_cell(item, list(states), *weights)
        elif op.cell == "gru_reset_first":
            new = [_gru_reset_first(item, states[0], *weights)]
        else:
            new = [getattr(torch, f"{op.cell}_cell")(item, states[0], *weights)]
        runs = (time < lengths[0])[:, None] if lengths else torch.tensor(True)
        y[time] = torch.where(runs, new[0], 0)
        states = [torch.where(runs, a, b) for a, b in zip(new, states, strict=True)]
    return [y, *(state.clone() for state in states)]


def _gru_reset_first(x: Tensor, h: Tensor, *weights: Tensor) -> Tensor:
    (w, r, w_bias, r_bias), gated = weights, 2 * h.shape[1]
    given = linear(x, w, w_bias)
    reset, update = (given[:, :gated] + linear(h, r[:gated], r_bias[:gated])).sigmoid().chunk(2, 1)
    new = (given[:, gated:] + linear(reset * h, r[gated:], r_bias[gated:])).tanh()
    return torch.lerp(new, h, update)


@kernel(ops.Stft)
def _stft(op: ops.Stft, site: Site) -> Kernel:
    length, step = ints((op.length, op.step))

    def run(signal: Tensor, window: Tensor | None = None) -> Tensor:
        wide = signal.double()  # a small bin would carry the rounding of the large ones
        is_real = wide.shape[2] == 1
        samples = wide[..., 0] if is_real else torch.complex(wide[..., 0], wide[..., 1])
        frames = samples.unfold(1, length, step)
        if window is not None:
            frames = frames * window
        if is_real and op.onesided:
            spectrum = torch.fft.rfft(frames)
        else:
            spectrum = torch.fft.fft(frames)[..., : length // 2 + 1 if op.onesided else length]
        return torch.view_as_real(spectrum.resolve_conj()).to(signal.dtype)

    return run
