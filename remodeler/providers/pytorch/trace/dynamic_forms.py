"""Other words for the ops that freeze a size in a trace. They serve our tracer and the exporters.

Each takes its op's arguments, and gives None where no traced size is involved.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import SymFloat, SymInt, Tensor
from torch.nn import functional

from remodeler.providers.pytorch.trace.size_formulas import HALVING_FACTORS
from remodeler.providers.pytorch.trace.size_tensors import ROUNDER, example_in
from remodeler.torch_internals import assume, is_jit_tracing, is_known

Forms = dict[Any, Callable[..., Any]]
_POOL_AVERAGE = "kernel_size stride padding ceil_mode count_include_pad divisor_override"
_POOL_GREATEST = "kernel_size stride padding dilation ceil_mode return_indices"


def _is_traced(number: Any) -> bool:
    return isinstance(number, SymInt | SymFloat) or (
        isinstance(number, Tensor) and is_jit_tracing()
    )


def _linspace(start: Any, end: Any, steps: Any, *, dtype: Any = None, **named: Any) -> Any:
    """By the steps of torch's kernel, since `linspace(0, T - 1, 8).long()` shows their rounding."""
    dtype = dtype or torch.get_default_dtype()
    if not any(map(_is_traced, (start, end, steps))) or dtype.is_complex or "out" in named:
        return None
    index = torch.arange(steps, device=named.get("device"))
    own = torch.float32 if dtype.is_floating_point and dtype != torch.float64 else torch.float64
    # Of the ends, since a converter would multiply by the inverse of a constant divisor.
    zeros = (torch.zeros_like(index, dtype=own) + start + end) * 0
    start, end, last = zeros + start, zeros + end, zeros + steps - 1
    if not dtype.is_floating_point:
        start, end = start.trunc(), end.trunc()
    step, places = (end - start) / last.clamp(min=1), index.to(own)
    is_early = 2 * places < last.clamp(min=1)
    base, turns = torch.where(is_early, start, end), torch.where(is_early, places, places - last)
    # The kernel rounds once for the product and the sum.
    if ROUNDER.get(None) is None and own == torch.float32:
        return (base.double() + step.double() * turns.double()).to(dtype)
    spread = step * HALVING_FACTORS["float32" if ROUNDER.get(None) else "float64"]
    high = spread - (spread - step)
    return (base + high * turns + (step - high) * turns).to(dtype)


def _pool(is_mean: bool, rank: int, input: Tensor, *args: Any, **named: Any) -> Any:
    """A window is a box, so it can be reduced along one axis after the other."""
    given = dict(zip((_POOL_AVERAGE if is_mean else _POOL_GREATEST).split(), args, strict=False))
    given |= named
    kernels = _each_axis(given["kernel_size"], rank)
    strides = _each_axis(given.get("stride"), rank, kernels)
    paddings = _each_axis(given.get("padding", 0), rank)
    dilations = _each_axis(given.get("dilation", 1), rank)
    if given.get("return_indices") or not any(map(_is_traced, [*kernels, *strides, *paddings])):
        return None
    divisor = given.get("divisor_override")
    windows = zip(kernels, strides, paddings, dilations, strict=True)
    for axis, (kernel, stride, padding, dilation) in enumerate(windows, input.ndim - rank):
        size = input.shape[axis]
        if _is_same(kernel, size) and _is_same(padding, 0) and dilation == 1:
            reduce = torch.sum if divisor else torch.mean if is_mean else torch.amax
            input = reduce(input, axis, keepdim=True)
            continue
        places = _places(size, kernel, stride, padding, dilation, bool(given.get("ceil_mode")))
        places = places.to(input.device)
        inside = torch.logical_and(places >= 0, places < size)
        rows = input.transpose(axis, -1)
        taken = rows.index_select(-1, (places * inside.long()).flatten())
        taken = taken.reshape(*rows.shape[:-1], *places.shape)
        if is_mean:
            counted = places < size + padding if given.get("count_include_pad", True) else inside
            pooled = torch.where(inside, taken, 0.0).sum(-1)
            pooled = pooled if divisor else pooled / counted.to(input.dtype).sum(-1)
        else:
            pooled = torch.where(inside, taken, -torch.inf).amax(-1)
        input = pooled.transpose(axis, -1)
    return input / divisor if divisor else input


def _each_axis(value: Any, rank: int, default: Sequence[Any] = ()) -> Sequence[Any]:
    values = value if isinstance(value, Sequence) else [] if value is None else [value]
    return [*values] * rank if len(values) == 1 else values or default


def _is_same(size: Any, other: Any) -> bool:
    """TorchScript's tracer knows only the example. Where that misleads, the samples show it."""
    a, b = (example_in(each) if isinstance(each, Tensor) else each for each in (size, other))
    return is_known(a == b)


def _places(size: Any, kernel: Any, stride: Any, padding: Any, dilation: int, ceils: bool) -> Any:
    """For each window, the places that it covers. Some lie in the padding."""
    room = size + 2 * padding - dilation * (kernel - 1) - 1
    if ceils:  # but no window starts in the padding at the end
        room = min(room + stride - 1, size + padding - 1)
    if not is_jit_tracing():
        assume(room >= 0)
    starts = torch.arange(room // stride + 1) * stride - padding
    return starts.unsqueeze(1) + torch.arange(kernel) * dilation


def _chunk(input: Tensor, chunks: int, dim: int = 0) -> Any:
    """torch asks for the count as a quotient of sizes, which no solver follows."""
    length = input.shape[dim]
    if not (isinstance(length, SymInt) and isinstance(chunks, int) and chunks > 0):
        return None
    size = (length + chunks - 1) // chunks
    count = next((n for n in range(chunks, 1, -1) if (n - 1) * size < length), 1)
    before = [slice(None)] * (dim % input.ndim)
    stops = [*(n * size for n in range(1, count)), None]
    return tuple(input[(*before, slice(n * size, stop))] for n, stop in enumerate(stops))


def _istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Any = None,
    return_complex: bool = False,
) -> Any:
    """One transposed convolution inverts each frame, and adds the frames up where they overlap."""
    if return_complex or not input.is_complex():
        return None
    count, hop, width = n_fft // 2 + 1, hop_length or n_fft // 4, win_length or n_fft
    parts = torch.view_as_real(input if input.ndim == 3 else input.unsqueeze(0))[:, :count]
    spectra = torch.cat([parts[..., 0], parts[..., 1]], 1)
    window = spectra.new_ones(width) if window is None else window.to(spectra.dtype)
    window = functional.pad(window, ((n_fft - width) // 2, (n_fft - width + 1) // 2))
    bins, times = (torch.arange(n, device=input.device) for n in (count, n_fft))
    angles = (bins.unsqueeze(1) * times % n_fft).to(spectra.dtype) * (2 * math.pi / n_fft)
    copies = 1 + (2 * bins % n_fft != 0).to(spectra.dtype).unsqueeze(1)  # most have a mirror image
    waves = torch.cat([copies * angles.cos(), -copies * angles.sin()])
    waves = waves * window / (math.sqrt(n_fft) if normalized else n_fft)
    signal = functional.conv_transpose1d(spectra, waves.unsqueeze(1), stride=hop)
    frames = torch.ones_like(spectra[:1, :1])
    envelope = functional.conv_transpose1d(frames, window.square().reshape(1, 1, -1), stride=hop)
    start = n_fft // 2 if center else 0
    kept = slice(start, -start if start and length is None else None)
    signal = signal[:, 0, kept] / envelope[:, 0, kept].clamp(min=1e-11)
    if length is not None:
        signal = functional.pad(signal, (0, length))[:, :length]
    return signal if input.ndim == 3 else signal[0]


def _dynamic_istft(input: Tensor, *args: Any, **named: Any) -> Any:
    return _istft(input, *args, **named) if any(map(_is_traced, input.shape)) else None


# For the converters that lack the op at fixed sizes too.
ISTFT: Forms = dict.fromkeys([torch.istft, Tensor.istft], _istft)
DYNAMIC_FORMS: Forms = {
    torch.linspace: _linspace,
    **dict.fromkeys([torch.chunk, Tensor.chunk], _chunk),
    **dict.fromkeys(ISTFT, _dynamic_istft),
    **{
        getattr(owner, f"{kind}_pool{rank}d"): partial(_pool, kind == "avg", rank)
        for kind in ("avg", "max")
        for rank in (1, 2, 3)
        for owner in (functional, torch)
        if hasattr(owner, f"{kind}_pool{rank}d")
    },
}
