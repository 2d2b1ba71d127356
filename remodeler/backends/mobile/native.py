"""Both vendors' native code writes to the process's standard error, past `sys.stderr`."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile

from remodeler.patches import is_only_thread

_PLACE = re.compile(r"^\[[\w.]+:\d+\] ")  # in ExecuTorch's source


@contextmanager
def native_log(*, tells_cause: bool = False) -> Iterator[None]:
    """Drops what is written there, unless `--verbose` is given or another thread may write too.

    With `tells_cause`, an error gets the first line, since it has only a number of its own.
    """
    if logging.getLogger("remodeler").level == logging.DEBUG or not is_only_thread():
        yield
        return
    with TemporaryFile() as log:
        before = os.dup(2)
        try:
            os.dup2(log.fileno(), 2)
            yield
        except RuntimeError as error:
            log.seek(0)
            lines = log.read(1 << 16).decode(errors="replace").splitlines()
            told = [line for line in lines if _PLACE.match(line) and "cpuinfo" not in line]
            if tells_cause and told:
                raise RuntimeError(f"{_PLACE.sub('', told[0])} ({error})") from None
            raise
        finally:
            os.dup2(before, 2)
            os.close(before)
