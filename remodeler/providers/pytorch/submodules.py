"""Lists the results of a module's submodules, and adds chosen ones to its outputs."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.call import signature_of
from remodeler.appliers.pytorch.nesting import flat_outputs, tensors_in
from remodeler.appliers.pytorch.tensors import dtype_name, to_array
from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.patterns import expanded, matches
from remodeler.model.signature import SubnetSignature
from remodeler.model.source import SourceEdits
from remodeler.model.spelling import nearest_advice, quoted
from remodeler.providers.pytorch.lifted_state import LiftedSource
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.state import Agree
from remodeler.providers.source_edits import InnerTensor

_Calls = dict[str, list[list[tuple[str, torch.Tensor]]]]  # each call's tensors, by path


@contextmanager
def _recording(module: torch.nn.Module, paths: Iterable[str]) -> Iterator[_Calls]:
    calls: _Calls = {}
    with ExitStack() as hooks:
        for path in paths:

            def record(_: object, __: object, result: object, path: str = path) -> None:
                # A copy, since the next layer may work in place.
                found = [(name, tensor.clone()) for name, tensor in tensors_in(result, path)]
                calls.setdefault(path, []).append(
                    [(path, found[0][1])] if len(found) == 1 else found
                )

            with suppress(RuntimeError):  # TorchScript takes no hooks, so it never shows a call
                hooks.enter_context(module.get_submodule(path).register_forward_hook(record))
        yield calls


def _run_example(source: TorchSource, paths: Iterable[str]) -> tuple[list[str], _Calls]:
    """The names of the module's own outputs, and the calls of these submodules."""
    with _recording(source.module, paths) as calls:
        try:
            results = source.results([to_array(tensor) for tensor in source.call.tensors])
        except Exception as error:
            raise RemodelerError(
                f"the module fails on its own example: {cause_of(error)}"
            ) from error
    given = source.subnet.outputs or [name for name, _ in results]
    return [given] if isinstance(given, str) else list(given), calls


def inner_tensors(source: TorchSource) -> Iterator[InnerTensor]:
    """With their shapes on the example, in the order in which they are made."""
    modules = {path: module for path, module in source.module.named_modules() if path}
    for path, calls in _run_example(source, modules)[1].items():
        kind = type(modules[path]).__name__
        if len(calls) > 1:
            kind += f", called {len(calls)} times"
        for _, tensor in calls[0]:
            yield InnerTensor(path, kind, dtype_name(tensor.dtype), tuple(tensor.shape))


def unedited(source: TorchSource) -> TorchSource:
    return source.plain if isinstance(source, TappedSource | LiftedSource) else source


class TappedSource(TorchSource):
    """A subnet whose outputs are followed by those of some submodules."""

    def __init__(self, plain: TorchSource, edits: SourceEdits) -> None:
        if other := next((key for key in edits.used if key != "add_outputs"), None):
            hint = "" if other == "start_at" else ": its dynamic axes are its `Subnet`'s `axes`"
            raise RemodelerError(
                f"`source.{other}` is for an ONNX file, and {quoted(plain.name)} is a PyTorch "
                f"module{hint}"
            )
        known = [path for path, _ in plain.module.named_modules(remove_duplicate=False) if path]
        paths = _with_patterns(plain, edits.add_outputs, known)
        if stray := next((path for path in paths if path not in known), None):
            if "*" in stray:
                raise RemodelerError(
                    f"the pattern {quoted(stray)} in `add_outputs` matches no submodule of "
                    f"{quoted(plain.name)} that is called once and returns a tensor"
                )
            raise RemodelerError(
                f"`add_outputs` names {quoted(stray)}, which is no submodule of "
                f"{quoted(plain.name)}: {nearest_advice(stray, known)}"
            )
        names, calls = _run_example(plain, paths)
        for path in paths:
            if len(made := calls.get(path, [])) != 1 or not made[0]:
                raise RemodelerError(
                    f"`add_outputs` needs a submodule that is called once and returns a tensor, "
                    f"but {quoted(path)} is called {len(made)} times"
                    + (", and returns none" if len(made) == 1 else "")
                )
            names += [name for name, _ in made[0]]
        subnet = replace(plain.subnet, module=_tapped(plain.module, paths), outputs=names)
        super().__init__(plain.name, subnet, plain.declared)
        self.edits, self.plain = edits, plain

    @cached_property
    def signature(self) -> SubnetSignature:
        return super().signature.model_copy(update={"source": self.edits})

    def lasting_state(self, calls: Sequence[Sequence[Array]], agree: Agree) -> list[str]:
        return self.plain.lasting_state(calls, agree)

    def liftable(self, names: Sequence[str]) -> list[str]:
        return self.plain.liftable(names)


def _with_patterns(source: TorchSource, entries: Sequence[str], known: list[str]) -> list[str]:
    """A pattern passes over a container, and over a layer that is called several times."""
    fitting = [path for entry in entries if "*" in entry for path in matches(entry, known)]
    calls = _run_example(source, dict.fromkeys(fitting))[1] if fitting else {}
    usable = [path for path in known if len(made := calls.get(path, [])) == 1 and made[0]]
    return expanded(entries, usable)


def _tapped(module: torch.nn.Module, paths: Sequence[str]) -> torch.nn.Module:
    class Tapped(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = module

        def forward(self, *args: Any, **kwargs: Any) -> tuple[torch.Tensor, ...]:
            with _recording(self.model, paths) as calls:
                own = flat_outputs(self.model(*args, **kwargs))
            return (*own, *(tensor for path in paths for _, tensor in calls[path][0]))

    # The inputs are named after the parameters.
    parameters = signature_of(module).parameters.values()
    instance = inspect.Parameter("_tapped", inspect.Parameter.POSITIONAL_ONLY)
    Tapped.forward.__signature__ = inspect.Signature([instance, *parameters])  # type: ignore[attr-defined]
    return Tapped()
