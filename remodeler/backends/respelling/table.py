"""Every respelling, with the converters that need it. The IR and NNEF start from an ONNX graph."""

from __future__ import annotations

from contextlib import AbstractContextManager
from enum import Flag, auto

import torch

from remodeler.backends.respelling.attention import ATTENTION
from remodeler.backends.respelling.centring import CENTRING
from remodeler.backends.respelling.curves import CURVES, LOSSES
from remodeler.backends.respelling.dynamic import AT_DYNAMIC_SIZES
from remodeler.backends.respelling.indexing import FROM_THE_FRONT
from remodeler.backends.respelling.integer_division import BY_FLOORS, LONG_DIVISION
from remodeler.backends.respelling.keywords import KEYWORDS
from remodeler.backends.respelling.masks import CHOSEN_MASKS, MASKS, TRUTHS
from remodeler.backends.respelling.mode import Respelling, Spellings
from remodeler.backends.respelling.nearest import NEAREST
from remodeler.backends.respelling.noise import BERNOULLI
from remodeler.backends.respelling.packing import PACKING
from remodeler.backends.respelling.pooling import ADAPTIVE_POOLING, DIVISORS, MAX_POOLING
from remodeler.backends.respelling.quotients import INTEGER_DIVISION, INTEGER_FLOORS, QUOTIENTS
from remodeler.backends.respelling.resizing import RESIZING
from remodeler.backends.respelling.roots import ROOTS
from remodeler.backends.respelling.scaling import SCALING
from remodeler.backends.respelling.scattering import SCATTER_REDUCE
from remodeler.backends.respelling.sorting import STABLE_SORT
from remodeler.backends.respelling.strides import STRIDES
from remodeler.backends.respelling.wide_numbers import WIDE_NUMBERS
from remodeler.backends.respelling.windows import WINDOWS
from remodeler.providers.pytorch.trace.dynamic_forms import DYNAMIC_FORMS, ISTFT


class Converter(Flag):
    ONNX_BY_EXPORT = auto()
    ONNX_BY_SCRIPT = auto()
    COREML = auto()
    PT2 = auto()
    LITERT_FIXED = auto()
    LITERT_DYNAMIC = auto()
    EXECUTORCH = auto()
    ONNX = ONNX_BY_EXPORT | ONNX_BY_SCRIPT
    LITERT = LITERT_FIXED | LITERT_DYNAMIC
    PHONES = LITERT | EXECUTORCH


_TABLE: list[tuple[Spellings, Converter]] = [
    (ATTENTION, Converter.ONNX | Converter.COREML | Converter.LITERT),
    (CURVES, Converter.ONNX | Converter.COREML | Converter.LITERT),
    (QUOTIENTS, Converter.ONNX | Converter.COREML),
    (INTEGER_DIVISION, Converter.ONNX_BY_EXPORT),
    (INTEGER_FLOORS, Converter.ONNX_BY_SCRIPT),
    (LOSSES, Converter.ONNX | Converter.COREML),
    (NEAREST, Converter.ONNX | Converter.COREML | Converter.LITERT),
    (FROM_THE_FRONT, Converter.ONNX_BY_SCRIPT),
    (BERNOULLI, Converter.ONNX),
    (DYNAMIC_FORMS, Converter.ONNX | Converter.COREML | Converter.PT2 | Converter.EXECUTORCH),
    (ISTFT, Converter.ONNX | Converter.COREML),
    (STABLE_SORT, Converter.ONNX),
    (SCATTER_REDUCE, Converter.ONNX | Converter.COREML),
    (PACKING, Converter.ONNX_BY_SCRIPT),
    (WINDOWS, Converter.ONNX_BY_SCRIPT),
    (ADAPTIVE_POOLING, Converter.ONNX_BY_EXPORT | Converter.COREML),
    (
        MAX_POOLING,
        Converter.ONNX_BY_EXPORT | Converter.COREML | Converter.PT2 | Converter.EXECUTORCH,
    ),
    (DIVISORS, Converter.ONNX | Converter.COREML),
    (RESIZING, Converter.COREML),
    (SCALING, Converter.ONNX | Converter.COREML),
    (KEYWORDS, Converter.COREML),
    (AT_DYNAMIC_SIZES, Converter.LITERT_DYNAMIC),
    (ROOTS, Converter.PHONES),
    (BY_FLOORS, Converter.PHONES),
    (LONG_DIVISION, Converter.LITERT),
    (WIDE_NUMBERS, Converter.LITERT),
    (CENTRING, Converter.EXECUTORCH),
    (STRIDES, Converter.EXECUTORCH),
    (CHOSEN_MASKS, Converter.ONNX),
    (TRUTHS, Converter.ONNX_BY_SCRIPT | Converter.COREML),
    (MASKS, Converter.COREML),
]


def respelling_for(converter: Converter) -> Respelling:
    return Respelling(*(spellings for spellings, users in _TABLE if converter in users))


def respelt(module: torch.nn.Module, converter: Converter) -> AbstractContextManager[None]:
    """Within it, each call of this wrapper of ours is respelt for that converter."""
    return respelling_for(converter).in_calls_of(module)
