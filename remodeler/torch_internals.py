"""Every use of torch's private API is here. tests/test_torch_internals.py tests each."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from remodeler.patches import false_in_other_threads, in_our_turn, is_only_thread, patched

pytree = _pytree
is_jit_tracing: Callable[[], bool] = torch._C._is_tracing
assume: Callable[[Any], None] = torch._check
pack_padded: Callable[..., Any] = torch._pack_padded_sequence
pad_packed: Callable[..., Any] = torch._pad_packed_sequence


def write_count(tensor: torch.Tensor) -> int:
    """It grows with each change in place."""
    return 0 if tensor.is_inference() else int(tensor._version)


def is_sole_owner(tensor: torch.Tensor) -> bool:
    """Whether no view, and no array, shares its memory."""
    storage = tensor.untyped_storage()
    return bool(torch._C._storage_Use_Count(storage._cdata) == 2)  # the tensor, and `storage`


def viewed_tensor(tensor: torch.Tensor) -> torch.Tensor | None:
    return tensor._base


def shares_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(torch._C._is_alias_of(a, b))  # type: ignore[attr-defined]


@contextmanager
def untraced() -> Iterator[None]:
    """TorchScript's tracer records nothing in it."""
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]


def stand_for(tensor: torch.Tensor, other: torch.Tensor) -> None:
    """From now on, TorchScript's tracer records a use of the tensor as one of the other."""
    torch._C._set_value_trace(tensor, torch._C._get_value_trace(other))  # type: ignore[attr-defined]


def writes_to_views(traced: Any) -> list[str]:
    """The ops of a TorchScript module that change a view in place."""

    def first_alias(node: Any) -> Any:
        schema = torch._C.parse_schema(node.schema()) if "::" in node.schema() else None
        return schema.arguments[0].alias_info if schema and schema.arguments else None

    def is_view(node: Any) -> bool:
        if node.kind() in ("prim::ListUnpack", "aten::to", "aten::contiguous"):
            return is_view(node.inputsAt(0).node())
        return bool((alias := first_alias(node)) and not alias.is_write)

    graph = traced.inlined_graph  # which owns its nodes
    writes = (node for node in graph.nodes() if getattr(first_alias(node), "is_write", False))
    return [node.kind() for node in writes if is_view(node.inputsAt(0).node())]


def without_compile(module: torch.nn.Module) -> torch.nn.Module:
    return getattr(module, "_orig_mod", module)


def has_forward_hooks(module: torch.nn.Module) -> bool:
    return bool(module._forward_pre_hooks or module._forward_hooks)


def children_of(module: torch.nn.Module) -> dict[str, Any]:
    """The module's own table of its children, to read quickly or to change."""
    return module._modules


def own_tables(module: torch.nn.Module) -> list[dict[str, Any]]:
    """The tables whose entries read as the module's attributes."""
    return [module._parameters, module._buffers, module._modules]


def no_graph_dump() -> AbstractContextManager[None]:
    """TorchScript prints a graph that it fails on from C++, past `sys.stdout` and its own flag."""
    return patched(torch._C, "_jit_onnx_log", lambda *args: None)


@contextmanager
def exporters_confined() -> Iterator[None]:
    """Keeps to this thread what torch's exporters would change for the whole process.

    They reroute the call of every module, replace three functions of Python's, set flags, and
    rewind torch's random generator.
    """
    from torch._export.non_strict_utils import _tensor_min_max
    from torch.export import _trace
    from torch.fx._symbolic_trace import _Patcher, is_fx_symbolic_tracing, is_fx_tracing

    patch_method = _Patcher.patch_method

    def patch_for_us(patcher: Any, owner: Any, name: str, new: Any, **options: Any) -> None:
        patch_method(patcher, owner, name, in_our_turn(new, getattr(owner, name)), **options)

    @contextmanager
    def builtins_for_us() -> Iterator[None]:
        least = partial(_tensor_min_max, real_callable=min, tensor_callable=torch.minimum)
        greatest = partial(_tensor_min_max, real_callable=max, tensor_callable=torch.maximum)
        with (
            patched(builtins, "min", least),
            patched(builtins, "max", greatest),
            patched(math, "pow", lambda x, y: x**y),
        ):
            yield

    with ExitStack() as stack:
        stack.enter_context(patched(_Patcher, "patch_method", patch_for_us))
        stack.enter_context(patched(_trace, "_override_builtin_ops", builtins_for_us))
        flags = torch.compiler.is_compiling, torch.compiler.is_exporting
        for flag in (*flags, torch.onnx.is_in_onnx_export, is_fx_tracing, is_fx_symbolic_tracing):
            stack.enter_context(false_in_other_threads(flag))
        if not is_only_thread():
            for holder in (torch, torch.random):
                stack.enter_context(patched(holder, "set_rng_state", lambda state: None))
        yield


class DrawsFrom(TorchDispatchMode):
    """In this thread, random ops use this generator in place of torch's global one."""

    supports_higher_order_operators = True

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._generator = generator

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        named = kwargs or {}
        if named.get("generator") is None and (found := _with_generator(func)):
            op, position = found
            if position >= len(args) and not any(is_fake(each) for each in args):
                return op(*args, **named | {"generator": self._generator})
        return func(*args, **named)


@cache
def _with_generator(op: Any) -> tuple[Any, int] | None:
    """The form of a random op that takes a generator, and the position of that parameter."""
    if torch.Tag.nondeterministic_seeded not in getattr(op, "tags", ()):
        return None
    own = [(a.name, str(a.type)) for a in op._schema.arguments if a.name != "generator"]
    for form in (getattr(op.overloadpacket, name) for name in op.overloadpacket.overloads()):
        theirs = [(a.name, str(a.type)) for a in form._schema.arguments]
        names = [name for name, _ in theirs]
        if "generator" in names and [each for each in theirs if each[0] != "generator"] == own:
            return form, names.index("generator")
    return None


@contextmanager
def recurrence_as_loops() -> Iterator[None]:
    """Without it, torch.export unrolls a recurrent layer to find its shapes, and freezes them."""
    from torch.export import _patches

    with (
        _patches.register_lstm_while_loop_decomposition(),
        _patches.register_gru_while_loop_decomposition(),
    ):
        yield


@contextmanager
def masks_as_given() -> Iterator[None]:
    """`nn.Transformer` tests whether a mask is causal, only to be quick. That stops an export."""
    with patched(
        torch.nn.modules.transformer,
        "_detect_is_causal_mask",
        lambda mask, is_causal=None, size=None: is_causal is True,
    ):
        yield


@contextmanager
def plain_size_algebra() -> Iterator[None]:
    """Spares sympy minutes on a model that pads to whole windows and then splits them off.

    torch does not see that the padded size is a multiple, and it takes a view axis by axis.
    """
    from torch import _prims_common, _refs
    from torch.fx.experimental.sym_node import SymNode
    from torch.utils._sympy.functions import FloorDiv, Mod, PythonMod

    remainder, view_by_axis = SymNode.mod, _refs._reshape_view_helper_core_alg

    def padding(size: Any, by: Any) -> Any:
        result, step = remainder(size, by), by.expr
        rest = step - size.expr  # of `(step - length % step) % step`
        if step.is_Integer and isinstance(rest, Mod | PythonMod) and rest.args[1] == step > 0:
            result._expr = step * FloorDiv(rest.args[0] + step - 1, step) - rest.args[0]
        return result

    def view(tensor: Any, shape: Any, allow_copy: bool) -> Any:
        if not _prims_common.is_contiguous_or_false(tensor):
            return view_by_axis(tensor, shape, allow_copy)
        return tensor.as_strided(shape, _prims_common.make_contiguous_strides_for(shape))

    with (
        patched(SymNode, "mod", padding),
        patched(_refs, "_reshape_view_helper_core_alg", view),
        _remembered_size_algebra(),
    ):
        yield


_PLAIN = (int, bool)
_SIZE_OPERATORS = (
    "add",
    "sub",
    "mul",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "and_",
    "or_",
    "sym_max",
)


@contextmanager
def _remembered_size_algebra() -> Iterator[None]:
    """Each op of a trace works out the same few strides and compares them, at great length."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode
    from torch.fx.experimental.sym_node import SymNode

    def remembered(compute: Any) -> Any:
        known: dict[object, dict[str, Any]] = {}

        def operate(a: Any, b: Any) -> Any:
            # With a proxy mode, the op itself is being recorded.
            is_plain = type(b) is SymNode and type(a._hint) in _PLAIN and type(b._hint) in _PLAIN
            if not is_plain or a.shape_env is None or get_proxy_mode():
                return compute(a, b)
            version = a.shape_env._replacements_version_counter
            key = (a.shape_env, version, a._expr, b._expr, a._hint, b._hint, a.pytype, b.pytype)
            if (fields := known.get(key)) is None:
                fields = known[key] = vars(compute(a, b))
            result = object.__new__(SymNode)  # a new one, since tracers tell nodes by identity
            vars(result).update(fields)
            return result

        return operate

    with ExitStack() as stack:
        for name in _SIZE_OPERATORS:
            stack.enter_context(patched(SymNode, name, remembered(getattr(SymNode, name))))
        yield


@contextmanager
def lean_onnx_exporter() -> Iterator[None]:
    """Leaves out work of `torch.onnx.export` whose results it never reads."""
    from onnxscript.function_libs.torch_lib import ops, registration  # noqa: F401  # fills it
    from torch.fx.experimental import proxy_tensor
    from torch.onnx._internal.exporter import _registration
    from torch.onnx._internal.fx.passes import type_promotion

    promoter = type_promotion._TypePromotionInterpreter
    run_node, describe = promoter.run_node, vars(proxy_tensor)["_extract_tensor_metadata"]

    def functions() -> list[Any]:
        """The exporter would parse the source of each."""
        return [
            SimpleNamespace(qualified_name=name, function=function, is_complex=is_complex)
            for name, own in registration.default_registry.items()
            if not name.startswith("internal::")
            for is_complex, overloads in ((False, own.overloads), (True, own.complex))
            for function in overloads
        ]

    def promote(self: Any, node: Any) -> Any:
        """Promotion keeps each result's type, so only the nodes that it may change are run."""
        is_known = node.op == "call_function" and is_fake(node.meta.get("val"))
        if is_known and not type_promotion.get_type_promotion_rule(node, self.type_promotion_table):
            return node.meta["val"]
        return run_node(self, node)

    with (
        patched(vars(_registration)["onnxscript_apis"], "get_torchlib_ops", functions),
        # A function's signature is also inferred when it is first called.
        patched(_registration.OnnxDecompMeta, "__post_init__", lambda _: None),
        patched(promoter, "run_node", promote),
        patched(
            proxy_tensor, "_extract_tensor_metadata", partial(describe, include_contiguity=False)
        ),
    ):
        yield


@contextmanager
def exact_onnx_optimizer() -> Iterator[None]:
    """The exporter would take `x + 1e-8` for `x + 0`, and `x * 0.99999` for `x * 1`."""
    from onnxscript.rewriter._matcher import SimplePatternMatcher
    from onnxscript.rewriter.pattern import Constant

    match = SimplePatternMatcher._match_constant

    def exactly(self: Any, constant: Any, value: Any) -> bool:
        return match(self, Constant(constant.value, rel_tol=0, abs_tol=0), value)

    with patched(SimplePatternMatcher, "_match_constant", exactly):
        yield


def expression_of(size: Any) -> Any:
    """A size, symbolic or not, as sympy takes it."""
    return size if isinstance(size, int | float) else size.node.expr


def example_of(size: Any) -> Any:
    """The value of a symbolic size in the call that is traced; None where the data decides."""
    return size.node.hint


def is_known(test: Any) -> bool:
    """Whether a test of symbolic sizes is true with no further assumption."""
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(test)


def is_fake(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and hasattr(value, "fake_mode")


class SymbolicSizes:
    """Tensors with symbolic sizes and no values.

    `asked` hears each question about a size, with its answer, also where torch takes the answer
    for granted, as it does that no size is 1. Where it returns False, torch does not learn from it.
    """

    def __init__(self, asked: Callable[[Any, Any], bool]) -> None:
        from torch._subclasses.fake_tensor import FakeTensorMode
        from torch.fx.experimental.symbolic_shapes import ShapeEnv

        class Listening(ShapeEnv):
            def evaluate_sym_node(self, sym_node: Any, *args: Any, **named: Any) -> Any:
                if sym_node.hint is not None and not asked(sym_node.expr, sym_node.hint):
                    return sym_node.hint
                return super().evaluate_sym_node(sym_node, *args, **named)

        self._sizes = Listening(should_record_events=False)
        self._mode = FakeTensorMode(
            shape_env=self._sizes, allow_non_fake_inputs=True, static_shapes=True
        )

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """Ops are taken apart in Python, where more of them keep sizes symbolic."""
        with self._mode, torch._C._EnablePythonDispatcher():
            yield

    def size(self, name: str, example: int, *, may_be_empty: bool) -> Any:
        """A new symbol. An example of 0 or 1 stays a number."""
        from torch._dynamo.source import ConstantSource
        from torch.fx.experimental.symbolic_shapes import DimDynamic

        if example < 2:
            return example
        # sympy itself answers `size > 0` for a symbol that it takes to be positive.
        made = self._sizes.create_symbol(
            example,
            ConstantSource(name),
            DimDynamic.DYNAMIC,
            positive=None if may_be_empty else True,
        )
        self._sizes.constrain_symbol_range(made, 2, 2**62)
        return self._sizes.create_symintnode(made, hint=example)

    @property
    def replacements(self) -> int:
        """How many symbols torch has come to take for other sizes."""
        return len(self._sizes.replacements)

    def settled(self, expression: Any) -> Any:
        return expression if isinstance(expression, int) else self._sizes.replace(expression)

    @property
    def guards(self) -> list[Any]:
        return [self.settled(guard.expr) for guard in self._sizes.guards]


def size_range(least: int, greatest: int | None) -> Any:
    """As an exported program states it."""
    from torch.utils._sympy.numbers import int_oo
    from torch.utils._sympy.value_ranges import ValueRanges

    return ValueRanges(least, int_oo if greatest is None else greatest)


def guards_behind(size: Any) -> list[Any]:
    """What the trace that made this symbolic size assumed."""
    sizes = size.node.shape_env
    return [sizes.replace(guard.expr) for guard in sizes.guards]


def is_question_about_values(error: BaseException) -> bool:
    """Whether a trace stopped at a size or a test that the data decides."""
    from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

    return isinstance(error, GuardOnDataDependentSymNode)
