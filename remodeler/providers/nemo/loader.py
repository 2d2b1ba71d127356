"""Loads a NeMo model from its file or its published name, through NeMo's own loaders."""

from __future__ import annotations

import logging
import re
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.spelling import quoted
from remodeler.patches import overheard, silenced
from remodeler.providers.pytorch.python_draws import torch_generator_kept
from remodeler.providers.spill import LEAST_SPILLED, page_out

_CPU = torch.device("cpu")
# Where a model's class fails to build, NeMo logs why, and raises only that its fallback failed too.
_LOGGED_CAUSE = re.compile(r"^Error\(s\):\s+(.{1,400})", re.MULTILINE)


def restore(path: Path) -> Any:
    if not path.is_file():
        raise RemodelerError(f"there is no file {path}")
    with _loader(f"{path} cannot be loaded") as models:
        if not tarfile.is_tarfile(path):
            raise RemodelerError(f"{path} is no `.nemo` file, which is a tar archive")
        try:
            return models.ASRModel.restore_from(str(path), **_settings())
        except FileNotFoundError as error:  # in the folder that NeMo unpacks to
            if not error.filename:
                raise
            lacking = Path(error.filename).name
            raise RemodelerError(f"{path} cannot be loaded: it holds no {lacking}") from error


def fetch(name: str) -> Any:
    """A name with a slash is looked up on Hugging Face, and any other in NeMo's own catalogue."""
    if not name.strip():
        raise RemodelerError("`nemo:` takes a name, as in nemo:nvidia/parakeet-tdt-0.6b-v3")
    failure = f"NeMo cannot fetch {quoted(name)} (a `.nemo` file on disk is a MODEL too)"
    with _loader(failure) as models:
        # Clip classifiers, MarbleNet among them, are no `ASRModel` and keep their own catalogue.
        listed = models.EncDecClassificationModel.list_available_models()
        is_listed = any(name == each.pretrained_model_name for each in listed)
        kind = models.EncDecClassificationModel if is_listed else models.ASRModel
        return kind.from_pretrained(name, **_settings())


def _settings() -> dict[str, Any]:
    from nemo.core.connectors.save_restore_connector import SaveRestoreConnector

    from remodeler.providers.nemo.support import LOSSES

    class Connector(SaveRestoreConnector):  # type: ignore[misc]
        """As strict as NeMo's own, but for the weights of a loss, which no subnet reads."""

        @staticmethod
        def _load_state_dict_from_disk(path: str, map_location: Any = "cpu") -> Any:
            """Mapped, since the model has been built already, with weights of the same size."""
            if sys.platform == "linux" and zipfile.is_zipfile(path):
                return torch.load(path, map_location=map_location, mmap=True)
            return SaveRestoreConnector._load_state_dict_from_disk(path, map_location)

        def load_instance_with_state_dict(self, instance: Any, state: Any, strict: bool) -> None:
            for key in [key for key in state if key.partition(".")[0] in LOSSES]:
                del state[key]
            own = instance.state_dict()
            state.update({key: own[key] for key in own if key.partition(".")[0] in LOSSES})
            _take_large_weights(own, state)
            super().load_instance_with_state_dict(instance, state, strict)

    return {"map_location": _CPU, "save_restore_connector": Connector()}


def _take_large_weights(own: dict[str, Any], state: dict[str, Any]) -> None:
    """One at a time, so that the whole file is never in memory beside the model."""
    for key, weight in own.items():
        stored: Any = state.get(key)
        is_tensor = isinstance(weight, torch.Tensor) and isinstance(stored, torch.Tensor)
        if is_tensor and stored.shape == weight.shape and stored.nbytes >= LEAST_SPILLED:
            state[key] = weight.copy_(stored)
            page_out(stored.data_ptr(), stored.nbytes)


@contextmanager
def _loader(failure: str) -> Iterator[Any]:
    causes: list[str] = []

    def note(record: logging.LogRecord) -> None:
        if record.name == "nemo_logger":
            causes.extend(_LOGGED_CAUSE.findall(record.getMessage()))

    try:
        with silenced(), overheard(note), torch_generator_kept():
            yield _speech_models()
    except RemodelerError:
        raise
    except Exception as error:
        raise RemodelerError(f"{failure}: {causes[0] if causes else cause_of(error)}") from error


def _speech_models() -> Any:
    try:
        from nemo.collections.asr import models
    except Exception as error:
        raise RemodelerError(
            f"NeMo is installed, but its speech models cannot be imported: {cause_of(error)}"
        ) from error
    return models
