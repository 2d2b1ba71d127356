"""Loads a checkpoint into transformers' own classes, and never runs code that comes with it."""

from __future__ import annotations

import copy
import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
import transformers

from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.spelling import listing, quoted
from remodeler.patches import environment, silenced
from remodeler.providers.pytorch.python_draws import torch_generator_kept
from remodeler.providers.transformers.files import Files
from remodeler.providers.transformers.sentences import Head, read_modules
from remodeler.providers.transformers.unsupported import Unsupported

# A config can name kernels to download, which are code.
_OWN_KERNELS = {
    "attn_implementation": "eager",
    "experts_implementation": "eager",
    "use_kernels": False,
}
_ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors", "adapter_model.bin")
# Without it, transformers sends the name of a repository with only `.bin` weights to a service.
_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"
_ENVIRONMENT = threading.Lock()  # another load must not take our value for the caller's
# Tables and counters that older releases saved, and a vector that only training uses.
_NEVER_READ = re.compile(
    r"(^|\.)(position_ids|inv_freq|num_batches_tracked|masked_bias|causal_mask|_float_tensor"
    r"|version|masked_spec_embed|(attn|attention)\.bias)$"
)
_PRETRAINING = ("AutoModel", "AutoModelForPreTraining", "AutoModelForMaskedLM")


class Checkpoint(NamedTuple):
    model: Any
    # The weights that the files lack. transformers makes those random. Here they are NaN, so that
    # any result that needs them shows it.
    missing: Sequence[str] = ()
    head: Head | None = None


def load_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """The model is in float32."""
    if not name:
        raise RemodelerError("`hf:` needs a model's name or folder, as in hf:openai/whisper-tiny")
    try:
        with _ENVIRONMENT, silenced(), torch_generator_kept(), environment(_NO_CONVERSION, "1"):
            return _loaded(Files(name, revision=revision))
    except RemodelerError:
        raise
    except Exception as error:
        raise RemodelerError(f"{name} cannot be loaded: {_cause(error)}") from error


def _loaded(root: Files) -> Checkpoint:
    name, (files, head) = root.name, read_modules(root)
    if adapter := files.find(*_ADAPTER_FILES):
        raise RemodelerError(
            f"{name} holds an adapter ({adapter.name}), which is not applied: merge it into the "
            "weights, with peft's `merge_and_unload()`, and `save_pretrained` to a new folder"
        )
    settings, _ = transformers.PreTrainedConfig.get_config_dict(
        name, subfolder=files.subfolder, revision=root.revision
    )
    _require_supported(name, settings)
    architecture = str((settings.get("architectures") or [""])[0])
    kind = _encoder_class(settings) if head else _task_class(name, architecture)
    model, report = kind.from_pretrained(
        name,
        subfolder=files.subfolder,
        revision=root.revision,
        trust_remote_code=False,
        dtype=torch.float32,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # its own error points to a log that is silenced
        **_OWN_KERNELS,
    )
    if misfits := sorted(key for key, *_ in report["mismatched_keys"]):
        raise RemodelerError(
            f"in {name}, {quoted(misfits[0])} has another shape than its config gives"
        )
    if unused := unused_weights(model, report["unexpected_keys"], [architecture] if head else []):
        raise RemodelerError(
            f"{name} holds weights that {type(model).__name__} does not use, so that would be "
            f"another model: {listing(unused)}; correct its config.json, or load it yourself in a "
            "factory, and name that as `file.py:factory`"
        )
    missing = sorted(report["missing_keys"])
    for key, weight in model.state_dict().items():
        if key in missing and weight.is_floating_point():
            weight.fill_(torch.nan)
    model.hub_revision = root.revision  # its processor is read later, and must be of that commit
    return Checkpoint(model, missing, head)


def _require_supported(name: str, settings: dict[str, Any]) -> None:
    if not settings:
        raise RemodelerError(f"{name} has no config.json, so it is no transformers model")
    # A class of transformers with the same name need not compute the same. A tokenizer's code is
    # no part of the model.
    for key, code in (settings.get("auto_map") or {}).items():
        if not key.endswith(("Tokenizer", "Processor", "FeatureExtractor")):
            reason = f"it needs code from its repository ({quoted(code)}), which is never run"
            raise Unsupported(name, reason)
    if settings.get("quantization_config"):
        raise Unsupported(name, "it is quantized")
    if settings.get("model_type") not in transformers.CONFIG_MAPPING:
        kind = quoted(str(settings.get("model_type")))
        raise Unsupported(name, f"transformers {transformers.__version__} has no model type {kind}")


def _task_class(name: str, architecture: str) -> Any:
    own = getattr(transformers, architecture, None)
    if isinstance(own, type) and issubclass(own, transformers.PreTrainedModel):
        return own
    # An old checkpoint names a class that has since been renamed, but for its task.
    task = getattr(transformers, f"AutoModelFor{architecture.rpartition('For')[2]}", None)
    if architecture and task is None:
        raise Unsupported(name, f"transformers has no class {quoted(architecture)}")
    return task or transformers.AutoModel


def _encoder_class(settings: dict[str, Any]) -> Any:
    """sentence-transformers takes the bare model, whatever its config names; of T5, the encoder."""
    config = transformers.CONFIG_MAPPING[settings["model_type"]]
    encoder = config.__name__.replace("Config", "EncoderModel")
    return getattr(transformers, encoder, transformers.AutoModel)


def _cause(error: Exception) -> str:
    """The library's own words where it has them, since the hub's speak of requests."""
    return str(error).strip().splitlines()[0] if type(error) is OSError else cause_of(error)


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
