"""Trying the edits that may mend a failed export, so that only one that passes is offered."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from tempfile import TemporaryDirectory
from typing import Any, ParamSpec, TypeVar

from remodeler.checking.plans import PendingPlan
from remodeler.model.errors import Edit, RemodelerError
from remodeler.model.registry import SubnetRules
from remodeler.schema.writer import flow_text

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)


def with_tried_advice(export: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    @wraps(export)
    def advised(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            return export(*args, **kwargs)
        except RemodelerError as error:
            asked = dict(zip(("model", "config"), args, strict=False), **kwargs)
            for text, edit in sorted({_spelt(edit): edit for edit in error.to_try}.items()):
                if text not in str(error) and _passes(export, asked, edit):
                    error.args = (f"{error}\nhelp: it passes with {text}",)
                    break
            raise

    return advised


def _spelt(edit: Edit) -> str:
    if edit.subnet:
        return f"`{edit.key}: {flow_text(edit.value)}`"
    flag = f"--{edit.key.replace('_', '-')}"
    return f"`{flag}`" if edit.value is True else f"`{flag} {edit.value}`"


def _passes(export: Callable[..., object], asked: Mapping[str, Any], edit: Edit) -> bool:
    if asked.get(edit.key) == edit.value:
        return False
    _log.info("that failed; trying whether %s would pass", _spelt(edit))
    # Whatever ends a trial, the first failure is the one to tell.
    with suppress(Exception), TemporaryDirectory(prefix="remodeler-") as folder:
        changes = {edit.key: edit.value}
        if name := edit.subnet.partition(".")[0]:
            registry = PendingPlan(asked.get("config")).document.registry
            rules = registry.subnets.get(name) or SubnetRules()
            rules = rules.model_copy(update={edit.key: {**getattr(rules, edit.key), **edit.value}})
            config = registry.model_copy(update={"subnets": {**registry.subnets, name: rules}})
            changes = {"config": config, "subnets": [name]}
        export(**{**asked, **changes, "output": folder})
        return True
    return False
