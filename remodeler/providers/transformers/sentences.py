"""Adds the layers that a sentence-transformers checkpoint lists in its `modules.json`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import quoted
from remodeler.providers.transformers.files import Files
from remodeler.providers.transformers.unsupported import Unsupported

EMBEDDING = "sentence_embedding"

# Older checkpoints have a flag for each mode, and the results are joined in this order.
_MODES = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
_PLAIN_TEXT = {"method": "forward", "method_output_name": "last_hidden_state"}
_OVERRIDES = ("model_args", "config_args", "model_kwargs", "config_kwargs")


class Head(nn.Module):
    """From the tokens' vectors and their mask to one vector for each text."""

    def __init__(
        self, modes: Sequence[str], layers: Sequence[nn.Module], width: int | None
    ) -> None:
        super().__init__()
        self.modes, self.layers, self.width = modes, nn.Sequential(*layers), width

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        is_real = (mask != 0).to(tokens.dtype)[..., None]
        pooled = [_pooled(mode, tokens, is_real) for mode in self.modes]
        embedding: Tensor = self.layers(torch.cat(pooled, -1))
        return embedding[:, : self.width] if self.width else embedding


def _pooled(mode: str, tokens: Tensor, is_real: Tensor) -> Tensor:
    if mode == "max":
        return tokens.masked_fill(is_real == 0, -torch.inf).amax(1)
    weights = is_real
    if mode in ("cls", "lasttoken", "weightedmean"):  # padding may be on either side
        length = tokens.shape[1]
        places = torch.arange(length, device=tokens.device).to(tokens.dtype)[:, None]
        first = (places + (1 - is_real) * length).amin(1, keepdim=True) % length
        if mode == "cls":
            weights = (places == first).to(tokens.dtype)
        elif mode == "lasttoken":
            weights = is_real * (places == (places * is_real).amax(1, keepdim=True))
        else:
            weights = is_real * (places - first + 1)
    total = weights.sum(1).clamp(min=1)
    return (tokens * weights).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


class _Dense(nn.Module):
    def __init__(self, config: Mapping[str, Any], activation: nn.Module) -> None:
        super().__init__()
        sizes = config["in_features"], config["out_features"]
        self.linear = nn.Linear(*sizes, bias=config.get("bias", True))
        self.activation_function = activation
        self.residual: nn.Module | None = None
        if config.get("use_residual"):
            self.residual = nn.Identity() if sizes[0] == sizes[1] else nn.Linear(*sizes, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.activation_function(self.linear(x))
        return y if self.residual is None else y + self.residual(x)


class _LayerNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Any:
        return self.norm(x)


class _Normalize(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(x, dim=-1)


class Modules(NamedTuple):
    transformer: Files
    head: Head | None


def read_modules(files: Files) -> Modules:
    """A checkpoint that lists no modules is its transformer alone."""
    listed = files.json("modules.json")
    if listed is None:
        return Modules(files, None)
    if not (listed and isinstance(listed, list) and all(map(_is_entry, listed))):
        raise RemodelerError(f"{files.spelled('modules.json')} is no list of types and paths")
    kinds = [_kind(entry["type"]) for entry in listed]
    folders = [files.under(entry["path"]) for entry in listed]
    for place, kind in enumerate(kinds):
        known = {0: ["Transformer"], 1: ["Pooling"]}.get(place, [*_LAYERS])
        if kind not in known:
            raise Unsupported(files.name, f"its module {place}, {quoted(kind)}, cannot be applied")
    own = folders[0].json("sentence_bert_config.json") or {}
    for key in _OVERRIDES:
        if own.get(key):
            raise Unsupported(files.name, f"its `Transformer` is loaded with {quoted(key)}")
    if len(listed) == 1:  # as a cross-encoder is
        return Modules(folders[0], None)
    text = own.get("modality_config", {"text": _PLAIN_TEXT}).get("text")
    if own.get("transformer_task", "feature-extraction") != "feature-extraction" or (
        text != _PLAIN_TEXT
    ):
        raise Unsupported(files.name, "its `Pooling` does not take the last hidden state of a text")
    layers = [_layer(kind, folder) for kind, folder in zip(kinds[2:], folders[2:], strict=True)]
    width = (files.json("config_sentence_transformers.json") or {}).get("truncate_dim")
    return Modules(folders[0], Head(_modes(folders[1]), layers, width).eval())


def _is_entry(entry: object) -> bool:
    return isinstance(entry, dict) and all(isinstance(entry.get(k), str) for k in ("type", "path"))


def _kind(spelled: str) -> str:
    """The library has moved its classes about. Another package's keeps its whole name."""
    return spelled.rpartition(".")[2] if spelled.startswith("sentence_transformers.") else spelled


def _config(folder: Files) -> dict[str, Any]:
    config = folder.json("config.json")
    if not isinstance(config, dict):
        raise RemodelerError(f"{folder.spelled('config.json')} is missing, or holds no settings")
    return config


def _modes(folder: Files) -> list[str]:
    config = _config(folder)
    if not config.get("include_prompt", True):
        reason = "its `Pooling` leaves out a prompt (`include_prompt`), whose length no input tells"
        raise Unsupported(folder.name, reason)
    flags = [key for key, is_on in config.items() if key.startswith("pooling_mode_") and is_on]
    flagged = [mode for mode, flag in _MODES.items() if flag in flags]
    flagged += [flag for flag in flags if flag not in _MODES.values()]
    named = config.get("pooling_mode") or flagged or "mean"
    modes = [named] if isinstance(named, str) else list(named)
    if strays := [mode for mode in modes if mode not in _MODES]:
        raise Unsupported(folder.name, f"its pooling mode {quoted(strays[0])} cannot be applied")
    return modes


def _dense(folder: Files) -> nn.Module:
    config = _config(folder)
    spelled = config.get("activation_function", "torch.nn.Tanh")
    activation = getattr(nn, spelled.rpartition(".")[2], None)
    is_module = isinstance(activation, type) and issubclass(activation, nn.Module)
    if not (activation and is_module and spelled.startswith("torch.nn.")):
        raise Unsupported(folder.name, f"its activation {quoted(spelled)} cannot be applied")
    return _with_weights(_Dense(config, activation()), folder)


_LAYERS: dict[str, Callable[[Files], nn.Module]] = {
    "Dense": _dense,
    "LayerNorm": lambda folder: _with_weights(_LayerNorm(_config(folder)["dimension"]), folder),
    "Normalize": lambda _: _Normalize(),
    "Dropout": lambda _: nn.Identity(),
}


def _layer(kind: str, folder: Files) -> nn.Module:
    config = (folder.subfolder and folder.json("config.json")) or {}
    for key in ("module_input_name", "module_output_name"):
        if (name := config.get(key)) not in (None, EMBEDDING):
            raise Unsupported(folder.name, f"its {quoted(kind)} works on {quoted(name)}")
    return _LAYERS[kind](folder)


def _with_weights(module: nn.Module, folder: Files) -> nn.Module:
    path = folder.find("model.safetensors", "pytorch_model.bin")
    if path is None:
        raise RemodelerError(f"{folder.spelled('model.safetensors')} is missing")
    if path.name.endswith(".bin"):
        module.load_state_dict(torch.load(path, "cpu", weights_only=True))
    else:
        module.load_state_dict(load_file(path))
    return module
