"""Checks that torch can open a `.pt2` file without running code that the file chose.

torch unpickles members, loads compiled libraries, evaluates sizes, imports the names in a call's
structure, and pastes names and guards into Python source. So the file is read first, with torch's
own readers, and only what is known to be plain data passes.
"""

from __future__ import annotations

import ast
import io
import json
import re
from collections.abc import Callable
from pickle import UnpicklingError
from typing import IO, Any
from zipfile import ZipFile

import torch
from torch.export.pt2_archive import PT2ArchiveReader
from torch.export.pt2_archive import constants as layout

from remodeler.model.spelling import quoted
from remodeler.torch_internals import pytree


class HoldsCode(Exception):
    """Its text names the part of the file that could run."""


def screen(stream: IO[bytes]) -> None:
    """Raises `HoldsCode`, or another error for a file that is no program."""
    with ZipFile(stream) as old:
        # torch turns to the layout of 2.7 wherever the present one fails to load.
        if is_old := "version" in old.namelist():
            for name in old.namelist():
                if name == "serialized_exported_program.json":
                    _screen_fields(json.loads(old.read(name)))
                elif name.startswith("serialized_"):
                    _screen_pickle(name, old.read(name))
    stream.seek(0)
    try:
        archive = PT2ArchiveReader(stream)
    except RuntimeError:
        if is_old:
            return
        raise
    _screen_archive(archive)


def _screen_archive(archive: PT2ArchiveReader) -> None:
    names = archive.get_file_names()
    if any(name.startswith(layout.AOTINDUCTOR_DIR) for name in names):
        raise HoldsCode("a compiled AOTInductor library")
    for name in (name for name in names if name.startswith(layout.MODELS_DIR)):
        model = name[len(layout.MODELS_DIR) : -len(".json")]
        _screen_fields(json.loads(archive.read_bytes(name)))
        inputs = layout.SAMPLE_INPUTS_FILENAME_FORMAT.format(model)
        _screen_pickle(inputs, archive.read_bytes(inputs))
        for folder, table, prefix in (
            (layout.WEIGHTS_DIR, layout.WEIGHTS_CONFIG_FILENAME_FORMAT, ""),
            (
                layout.CONSTANTS_DIR,
                layout.CONSTANTS_CONFIG_FILENAME_FORMAT,
                layout.TENSOR_CONSTANT_FILENAME_PREFIX,
            ),
        ):
            if (pickled := f"{folder}{model}.pt") in names:
                _screen_pickle(pickled, archive.read_bytes(pickled))
                continue
            for key, entry in json.loads(archive.read_bytes(table.format(model)))["config"].items():
                if entry["use_pickle"] or not entry["path_name"].startswith(prefix):
                    raise HoldsCode(f"the pickled object {quoted(key)}")


def _screen_pickle(name: str, data: bytes) -> None:
    """torch tries the same, and turns to the full unpickler only where that fails."""
    try:
        value = torch.load(io.BytesIO(data), weights_only=True) if data else None
    except UnpicklingError:
        raise HoldsCode(f"a pickle of more than tensors, {quoted(name)}") from None
    for path, _ in pytree.tree_leaves_with_path(value):
        for key in (getattr(step, "key", 0) for step in path):  # guards spell them
            if not (isinstance(key, int) or (isinstance(key, str) and _is_plain(key))):
                raise HoldsCode(f"the key {quoted(str(key))}")


def _screen_fields(value: Any, field: str = "", *, is_in_node: bool = False) -> None:
    """torch checks no field's type, so text passes only in a field that has a rule for it."""
    if isinstance(value, list):
        for item in value:
            _screen_fields(item, field, is_in_node=is_in_node)
    elif isinstance(value, dict):
        for key, item in value.items():
            is_keyed_by_data = field in _TABLES
            inner = _TABLES[field] if is_keyed_by_data else key
            _screen_fields(item, inner, is_in_node=is_in_node or field == "nodes")
    elif isinstance(value, str):
        if field == "remark" or (is_in_node and field in ("as_string", "as_strings")):
            return  # the first is never source, and the others get there by `repr`
        kind, is_inert = _RULES.get(field, (f"{quoted(field)} of", None))
        if is_inert is None or not is_inert(value):
            raise HoldsCode(f"the {kind} {quoted(value)}")


def _is_plain(text: str) -> bool:
    """Whether it stays a string, when it is pasted between quotes."""
    return text.isprintable() and not re.search(r"""['"\\]""", text)


def _is_name(text: str) -> bool:
    return not text or text.isidentifier()


def _is_attribute_path(text: str) -> bool:
    return _is_plain(text) and not re.search(r"(^|\.)__\w+__(\.|$)", text)


_OPERATOR = re.compile(
    r"""
    torch\.ops\.(aten|prims|quantized|quantized_decomposed|torchvision)
        \.(?!(from_file|save)\.)\w+\.(?!__)\w+
    | torch\.ops\.higher_order\.(
        cond | while_loop(_stack_output)? | map_impl | (associative_)?scan | flex_attention
        | wrap_with_(set_grad_enabled|autocast) | auto_functionalized(_v2)? | with_effects
        | out_dtype | invoke_subgraph | hints_wrapper)
    | _operator\.(
        getitem | add | sub | mul | truediv | floordiv | mod | pow | neg | pos | abs
        | [gl][et] | eq | ne | and_ | or_ | not_ | [lr]shift)
    | math\.(ceil|floor|trunc)
    | torch\._?sym_(int|float|ite|max|min|not|sqrt|sum)
    | torch\._functorch\.predispatch\.(
        _(add|remove)_batch_dim | _vmap_(in|de)crement_nesting | lazy_load_decompositions)
    """,
    re.VERBOSE | re.ASCII,
)
# What sympy's `srepr` prints for a size.
_SIZE_NAME = re.compile(
    r"""
    [a-z]{1,3}\d+ | true | false | oo | zoo | nan | int_oo
    | Symbol | Integer | Rational | Float | Add | Mul | Pow | Abs | Max | Min | floor | ceiling
    | Equality | Unequality | (Strict)?(Less|Greater)Than | Eq | Ne | And | Or | Not
    | Piecewise | ExprCondPair | Where | Identity | (Python)?Mod | ModularIndexing | [LR]Shift
    | (Floor|Clean|Ceil|FloatTrue|IntTrue)Div | (Ceil|Floor|Trunc|Round)ToInt | (Trunc)?ToFloat
    | PowByNatural | FloatPow | RoundDecimal | IsNonOverlappingAndDenseIndicator
    | OpaqueUnaryFn_[a-z0-9]+ | BitwiseFn_bitwise_[a-z]+
    """,
    re.VERBOSE | re.ASCII,
)
_GUARD_NAME = re.compile(r"L|math|torch|inf|min|max|abs|round|int|float|len")
_GUARD_ATTRIBUTE = re.compile(
    r"size|stride|storage_offset|_?sym_[a-z0-9]+|floor|ceil|trunc|sqrt|log2?|isnan|inf"
)
_ARITHMETIC = (
    *(ast.Expression, ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call),
    *(ast.boolop, ast.operator, ast.unaryop, ast.cmpop, ast.Load, ast.keyword, ast.Tuple),
)


def _parts(text: str) -> list[ast.AST]:
    """None where the text could end a line, or be read in two ways."""
    try:
        is_one_line = text.isprintable() and not re.search(r"[#\\]", text)
        return list(ast.walk(ast.parse(text, mode="eval"))) if is_one_line else []
    except SyntaxError:
        return []


def _is_size(text: str) -> bool:
    """sympy evaluates it, and also any string in it that is no symbol's name or float's digits."""
    parts = _parts(text)
    spellings = {
        part.args[0]
        for part in parts
        if isinstance(part, ast.Call) and part.args
        if getattr(part.func, "id", None) in ("Symbol", "Float")
    }

    def is_inert(part: ast.AST) -> bool:
        if isinstance(part, ast.Constant) and isinstance(part.value, str):
            return part in spellings and bool(re.fullmatch(r"\w+|[-+\d.e]+", part.value))
        if isinstance(part, ast.Constant):
            return isinstance(part.value, int | float)
        if isinstance(part, ast.Name):
            return bool(_SIZE_NAME.fullmatch(part.id))
        return isinstance(part, _ARITHMETIC)

    return bool(parts) and all(map(is_inert, parts))


def _is_guard(text: str) -> bool:
    def is_inert(part: ast.AST) -> bool:
        if isinstance(part, ast.Constant):
            return isinstance(part.value, int | float | None) or _is_plain(str(part.value))
        if isinstance(part, ast.Name):
            return bool(_GUARD_NAME.fullmatch(part.id))
        if isinstance(part, ast.Attribute):
            return bool(_GUARD_ATTRIBUTE.fullmatch(part.attr))
        return isinstance(part, (ast.Subscript, *_ARITHMETIC))

    parts = _parts(text)
    return bool(parts) and all(map(is_inert, parts))


def _is_structure(text: str) -> bool:
    """torch imports the module of an enum, and that of a defaultdict's factory."""

    def is_inert(node: Any) -> bool:
        context = node["context"]
        if node["type"] == "collections.defaultdict" or not isinstance(context, str | None):
            return False
        return "{" not in (context or "") and all(map(is_inert, node["children_spec"]))

    return is_inert(json.loads(text)[1])


def _is_call(text: str) -> bool:
    """The keywords of `(args, kwargs)` become the parameters of `forward`."""
    children = json.loads(text)[1]["children_spec"]
    keywords = json.loads(children[1]["context"] or "null") if len(children) > 1 else None
    are_names = all(isinstance(name, str) and _is_name(name) for name in keywords or ())
    return are_names and _is_structure(text)


# The fields whose keys are data, each with the field that stands for its values.
_TABLES = {
    "metadata": "remark",
    **dict.fromkeys(
        (
            *("tensor_values", "sym_int_values", "sym_bool_values", "sym_float_values"),
            *("custom_obj_values", "range_constraints", "opset_version"),
            *("as_string_to_argument", "treespec_namedtuple_fields"),
        ),
        "",
    ),
}
_RULES: dict[str, tuple[str, Callable[[str], object] | None]] = {
    "expr_str": ("size expression", _is_size),
    "guards_code": ("guard", _is_guard),
    "in_spec": ("call structure", _is_call),
    "out_spec": ("result structure", _is_structure),
    "class_fqn": ("custom object", None),
    **dict.fromkeys(("target", "as_operator"), ("call of", _OPERATOR.fullmatch)),
    **dict.fromkeys(("name", "as_name", "forward_arg_names", "field_names"), ("name", _is_name)),
    **dict.fromkeys(
        ("parameter_name", "buffer_name", "tensor_constant_name", "user_input_name", "fqn"),
        ("name", _is_attribute_path),
    ),
    **dict.fromkeys(("as_string", "type", "verifiers", "torch_version"), ("text", _is_plain)),
    **dict.fromkeys(
        ("as_float", "as_floats", "as_float_lists", "real", "imag"),
        ("number", {"Infinity", "-Infinity", "NaN"}.__contains__),
    ),
}
