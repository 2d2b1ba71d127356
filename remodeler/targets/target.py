"""`Target` is one row of the table of targets."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from remodeler.model.diagnostic import Diagnostic
from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import quoted
from remodeler.targets.common_options import CommonOptions
from remodeler.targets.options import Options
from remodeler.validators.subject import Subject
from remodeler.validators.validate import TargetRules

_Options = TypeVar("_Options", CommonOptions, Options)


class Format(NamedTuple):
    """How `export` writes a target."""

    title: str
    suffix: str
    extra: str
    backend: str  # the module with its `routes`, imported only by an export
    needs_torch: bool = False
    reading_needs_extra: bool = True  # even for its contract


class Target(NamedTuple):
    name: str
    rules: str | None = None  # the module with its `rules`, imported only when they are asked for
    options: type[Options] = Options
    format: Format | None = None  # without one, it serves the ONNX export: see `profile`

    def read_options(self, given: Mapping[str, Any]) -> Options:
        """An option that is None counts as not given."""
        return self._read(self.options, given)

    def read_export_options(self, given: Mapping[str, Any]) -> tuple[CommonOptions, Options]:
        """Those that every format takes, and its own. One name stands for a list of it."""
        fields = CommonOptions.model_fields
        common = {
            name: [value] if isinstance(value, str) and fields[name].default == () else value
            for name, value in given.items()
            if name in fields
        }
        if isinstance(data := common.get("data"), os.PathLike):
            common["data"] = os.fspath(data)
        own = {name: value for name, value in given.items() if name not in fields}
        return self._read(CommonOptions, common), self.read_options(own)

    def _read(self, kind: type[_Options], given: Mapping[str, Any]) -> _Options:
        try:
            return kind.model_validate({k: v for k, v in given.items() if v is not None})
        except ValidationError as invalid:
            problem = invalid.errors()[0]
            name = quoted(".".join(map(str, problem["loc"])))
            if problem["type"] == "extra_forbidden":
                raise RemodelerError(f"{name} is no option of the target {self.name}") from None
            raise RemodelerError(f"the option {name}: {problem['msg']}") from None

    def rules_with(self, options: Options) -> TargetRules:
        """What `check`, `export` and `profile` all ask of a registry."""
        return partial(self._findings, options)

    def _findings(self, options: Options, subjects: Sequence[Subject]) -> Iterator[Diagnostic]:
        from remodeler.targets.rules.boundary import Boundary
        from remodeler.targets.rules.common import unfit_file_names

        boundaries = list(map(Boundary, subjects))
        if all(each.scope.signature and each.is_sure(()) for each in boundaries):
            options.check_model({name for each in boundaries for name in each.contract.ranges})
        if self.format:
            yield from unfit_file_names([subject.scope.full_name for subject in subjects])
        if self.rules:
            for boundary in boundaries:
                yield from import_module(f"remodeler.{self.rules}").rules(boundary, options)
