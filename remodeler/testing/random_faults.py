"""Random registries with one key that is wrong."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from hypothesis import strategies as st
from pydantic import BaseModel

from remodeler.model.accept import Accept
from remodeler.model.detections import Boxes, Detections, Scores
from remodeler.model.diagnostic import KeyPath
from remodeler.model.registry import InputRules, OutputRules, SubnetRules
from remodeler.model.resizing import Resizing
from remodeler.model.signature import SubnetSignature
from remodeler.model.sizes import SymbolRange
from remodeler.model.source import SourceEdits
from remodeler.model.transforms import Normalization
from remodeler.testing.choices import Dice
from remodeler.testing.random_registries import registries

_NONE = "NO_SUCH_"  # no model has this name or symbol
_CANDIDATES: dict[str, list[Any]] = {"output": [_NONE], "axis": ["last"], "take": [4, "::2"]}

# For each key, values that no model makes right: first in meaning, then in form.
FAULTS: dict[type[BaseModel], dict[str, list[Any]]] = {
    SubnetRules: {
        "source": [{"add_outputs": [_NONE]}, True],
        "inputs": [{_NONE: {}}, {f"{_NONE}*": {}}, ["x"]],
        "outputs": [{_NONE: {}}, {f"*{_NONE}": {}}, "y"],
        "detections": [{"boxes": {"output": _NONE}}, True],
        "inputs_order": [[_NONE], "x"],
        "outputs_keep": [[_NONE], [f"{_NONE}*"], {"y": 1}],
        "collapse_dims": [[_NONE], [0]],
        "eval_symbols": [{_NONE: 1}, {"T": -1}],
        "renamed_symbols": [{"T_": [_NONE]}, {"T_": "T"}],
        "symbols": [{_NONE: {"max": 4}}, {"T": 4}],
        "enumerated_sizes": [[{_NONE: 1}], [{}], {"T": 1}],
        "extensions": [[f"tract_assert {_NONE}<4"], ["tract_assert 1 <"], ["a; b"]],
        "metadata": [{"remodeler.contract": "x"}, {"a": ["b"]}],
        "states": [{_NONE: "y"}, {f"{_NONE}*": "*"}, ["x"]],
        "data": [["a.npz"], {"x": "a.npy"}],
        "variants": [{"a": {"eval_symbols": {_NONE: 1}}}, {"a.b": {}}, {"a": {"source": {}}}],
    },
    InputRules: {
        "original_shape": [[1] * 30, [-1]],
        "collapse_dims": [[_NONE], [0]],
        "eval_symbols": [{_NONE: 1}, {"T": 1.5}],
        "bind_scalar_to_dim_size": [f"{_NONE}.T", "T"],
        "constant": [[[1], [1, 2]], "one"],
        "rename": ["", ["x"]],
        "dtype": ["float", 32],
        "layout": ["nn", "n -> t", "n => n"],
        "resize": [{"filter": "nearest"}, "cover"],
        "color": ["rgb -> gray", "red"],
        "normalize": [{"mean": [0] * 2, "std": [1] * 3, "divide_by": 0}, 255],
    },
    OutputRules: {
        "collapse_dims": [[30], ["BATCH"]],
        "rename": ["", {"y": 1}],
        "dtype": ["half"],
        "layout": ["abcdefghijklmnopqrstuvwxyz", "1 -> n"],
        "select": [{30: 0}, {0: f"{_NONE}:"}, {0: "::2"}, [0]],
        "postprocess": [{"softmax": 30}, "relu", {"softmax": 0, "argmax": 0}, ["argmax", "round"]],
        "color": ["rgb -> gray"],
        "labels": [[], f"{_NONE}.txt"],
        "accept": [{"cosine": 2}, 0.99],
    },
    Accept: {"cosine": [0, "high"], "top1": [98, [1]], "max_error": [-1], "matched": [1.5, "all"]},
    SourceEdits: {
        "dynamic_batch": [{_NONE: 0}, "maybe"],
        "add_outputs": [[_NONE], "y"],
        "start_at": [[_NONE], {"x": 1}],
        "state": [[_NONE], "tail"],
        "position_ids": ["maybe", [True]],
        "shapes": [{_NONE: [1]}, {"x": 1}],
    },
    Normalization: {"divide_by": [0, "1/255"], "mean": [[], "inf"], "std": [[1, 0], True]},
    Resizing: {
        "fit": ["cover"],
        "shortest": [0],
        "align": ["left"],
        "fill": ["gray"],
        "filter": ["lanczos"],
        "antialias": ["maybe"],
        "sizes": ["720x1280", [-1, 2]],
    },
    Detections: {
        "boxes": ["y"],
        "scores": [["y"]],
        "image": [["x"]],
        "min_score": ["high"],
        "iou": [45, "half"],
        "across_classes": ["maybe"],
        "limit": [0, 2**20],
    },
    Boxes: {**_CANDIDATES, "format": ["yxyx"], "relative": ["maybe"]},
    Scores: {**_CANDIDATES, "activation": ["relu"], "objectness": [0.5]},
    SymbolRange: {
        "min": [-1],
        "max": [0, "many"],
        "multiple_of": [0, 1.5],
        "values": [[], 4],
        "default": [0, [4]],
    },
}


class Faulty(NamedTuple):
    """What a file would hold, and the path of the key that is wrong."""

    registry: dict[str, Any]
    path: KeyPath


@st.composite
def faulty_registries(draw: st.DrawFn, signatures: Iterable[SubnetSignature]) -> Faulty:
    """A registry that fits these RAW signatures but for one key, which may be any."""
    listed, dice = list(signatures), Dice(draw)
    data, subnet = draw(registries(listed, variants=False)).to_dict(), dice.one(listed)
    homes: dict[type[BaseModel], tuple[str, ...]] = {SubnetRules: (), SourceEdits: ("source",)}
    homes |= {Detections: ("detections",), Boxes: ("detections", "boxes")}
    homes |= {Scores: ("detections", "scores")}
    for tensor in subnet.inputs[:1]:
        homes |= {InputRules: ("inputs", tensor.name)}
        homes |= {Normalization: ("inputs", tensor.name, "normalize")}
        homes |= {Resizing: ("inputs", tensor.name, "resize")}
    for tensor in subnet.outputs[:1]:
        homes |= {OutputRules: ("outputs", tensor.name), Accept: ("outputs", tensor.name, "accept")}
    for name in subnet.input_symbols[:1]:
        homes |= {SymbolRange: ("symbols", name)}
    model, key = dice.one((model, key) for model in homes for key in FAULTS[model])
    block = data[subnet.name]
    for step in homes[model]:
        block = block.setdefault(step, {})
    if model is SymbolRange:
        block.clear()
    block[key] = dice.one(FAULTS[model][key])
    return Faulty(data, (subnet.name, *homes[model], key))
