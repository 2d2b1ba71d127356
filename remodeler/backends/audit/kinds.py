"""Sorts the ops of torch and of ONNX by the hard values that real models give them."""

from __future__ import annotations

import re


class Ops:
    """Names match whatever their case and underscores, so `log_softmax` is `LogSoftmax`."""

    def __init__(self, patterns: str) -> None:
        self._pattern = re.compile("(?:reduce|special)?(?:{})".format("|".join(patterns.split())))

    def __contains__(self, op: str) -> bool:
        return self._pattern.fullmatch(op.partition(".")[0].replace("_", "").lower()) is not None


_COMPARISONS = "eq ne lt le gt ge equal notequal (less|greater)(or)?(equal)? where"
_EXTREMES = "a?(min|max)(imum)? aminmax arg(min|max) cum(min|max) clamp(min|max)? clip"

# Their results hold their operands' values, or none. Casts have a check of their own.
ONLY_MOVE = Ops(
    """(unsafe)?view(as)? reshape(as)? (un)?flatten (un)?squeeze expand(as)? broadcast(to|tensors)
    permute transpose m?t swap(axes|dims) move(axis|dim) contiguous clone detach alias data identity
    (con)?cat(enate)? [hvd]?stack (tensor)?split(withsizes)? chunk unbind narrow select slice
    repeat(interleave)? tile flip roll embedding indexselect pixel(un)?shuffle meshgrid
    copy fill zero tri[lu]
    (alpha|feature)?dropout([123]d)? .*like new(zeros|ones|full|empty|tensor) (as)?tensor set
    requiresgrad to(copy)? type(as)? cpu float double half bfloat16 long int short char byte
    cast shape size constant(ofshape)? assert.* isalltrue sym.*
    viewas(real|complex) real imag packpaddedsequence padpackedsequence"""
)
MEET_MASKS = Ops(
    f"""r?(add|sub) mul div neg exp abs sign maskedfill logaddexp log(cum)?sumexp softplus
    (log)?soft(max|min) (log|hard)?sigmoid (hard)?tanh erf (leaky|p)?relu6? [cgs]?elu silu mish
    hardswish threshold (arg|m)?sort topk (adaptive)?maxpool.* nantonum
    is(nan|finite|(neg|pos)?inf) (binary)?crossentropy(withlogits)? {_COMPARISONS} {_EXTREMES}"""
)
MEET_NAN = Ops("nan.* isnan isinf isfinite fmin fmax")
DO_ARITHMETIC = Ops(
    f"""r?(add|sub|mul|(true|floor)?div(ide)?|f?mod) remainder neg abs sign (arg)?sort topk
    {_COMPARISONS} {_EXTREMES}"""
)
DIVIDE = Ops("r?(floor)?div(ide)? r?f?mod remainder")
RECURRENT = Ops("lstm gru rnn(tanh|relu)")
COUNT_FROM_THE_END = Ops("[gs]etitem index(put)? gather(elements|nd)? take")
BREAK_TIES_FREELY = Ops("topk kthvalue (nan)?median mode (arg)?sort")
# An activation's small results are added to others, so only their absolute error counts.
EXACT_BESIDE_ONE = Ops("[cs]?elu tanhshrink erf logsoftmax")
# These multiply by a curve, and so by its error, until the curve is flat.
GATES = Ops("gelu silu mish")
# These multiply another operand by a curve, and so by its error, however large it is.
GATE_ANOTHER = Ops("(lstm|gru)(cell)? glu")
# Each result mixes places by factors that are rounded, so it carries the error of the greatest.
BLEND = Ops("i?stft (fft)?i?[rh]?[df]ft[2n]? interpolate upsample.* resize gridsample.* cdist")
TURN_ON_SIZES = Ops(
    "interpolate upsample.* resize .*pool[123]d.* (max|average|lp)pool gridsample.*"
)
TURN_ON_NUMBERS = Ops("r?pow floatpower (vector|matrix)?norm normalize c?dist renorm")
