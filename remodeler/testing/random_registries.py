"""Random registries that are valid by construction, with no help from the validators."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from hypothesis import strategies as st

from remodeler.contracts.contract import Contract
from remodeler.dims import Dim, bounds, name_of, substitute, symbol, symbols_of
from remodeler.dims.assertion import asserted_symbols
from remodeler.model.dtypes import CASTABLE
from remodeler.model.registry import Registry
from remodeler.model.signature import SubnetSignature, TensorSignature, symbols_in
from remodeler.testing.choices import Dice
from remodeler.testing.random_signatures import names
from remodeler.testing.random_transforms import accept_key, detections_key, input_keys, output_keys

_COUNTING = set(CASTABLE) - {"bool"}


@st.composite
def registries(
    draw: st.DrawFn, signatures: Iterable[SubnetSignature], *, variants: bool = True
) -> Registry:
    """A registry that fits these RAW signatures, and may use every key.

    Without `variants`, each subnet has one boundary, under its own name.
    """
    blocks = {signature.name: _Block(draw, signature) for signature in signatures}
    return Registry.model_validate(
        {
            name: split_into_variants(block, block.keys) if variants else block.keys
            for name, block in blocks.items()
        }
    )


class _Block(Dice):
    def __init__(self, draw: st.DrawFn, signature: SubnetSignature) -> None:
        super().__init__(draw)
        self.signature = signature
        self.inputs: dict[str, dict[str, Any]] = {tensor.name: {} for tensor in signature.inputs}
        self.keys: dict[str, Any] = {"inputs": self.inputs}
        if signature.source:
            self.keys["source"] = signature.source
        self.free = self._free_symbols()
        self.target = {name: name for name in signature.input_symbols}
        self.fixed: dict[str, int] = {}
        self._alias()
        self._fix()
        self._fill()
        self._outputs()
        self._limit()
        for i, tensor in enumerate(signature.inputs):
            block = self.inputs[tensor.name]
            if None not in tensor.shape and self.chance(3):
                block["original_shape"] = tensor.shape
            if self._stays(tensor):
                block |= input_keys(self, tensor, tuple(map(self._planned, tensor.shape)))
                block |= {"rename": f"input #{i}"} if self.chance(4) else {}
        if self.chance(3):
            self.keys["inputs_order"] = self.some(
                t.name for t in signature.inputs if self._stays(t)
            )
        if self.chance(4):
            self.keys["metadata"] = draw(st.dictionaries(names, st.text(max_size=8), max_size=2))
            self.keys["data"] = "samples/*.npz"
        if "detections" in self.keys and "resize" in self.inputs.get("picture", ()):
            self.keys["detections"]["image"] = "picture"
        self._pair()
        self._use_patterns("inputs", [tensor.name for tensor in signature.inputs])
        self._use_patterns("outputs", [tensor.name for tensor in signature.outputs])

    def _free_symbols(self) -> list[str]:
        """Those that the model says nothing of, and that no size can make a dim negative."""
        signature = self.signature
        bound = {*signature.symbols, *(name for row in signature.enumerated_sizes for name in row)}
        bound.update(*map(asserted_symbols, signature.extensions))
        for dim in (dim for tensor in signature.inputs for dim in tensor.shape if not name_of(dim)):
            bound.update(symbols_of(dim))
        for dim in (dim for tensor in signature.outputs for dim in tensor.shape if dim is not None):
            if bounds(dim)[0] < 0:
                bound.update(symbols_of(dim))
        return [name for name in signature.input_symbols if name not in bound]

    def _planned(self, dim: Dim | None) -> Dim | None:
        sizes = {raw: self.fixed.get(name, symbol(name)) for raw, name in self.target.items()}
        return None if dim is None else substitute(dim, sizes)

    def _stays(self, tensor: TensorSignature) -> bool:
        return not self.inputs[tensor.name].keys() & {"constant", "bind_scalar_to_dim_size"}

    def _spelt(self, name: str) -> str:
        return self.draw(st.sampled_from([name, self.target[name]]))

    def _alias(self) -> None:
        if sources := self.some(self.free):
            target = self.draw(st.sampled_from([sources[0], "JOINED_", "JOINED__BATCH"]))
            self.keys["renamed_symbols"] = {target: sources}
            self.target |= dict.fromkeys(sources, target)

    def _fix(self) -> None:
        for name in dict.fromkeys(self.target[each] for each in self.some(self.free)):
            collapses = self.chance(2)
            self.fixed[name] = 1 if collapses else self.draw(st.integers(1, 4))
            uses = [
                (self.inputs[tensor.name], raw)
                for tensor in self.signature.inputs
                for raw in dict.fromkeys(map(name_of, tensor.shape))
                if raw and self.target[raw] == name
            ]
            uses = [uses[0], *(use for use in uses[1:] if not self.chance(4))]
            for block, raw in [(self.keys, uses[0][1])] if self.chance(3) else uses:
                if collapses:
                    block.setdefault("collapse_dims", []).append(self._spelt(raw))
                else:
                    block.setdefault("eval_symbols", {})[self._spelt(raw)] = self.fixed[name]

    def _fill(self) -> None:
        # The first input stays, so whatever it gives is there for the others.
        for first in self.signature.inputs[:1]:
            given = {self._planned(dim) for dim in first.shape}
            axes = [name for name in map(name_of, first.shape) if name]
            for tensor in self.signature.inputs[1:]:
                shape = [self._planned(dim) for dim in tensor.shape]
                is_sized = all(isinstance(d, int) or (name_of(d) and d in given) for d in shape)
                if not is_sized or tensor.dtype not in _COUNTING or self.chance(3):
                    continue
                block = self.inputs[tensor.name]
                if axes and sum(dim != 1 for dim in shape) <= 1 and not self.chance(3):
                    prefix = self.draw(st.sampled_from(["", f"{self.signature.name}."]))
                    axis = self._spelt(self.draw(st.sampled_from(axes)))
                    block["bind_scalar_to_dim_size"] = f"{prefix}{first.name}.{axis}"
                elif shape and isinstance(shape[-1], int) and 0 < shape[-1] < 9 and self.chance(2):
                    block["constant"] = list(range(shape[-1]))
                else:
                    block["constant"] = self.draw(st.sampled_from([0, 1, 7, True]))

    def _outputs(self) -> None:
        outputs = {tensor.name: tensor for tensor in self.signature.outputs}
        if kept := self.some(list(outputs)):
            self.keys["outputs_keep"] = kept
        self.keys["outputs"] = {}
        least = {n: (r.least, r.greatest) for n, r in Contract(self.signature).ranges.items()}
        ranges = {self.target[name]: span for name, span in least.items()}
        given = [name for t in self.signature.inputs[:1] for name in map(name_of, t.shape) if name]
        inputs = (tensor for tensor in self.signature.inputs if tensor.dtype in CASTABLE)
        masks = {tensor.name: tuple(map(self._planned, tensor.shape)) for tensor in inputs}
        for i, name in enumerate(kept or outputs):
            is_detector = outputs[name].shape[-2:] == (8, 5) and outputs[name].dtype == "float32"
            if name == "found" and is_detector and not self.chance(4):
                self.keys["detections"] = detections_key(self, outputs[name])
                self.keys["outputs"]["boxes"] = {"accept": {"matched": 0.9}}
                continue
            planned = tuple(map(self._planned, outputs[name].shape))
            block = output_keys(self, outputs[name], planned, ranges, given[:1], masks)
            block |= accept_key(outputs[name], block)
            self.keys["outputs"][name] = block | (
                {"rename": f"output #{i}"} if self.chance(4) else {}
            )
        if kept and len(kept) == len(outputs) and "detections" not in self.keys and self.chance(2):
            self.keys["outputs_keep"] = [kept[0], "*"]

    def _pair(self) -> None:
        """Where an output is like an input, take from both the keys that could part them."""
        outputs = self.keys["outputs"]
        for taken in filter(self._stays, self.signature.inputs):
            alike = [
                given.name
                for given in self.signature.outputs
                if given.name in outputs and not given.claimed
                if (given.dtype, given.shape) == (taken.dtype, taken.shape)
            ]
            is_fixed = any(self.target[n] in self.fixed for n in symbols_in([taken.shape]))
            if alike and None not in taken.shape and not is_fixed and not self.chance(4):
                self.keys.setdefault("states", {})[taken.name] = name = self.one(alike)
                for block in (self.inputs[taken.name], outputs[name]):
                    for key in block.keys() - {"rename", "original_shape"}:
                        del block[key]

    def _use_patterns(self, side: str, tensors: list[str]) -> None:
        """Move some keys to a pattern that fits only their tensor, below one that fits all."""
        blocks = self.keys[side]
        if not blocks or "detections" in self.keys or not self.chance(3):
            return
        name = self.one(blocks)
        if sum(other.startswith(name[:1]) and "*" not in other for other in tensors) == 1:
            moved = {key: blocks[name].pop(key) for key in self.some(blocks[name])}
            if "rename" in moved:
                moved["rename"] += "*"
                blocks["*"] = {"rename": f"{side} *"}
            blocks[f"{name[:1]}*"] = moved

    def _limit(self) -> None:
        chosen = dict.fromkeys(self.target[each] for each in self.some(self.free))
        for name in (name for name in chosen if name not in self.fixed):
            low = self.draw(st.integers(1, 3))
            match self.draw(st.integers(0, 4)):
                case 0:
                    sizes: dict[str, Any] = {"min": low, "max": low + 20, "default": low + 2}
                case 1:
                    sizes = {"values": [low + 2, low]}
                case 2:
                    sizes = {"multiple_of": low + 1}
                case 3 if not self.signature.enumerated_sizes:
                    rows = self.keys.setdefault("enumerated_sizes", [{}, {}])
                    rows[0][name], rows[1][name] = low, low + 3
                    continue
                case _:
                    asserted = self.keys.setdefault("extensions", list(self.signature.extensions))
                    asserted.append(f"tract_assert {name}<={low + 10}")
                    continue
            self.keys.setdefault("symbols", {})[name] = sizes


def split_into_variants(dice: Dice, keys: dict[str, Any]) -> dict[str, Any]:
    """Each variant states the keys that the shared block lacks, and adds its own metadata."""
    if not dice.chance(5):
        return keys
    moved = {key: keys[key] for key in dice.some(key for key in keys if key != "source")}
    names = dice.some(["prefill", "decode", "x-1"]) or ["only_"]
    metadata = moved.get("metadata", {})
    variants = {name: moved | {"metadata": {**metadata, "variant": name}} for name in names}
    shared = {key: value for key, value in keys.items() if key not in moved}
    return {"inputs": {}, "outputs": {}, **shared, "variants": variants}
