"""Calls of torch's ops that nobody here chose: the samples of torch's own `op_db`."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any

import torch
from torch.nn import functional

from corpus.architectures import ARCHITECTURES
from remodeler.backends.audit.case import Case, one_of_each_form, with_sweep
from remodeler.backends.audit.torch_calls import Recorder
from remodeler.providers.pytorch.ops import tensors_within

# Random ops, decompositions of matrices, and what no deployed model calls.
_LEFT_OUT = re.compile(
    r"""_|jiterator|sparse|to_sparse|masked\.|signal\.|torch\.ops|linalg\.(?!(vector_|matrix_)?norm$|cross|vecdot)
    |.*(rand|empty|dropout|rrelu|fractional|bessel|polynomial|_copy$|as_strided|resize|unpool|ctc)
    |(log_)?normal$|uniform|cauchy|exponential|geometric|bernoulli|multinomial|polygamma|special\.polyg
    |cholesky|lu|qr|svd|pca|geqrf|ormqr|pinverse|triangular|matrix_exp|logdet|hash|hist|c?(half|float|double)$
    |fft\.(i?h|.*[2n]$)|special\.(airy|zeta|i[01]|ndtri)|igamma|mvlgamma|nextafter|frexp""",
    re.VERBOSE,
)
_HAS_WEIGHTS = re.compile(r".*(conv|_norm$|linear$|prelu)")
_MOST_FORMS = {torch.float32: 5, torch.int64: 2, torch.bool: 1, torch.float16: 1}
_IN_HALF = re.compile(
    r"nn.functional.(?!.*(loss|pool|conv|pad|fold|sample|interp))|div|mul|.*max$|mean"
)
_MOST_VALUES = 2000
# The calls of these networks are audited too, so that a usual export has none left to audit.
LAYERS = {
    **{
        f"layers of {name}": name
        for name in ("bert", "llama", "gpt2", "t5", "whisper", "vit", "resnet")
    },
    "layers of our own": "",
}

# `op_db` tries a few sizes, and these are the calls that models make at any size.
_AT_ANY_SIZE: dict[str, list[Callable[[torch.Tensor], Any]]] = {
    **{
        f"nn.functional.interpolate.{mode}": [
            partial(functional.interpolate, mode=mode, **options)
            for options in [
                {"size": (46, 13)},
                *({"scale_factor": factor} for factor in (2.0, 2, 0.5, 1.7)),
                *([{"size": (46, 13), "align_corners": True}] if mode.startswith("bi") else []),
                *([{"size": (9, 13), "antialias": True}] if mode.startswith("bi") else []),
            ]
        ]
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area")
    },
    "nn.functional.max_pool2d": [
        partial(functional.max_pool2d, kernel_size=k, stride=s, padding=p, dilation=1, ceil_mode=c)
        for k, s, p, c in [(2, 2, 0, False), (3, 2, 1, False), (3, 2, 0, True), (2, 2, 1, True)]
    ],
    "nn.functional.avg_pool2d": [
        lambda x, given=given: functional.avg_pool2d(x, *given)
        for given in [(2, 2, 0, False, True), (3, 2, 1, True, True), (2, 2, 1, True, False)]
    ],
    "nn.functional.adaptive_avg_pool2d": [
        partial(functional.adaptive_avg_pool2d, output_size=size) for size in (1, (1, 1), (7, 7))
    ],
    "nn.functional.adaptive_max_pool2d": [partial(functional.adaptive_max_pool2d, output_size=3)],
}


@cache
def op_infos() -> dict[str, Any]:
    from torch.testing._internal.common_methods_invocations import op_db

    named = {".".join(filter(None, (op.name, op.variant_test_name))): op for op in op_db}
    return {name: op for name, op in named.items() if not _LEFT_OUT.match(name) or name[:2] == "__"}


def cases_of(name: str) -> list[Case]:
    """The largest small sample of each form. An op that only moves values has none."""
    if name in LAYERS:
        return one_of_each_form(
            [*(_in_transformer(LAYERS[name]) if LAYERS[name] else _in_architectures())]
        )
    info, cases = op_infos()[name], list[Case]()
    for dtype, most in _MOST_FORMS.items():
        is_usual = dtype != torch.float16 or _IN_HALF.match(name)
        is_usual = is_usual and (
            dtype != torch.bool or re.search("logical|bitwise|^a(ny|ll)$|where", name)
        )
        if is_usual and info.supports_dtype(dtype, "cpu"):
            by_form: dict[str, Case] = {}
            for case in sorted(_sampled(name, info, dtype), key=_size):
                if _size(case) <= _MOST_VALUES and case.operands[0].ndim:
                    by_form[case.form] = case
            cases += sorted(by_form.values(), key=lambda case: len(case.form))[:most]
            if getattr(info, "supports_rhs_python_scalar", False):
                cases += _with_numbers(info, dtype)
    for call in _AT_ANY_SIZE.get(name, ()):
        x = torch.randn(1, 2, 23, 17)
        cases += [with_sweep(case, (2, 3)) for case in recorded(partial(call, x), [x])]
    if name == "clamp":
        cases += _clamps_to_numbers()
    if name == "nn.functional.scaled_dot_product_attention":
        cases += _masked_attention()
    return list({case.form: case for case in cases}.values())


def _in_architectures() -> Iterator[Case]:
    for build in ARCHITECTURES.values():
        module, make = build()
        inputs = make(2)
        yield from recorded(partial(module.eval(), *inputs), tensors_within(inputs))


def _in_transformer(kind: str) -> Iterator[Case]:
    from transformers import AutoConfig, AutoModel

    config = AutoConfig.for_model(kind)
    small = {"hidden_size": 48, "intermediate_size": 32, "d_ff": 32, "num_hidden_layers": 1}
    small |= {"num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 8, "image_size": 32}
    small |= {"max_source_positions": 10, "decoder_layers": 1, "depths": [1] * 4}
    small |= {"hidden_sizes": [8] * 4, "embedding_size": 8}
    for key in (key for key in small if hasattr(config, key)):
        setattr(config, key, small[key])
    model, ids = AutoModel.from_config(config).eval(), torch.randint(3, 90, (2, 7))
    inputs = {
        "pixel_values": {"pixel_values": torch.randn(2, 3, 32, 32)},
        "input_features": {"input_features": torch.randn(2, 80, 20)},
        "input_ids": {
            "input_ids": ids,
            "attention_mask": (torch.arange(7) < torch.tensor([[7], [4]])).long(),
        },
    }[model.main_input_name]
    if config.is_encoder_decoder:
        inputs["decoder_input_ids"] = ids
    for case in recorded(partial(model, **inputs), list(inputs.values())):
        yield from dict.fromkeys([case, with_sweep(case, (2, 3))])


def _clamps_to_numbers() -> Iterator[Case]:
    for x in (torch.randn(8, 25), torch.randint(-9, 9, (8, 25))):
        for bounds in ({"min": 1}, {"max": 3}, {"min": 1, "max": 3}):
            yield from recorded(partial(x.clamp, **bounds), [x])


def _masked_attention() -> Iterator[Case]:
    for dtype in (torch.float32, torch.float16):
        parts = list(torch.randn(3, 2, 2, 6, 8).to(dtype))
        for mask in (torch.rand(2, 1, 6, 6) < 0.8, torch.randn(2, 1, 6, 6).to(dtype)):
            attend = partial(functional.scaled_dot_product_attention, *parts, attn_mask=mask)
            yield from recorded(attend, [*parts, mask])


def _with_numbers(info: Any, dtype: torch.dtype) -> Iterator[Case]:
    x = (torch.randn(8, 25) * 3).to(dtype)
    numbers = {torch.float32: (2, 0.5, 3.0, 0.1, 1e-9), torch.float16: (2, 0.5, 0.1)}.get(
        dtype, (3,)
    )
    for op in filter(None, (info.op, info.operator_variant)):
        for number in numbers if dtype != torch.bool else ():
            with suppress(TypeError, RuntimeError):
                yield from recorded(
                    partial(op, x, number, **info.sample_kwargs("cpu", dtype, x)[0]), [x]
                )


def recorded(call: Callable[[], Any], inputs: list[torch.Tensor]) -> list[Case]:
    with torch.no_grad(), warnings.catch_warnings(action="ignore"), Recorder(inputs) as recorder:
        call()
    return recorder.cases


def _size(case: Case) -> int:
    return max(each.size for each in case.operands)


def _sampled(name: str, info: Any, dtype: torch.dtype) -> Iterator[Case]:
    torch.manual_seed(0)
    for sample in islice(info.sample_inputs("cpu", dtype), 150):
        given = tensors_within((sample.input, sample.args, sample.kwargs))
        is_usual = "attention" not in name or all(each.ndim == 4 for each in given)
        if is_usual and all(each.numel() for each in given) and not sample.kwargs.get("dropout_p"):
            inputs = given[:1] if _HAS_WEIGHTS.match(name) else given
            for op in filter(None, (info.op, info.operator_variant)):
                try:
                    yield from recorded(
                        partial(op, sample.input, *sample.args, **sample.kwargs), inputs
                    )
                except TypeError:  # an operator takes no keywords
                    continue
