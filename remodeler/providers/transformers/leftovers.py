"""Finds the weights that a checkpoint's class does not use, except known harmless ones."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import torch
import transformers

# Tables and counters that older releases saved, and a vector that only training uses.
_NEVER_READ = re.compile(
    r"(^|\.)(position_ids|inv_freq|num_batches_tracked|masked_bias|causal_mask|_float_tensor"
    r"|version|masked_spec_embed|(attn|attention)\.bias)$"
)
_PRETRAINING = ("AutoModel", "AutoModelForPreTraining", "AutoModelForMaskedLM")


def unused_weights(model: Any, unexpected: Iterable[str], others: Iterable[str] = ()) -> list[str]:
    """A pooler, or a head from pretraining, is no part of another task. `others` name more classes.

    Anything else, such as one more layer or a classifier, was part of the model that was saved.
    """
    prefix = f"{model.base_model_prefix}."
    buffers = {name.removeprefix(prefix) for name, _ in model.named_buffers()}
    unused = {key: key.removeprefix(prefix) for key in unexpected if not _NEVER_READ.search(key)}
    unused = {key: short for key, short in unused.items() if short not in buffers}
    for name in (*_PRETRAINING, *others):
        if unused:
            known = {key.removeprefix(prefix) for key in _keys_of(name, model.config)}
            unused = {key: short for key, short in unused.items() if short not in known}
    return sorted(unused)


def _keys_of(class_name: str, config: Any) -> list[str]:
    with suppress(Exception), torch.device("meta"):  # not every family has each class
        kind = getattr(transformers, class_name)
        return list(getattr(kind, "from_config", kind)(copy.deepcopy(config)).state_dict())
    return []
