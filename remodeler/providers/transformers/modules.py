"""Wraps transformers' models as modules of plain tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from remodeler.providers.transformers.inputs import Tensors, takes
from remodeler.providers.transformers.sentences import EMBEDDING, Head


class Plain(torch.nn.Module):
    """Gives the named outputs, or with none named, all that are tensors."""

    def __init__(self, model: Any, outputs: Sequence[str] = ()) -> None:
        super().__init__()
        self.model, self.outputs = model, outputs
        self.options = {"use_cache": False} if takes(model, "use_cache") else {}

    def forward(self, **inputs: torch.Tensor) -> Tensors:
        result = self.model(**inputs, **self.options, return_dict=True)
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
