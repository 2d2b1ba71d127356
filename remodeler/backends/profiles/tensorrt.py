"""One optimization profile, for trtexec and for onnxruntime's TensorRT provider."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable
from pathlib import Path

from remodeler.backends.profiles.profile import Profile, unenforced
from remodeler.contracts.allowed_sizes import default_sizes
from remodeler.contracts.contract import Contract, sizes_text
from remodeler.contracts.extents import span, static_shape
from remodeler.dims import Sizes, evaluate
from remodeler.model.errors import RemodelerError
from remodeler.model.signature import SubnetSignature, symbols_in
from remodeler.model.spelling import listing, quoted


def trtexec_flags(signature: SubnetSignature) -> Profile:
    """The text is for a POSIX shell. It is empty where no input is dynamic."""
    lists = _shape_lists(signature, lambda name: f"'{name}'" if ":" in name else name)
    flags = (f"--{end}Shapes={_shell_word(shapes)}" for end, shapes in lists.items())
    return Profile(" ".join(flags), notes(signature))


def provider_options(signature: SubnetSignature) -> dict[str, str]:
    def spelt(name: str) -> str:
        if ":" in name:
            raise RemodelerError(
                f"onnxruntime's TensorRT options end a name at its first colon, and cannot quote "
                f"one: give input {quoted(name)} of {quoted(signature.name)} a `rename`"
            )
        return name

    lists = _shape_lists(signature, spelt)
    return {f"trt_profile_{end}_shapes": shapes for end, shapes in lists.items()}


def notes(signature: SubnetSignature) -> list[str]:
    contract = Contract(signature)
    if all(sizes.least == sizes.greatest for sizes in contract.ranges.values()):
        return ["no input is dynamic, so TensorRT needs no profile"]
    guessed = {
        name: size
        for name, size in _tuned_sizes(contract).items()
        if (sizes := contract.ranges[name]).default is None and sizes.least < sizes.greatest
    }
    advice = [f"the engine is tuned for {sizes_text(guessed)}; a `default` names another size"]
    return (advice if guessed else []) + unenforced(contract, "TensorRT")


def shape_tensor_notes(signature: SubnetSignature, source: object) -> list[str]:
    """Inputs whose values decide a shape. Without an ONNX file, those of the form that can."""
    names = [
        tensor.name
        for tensor in signature.inputs
        if tensor.dtype in ("int32", "int64") and len(tensor.shape) <= 1
        if not symbols_in([tensor.shape])
    ]
    verdict = "if the values of {} decide a shape, as a length may"
    if isinstance(source, os.PathLike):  # an ONNX file
        from remodeler.onnxgraph.file.file import open_model
        from remodeler.onnxgraph.shapes.deciding_inputs import shape_deciding_inputs

        with open_model(Path(source)) as file:
            deciding = shape_deciding_inputs(file.model.graph)
        own = signature.model_names or {}
        names = [t.name for t in signature.inputs if own.get(t.name, t.name) in deciding]
        verdict = "the values of {} decide a shape"
    told = (
        f"{verdict.format(listing(names))}: TensorRT needs the range of values of such a shape "
        "tensor, which this profile cannot give, and trtexec would fix them at 1. Add them to the "
        "profile, or remove the input with `constant` or `bind_scalar_to_dim_size`"
    )
    return [told] if names else []


def _shape_lists(signature: SubnetSignature, spelt: Callable[[str], str]) -> dict[str, str]:
    """Static inputs are left out: trtexec refuses shapes for a model that has only those."""
    contract = Contract(signature)
    tuned = _tuned_sizes(contract)
    entries: dict[str, list[str]] = {"min": [], "opt": [], "max": []}
    for tensor in (
        tensor for tensor in signature.inputs if symbols_in([static_shape(contract, tensor.shape)])
    ):
        least, greatest = zip(*(span(contract, dim) for dim in tensor.shape), strict=True)
        usual = [evaluate(dim or 0, tuned) for dim in tensor.shape]
        for listed, shape in zip(entries.values(), (least, usual, greatest), strict=True):
            listed.append(f"{spelt(tensor.name)}:{'x'.join(map(str, shape))}")
    return {end: ",".join(listed) for end, listed in entries.items() if listed}


def _tuned_sizes(contract: Contract) -> Sizes:
    """With no default, the greatest size, where speed matters most."""
    return default_sizes(contract, {n: int(sizes.greatest) for n, sizes in contract.ranges.items()})


def _shell_word(text: str) -> str:
    """trtexec's own single quotes read best inside double ones, where those are safe."""
    is_plain = shlex.quote(bare := text.replace("'", "")) == bare
    return f'"{text}"' if is_plain and bare != text else shlex.quote(text)
