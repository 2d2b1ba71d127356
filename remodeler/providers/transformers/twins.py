"""Copies a model without its weights, so that the copy can be set up for an export."""

from __future__ import annotations

import copy
from itertools import chain
from typing import Any

import transformers


def twin_of(model: Any) -> Any:
    shared = {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())}
    return copy.deepcopy(model, shared)


def with_traceable_experts(model: Any) -> Any:
    """The other implementations loop over the experts that a call reaches, or need a kernel."""
    if not any(hasattr(module, "_apply_gate") for module in model.modules()):
        return model
    twin = twin_of(model)
    for module in twin.modules():
        if isinstance(config := getattr(module, "config", None), transformers.PreTrainedConfig):
            config._experts_implementation_internal = "batched_mm"
    return twin
