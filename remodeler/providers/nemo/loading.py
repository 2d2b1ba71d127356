"""A NeMo model from its file or its published name, through NeMo's own loaders."""

from __future__ import annotations

import logging
import re
import tarfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.spelling import quoted

_CPU = torch.device("cpu")
# Where a model's class fails to build, NeMo logs why, and raises only that its fallback failed too.
_LOGGED_CAUSE = re.compile(r"^Error\(s\):\s+(.{1,400})", re.MULTILINE)


def restore(path: Path) -> Any:
    if not path.is_file():
        raise RemodelerError(f"there is no file {path}")
    with _loader(f"{path} cannot be loaded") as loader:
        if not tarfile.is_tarfile(path):
            raise RemodelerError(f"{path} is no `.nemo` file, which is a tar archive")
        try:
            return loader.restore_from(str(path), map_location=_CPU)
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
    with _loader(failure) as loader:
        return loader.from_pretrained(name, map_location=_CPU)


@contextmanager
def _loader(failure: str) -> Iterator[Any]:
    """The streams stay as they are: NeMo's logger would keep a stand-in for good."""
    disabled, nemo_log = logging.root.manager.disable, logging.getLogger("nemo_logger")
    causes: list[str] = []

    def withhold(record: logging.LogRecord) -> bool:
        causes.extend(_LOGGED_CAUSE.findall(record.getMessage()))
        return False

    logging.disable(max(disabled, logging.WARNING))
    nemo_log.addFilter(withhold)
    try:
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng([]):
            yield _asr_model()
    except RemodelerError:
        raise
    except Exception as error:
        raise RemodelerError(f"{failure}: {causes[0] if causes else cause_of(error)}") from error
    finally:
        nemo_log.removeFilter(withhold)
        logging.disable(disabled)


def _asr_model() -> Any:
    try:
        from nemo.collections.asr.models import ASRModel
    except Exception as error:
        raise RemodelerError(
            f"NeMo is installed, but its speech models cannot be imported: {cause_of(error)}"
        ) from error
    return ASRModel
