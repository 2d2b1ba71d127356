"""Recurrent layers, as tract's scan, and the short-time Fourier transform."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from remodeler.backends.nnef.emitter import Emitter
from remodeler.backends.nnef.registry import Inexpressible, emits
from remodeler.dims import Dim, solve, symbols_of
from remodeler.ir import ops
from remodeler.ir.graph import Tensor
from remodeler.ir.ops import Type

_SIGMOID, _TANH = ops.Activation("sigmoid"), ops.Activation("tanh")
_LINEAR = ops.MatMul(transpose_b=True)


@emits
def recurrent(build: Emitter, op: ops.Recurrent, x: Tensor, *operands: Tensor) -> Sequence[Tensor]:
    w, r, w_bias, r_bias = operands[:4]
    time, batch, _ = x.shape
    if time != 1 and not _is_readable(batch):
        batch = build.one_symbol_for(batch)
        x = build.conform(x, [time, batch])
    hidden = r.shape[1]
    lengths = [build.conform(length, [batch]) for length in operands[4 + op.states :]]
    if not isinstance(hidden, int):
        raise Inexpressible("its hidden size is dynamic")
    initial = [build.unsqueeze(build.conform(s, [batch]), 0) for s in operands[4 : 4 + op.states]]
    # The input's share of the gates is one large product, outside the loop.
    sequences = [
        build.emit(_LINEAR, x, w, w_bias if op.cell == "gru" else build.add(w_bias, r_bias))
    ]
    for length in lengths:
        sequences.append(build.binary("less", build.iota(time, 0, 3), build.along(length, 1, 3)))
    weights = [r, r_bias] if op.cell == "gru" else [r]
    step = partial(_step, op, len(sequences), len(weights))
    if time == 1:
        y, *finals = step(build, *sequences, *weights, *initial)
    else:
        y, *finals = _scan(build, step, sequences, weights, initial)
    return [y, *(build.squeeze(state, 0) for state in finals)]


def _is_readable(size: Dim) -> bool:
    """Whether a scan's body can learn its symbols from an axis of this size, as it must."""
    names = symbols_of(size)
    return len(names) < 2 and all(solve(size, name, 0) is not None for name in names)


def _scan(
    build: Emitter,
    step: partial[list[Tensor]],
    sequences: list[Tensor],
    weights: list[Tensor],
    initial: list[Tensor],
) -> list[Tensor]:
    scanned = dict(zip(("gates", "is_live"), sequences, strict=False))
    whole = dict(zip(("weights", "bias"), weights, strict=False))
    states = dict(zip(("h", "c"), initial, strict=False))
    parameters = [
        *(Tensor(name, x.dtype, (1, *x.shape[1:])) for name, x in scanned.items()),
        *(Tensor(name, x.dtype, x.shape) for name, x in (whole | states).items()),
    ]
    finals = [f"next_{name}" for name in states]
    state = Type(initial[0].dtype, initial[0].shape)
    return build.call_for(
        [Type(state.dtype, (sequences[0].shape[0], *state.shape[1:])), *[state] * len(states)],
        "tract_core_scan",
        body=build.fragment(parameters, ["y", *finals], step),
        scan=[(name, x, 0, 1) for name, x in scanned.items()],
        full=list(whole.items()),
        state=[(name, x, f"next_{name}") for name, x in states.items()],
        output=[("y", "full", 0, 1), *((name, "last", 0, 1) for name in finals)],
        # Else a reused state of tract's would go on from its last call, as a stream must.
        reset_every_turn=build.stem_from("external", initial),
    )


def _step(
    op: ops.Recurrent, sequences: int, weights: int, build: Emitter, *operands: Tensor
) -> list[Tensor]:
    """The output and the new states. Each has a first axis of size 1."""
    (gates, *is_live), states = operands[:sequences], operands[sequences + weights :]
    new = _cell(build, op, gates, operands[sequences : sequences + weights], *states)
    if not is_live:
        return [new[0], *new]
    kept = [build.select(is_live[0], a, b) for a, b in zip(new, states, strict=True)]
    return [build.select(is_live[0], new[0], 0), *kept]


def _cell(
    build: Emitter, op: ops.Recurrent, gates: Tensor, r: Sequence[Tensor], h: Tensor, *c: Tensor
) -> list[Tensor]:
    hidden = h.shape[2]

    def part(x: Tensor, index: int, axis: int = 2) -> Tensor:
        return build.slice(x, axis, index * hidden, hidden)

    if op.cell == "gru_reset_first":
        reset, update = (
            build.emit(
                _SIGMOID, build.add(part(gates, i), build.emit(_LINEAR, h, part(r[0], i, 0)))
            )
            for i in (0, 1)
        )
        recalled = build.emit(_LINEAR, build.mul(reset, h), part(r[0], 2, 0))
    elif op.cell == "gru":
        own = build.emit(_LINEAR, h, *r)
        reset, update = (
            build.emit(_SIGMOID, build.add(part(gates, i), part(own, i))) for i in (0, 1)
        )
        recalled = build.mul(reset, part(own, 2))
    else:
        total = build.add(gates, build.emit(_LINEAR, h, *r))
        if op.cell != "lstm":
            return [build.emit(_TANH if op.cell == "rnn_tanh" else ops.Activation("relu"), total)]
        admit, forget, show = (build.emit(_SIGMOID, part(total, i)) for i in (0, 1, 3))
        cell = build.add(
            build.mul(forget, c[0]), build.mul(admit, build.emit(_TANH, part(total, 2)))
        )
        return [build.mul(show, build.emit(_TANH, cell)), cell]
    new = build.emit(_TANH, build.add(part(gates, 2), recalled))
    return [build.add(new, build.mul(update, build.sub(h, new)))]


@emits
def stft(build: Emitter, op: ops.Stft, signal: Tensor, *window: Tensor) -> Tensor:
    if signal.dtype == "float16":
        return build.via("float32", partial(build.emit, op), signal, *window)
    batch, frames, bins, _ = op.infer([signal])[0].shape
    assert frames is not None and bins is not None
    x = build.pad(signal, (0, 0, 0), (0, 0, 2 - signal.shape[2]))
    if any(op.dims()) or any(weights.data is None for weights in window):
        starts = build.mul(build.iota(frames, 0, 2), build.scalar(op.step))
        x = build.emit(ops.Gather(1), x, build.add(starts, build.iota(op.length, 1, 2)))
        x = build.mul(x, build.unsqueeze(window[0], 1)) if window else x
        y = build.call("tract_core_fft", x, axis=2, inverse=False)
    else:
        like = Type(x.dtype, (batch, frames if isinstance(frames, int) else None, op.length, 2))
        attributes = {
            "frame": op.length,
            "stride": op.step,
            "window": window[0] if window else False,
        }
        y = build.call_for([like], "tract_core_stft", x, axis=1, **attributes)[0]
    return build.slice(y, 2, 0, bins)
