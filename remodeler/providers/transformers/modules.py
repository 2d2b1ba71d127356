"""Wraps transformers' models as modules of plain tensors."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch

from remodeler.patches import module_patched
from remodeler.providers.transformers.inputs import Tensors, takes
from remodeler.providers.transformers.sentences import EMBEDDING, Head

# LayerDrop draws in every call, and only training reads the draw.
_NO_LAYER_DROP = {"random": {"uniform": lambda low, high: high}}


class Part(torch.nn.Module):
    """Describes one call within a model as a model is described, so that its inputs are found."""

    def __init__(self, whole: Any, call: Callable[..., Any], main_input: str, config: Any) -> None:
        super().__init__()
        self.whole, self.call, self.main_input_name, self.config = whole, call, main_input, config
        self.name_or_path, self.device, self.dtype = whole.name_or_path, whole.device, whole.dtype

    @classmethod
    def of_encoder(cls, whole: Any) -> Part:
        encoder = whole.get_encoder()
        main_input = getattr(encoder, "main_input_name", whole.main_input_name)
        return cls(whole, encoder.forward, main_input, encoder.config)


class Plain(torch.nn.Module):
    """Gives the named outputs, or with none named, all that are tensors."""

    def __init__(self, model: Any, outputs: Sequence[str] = ()) -> None:
        super().__init__()
        self.model, self.outputs = model, outputs
        self.options = {"use_cache": False} if takes(model, "use_cache") else {}
        files = {type(each).__module__ for each in model.modules() if hasattr(each, "layerdrop")}
        self.dropping = [
            name
            for name in files
            if name.startswith("transformers.") and hasattr(sys.modules[name], "np")
        ]

    def forward(self, **inputs: torch.Tensor) -> Tensors:
        with ExitStack() as patches:
            for name in self.dropping:
                space = vars(sys.modules[name])
                patches.enter_context(module_patched(space, "np", _NO_LAYER_DROP))
            result = self.model(**inputs, **self.options, return_dict=True)
        if isinstance(result, torch.Tensor):  # as a vocoder's is
            return {"output": result}
        names = self.outputs or [n for n, v in result.items() if isinstance(v, torch.Tensor)]
        return {name: result[name] for name in names}


class Embedder(Plain):
    """A sentence's vector takes the place of the model's own pooler, which is not used."""

    def __init__(self, model: Any, head: Head, outputs: Sequence[str] = ()) -> None:
        super().__init__(model, ["last_hidden_state"])
        self.head, self.kept = head, outputs

    def forward(self, **inputs: torch.Tensor) -> Tensors:
        result = super().forward(**inputs)
        result[EMBEDDING] = self.head(result["last_hidden_state"], inputs["attention_mask"])
        return {name: result[name] for name in self.kept or result}
