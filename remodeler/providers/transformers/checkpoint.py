"""A checkpoint, loaded into transformers' own classes and never into code that comes with it."""

from __future__ import annotations

from typing import Any

import torch
import transformers

from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.spelling import quoted
from remodeler.providers.pytorch.running import silenced
from remodeler.providers.transformers.unsupported import Unsupported

# A config can name kernels to download, which are code. These also trace: the eager experts loop
# over those that the example happens to reach.
_OWN_KERNELS = {"attn_implementation": "eager", "experts_implementation": "batched_mm"}


def load_checkpoint(name: str) -> tuple[Any, list[str]]:
    """The model in float32, and the weights that the checkpoint lacks.

    transformers makes those random. Here they are NaN, so that any result that needs them shows it.
    """
    if not name:
        raise RemodelerError("`hf:` needs a model's name or folder, as in hf:openai/whisper-tiny")
    try:
        with silenced(), torch.random.fork_rng([]):
            settings, _ = transformers.PreTrainedConfig.get_config_dict(name)
            model, report = _class_for(name, settings).from_pretrained(
                name,
                trust_remote_code=False,
                dtype=torch.float32,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # its own error points to a log that is silenced
                **_OWN_KERNELS,
            )
    except RemodelerError:
        raise
    except Exception as error:
        raise RemodelerError(f"{name} cannot be loaded: {_cause(error)}") from error
    if misfits := sorted(key for key, *_ in report["mismatched_keys"]):
        raise RemodelerError(
            f"in {name}, {quoted(misfits[0])} has another shape than its config gives"
        )
    missing = sorted(report["missing_keys"])
    for key, weight in model.state_dict().items():
        if key in missing and weight.is_floating_point():
            weight.fill_(torch.nan)
    return model, missing


def _class_for(name: str, settings: dict[str, Any]) -> Any:
    if not settings:
        raise RemodelerError(f"{name} has no config.json, so it is no transformers model")
    architecture = str((settings.get("architectures") or [""])[0])
    own = getattr(transformers, architecture, None)
    is_own = isinstance(own, type) and issubclass(own, transformers.PreTrainedModel)
    if "auto_map" in settings and not is_own:
        raise Unsupported(name, "it needs code from its repository, which is never run")
    if settings.get("quantization_config"):
        raise Unsupported(name, "it is quantized")
    if settings.get("model_type") not in transformers.CONFIG_MAPPING:
        kind = quoted(str(settings.get("model_type")))
        raise Unsupported(name, f"transformers {transformers.__version__} has no model type {kind}")
    if is_own:
        return own
    # An old checkpoint names a class that has since been renamed, but for its task.
    task = getattr(transformers, f"AutoModelFor{architecture.rpartition('For')[2]}", None)
    if architecture and task is None:
        raise Unsupported(name, f"transformers has no class {quoted(architecture)}")
    return task or transformers.AutoModel


def _cause(error: Exception) -> str:
    """The library's own words where it has them, since the hub's speak of requests."""
    return str(error).strip().splitlines()[0] if type(error) is OSError else cause_of(error)
