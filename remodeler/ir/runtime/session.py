"""`Session` is the runtime's public class. Importing it loads no extra."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from remodeler.extras import require

if TYPE_CHECKING:
    from remodeler.ir.graph import Array
    from remodeler.ir.runtime.executor import Executor
    from remodeler.model.signature import SubnetSignature


class Session:
    """An IR file, open for running on the CPU, with as many threads as torch is set to use.

    Opening maps the file and checks its graph against its checksum. The weights are checked at the
    first run, before they are used. Either raises `RemodelerError` for a damaged or newer file.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        require("torch", "running an IR file")
        from remodeler.ir.file.container import Container
        from remodeler.ir.file.reader import decode

        self._container = Container(path)
        self._model = decode(self._container)

    @property
    def contract(self) -> SubnetSignature:
        """The names, dtypes and shapes of the inputs and outputs, and the sizes allowed."""
        return self._model.contract

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """NumPy arrays by name, to new arrays by name, in the contract's order.

        Raises `ContractError` for inputs outside the contract. The inputs are never changed.
        """
        return self._executor.run(inputs)

    @cached_property
    def _executor(self) -> Executor:
        from remodeler.ir.file.reader import verify
        from remodeler.ir.runtime.executor import Executor

        verify(self._container, self._model)
        return Executor(self._model)
