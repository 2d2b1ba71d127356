"""What a whole process costs."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

# A small parent, since a child's peak memory starts from that of the process that forked it.
_PARENT = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mib:.0f} MiB"


def cost_of(*command: object, status: int = 0, repeats: int = 1) -> Cost:
    """Of the fastest run."""
    costs = []
    for _ in range(repeats):
        run = subprocess.run(
            [sys.executable, "-S", "-c", _PARENT, *map(str, command)], capture_output=True
        )
        assert run.returncode == status, run.stderr.decode()
        costs.append(Cost(*map(float, run.stdout.split())))
    return min(costs)


def side_by_side(commands: Callable[[Path], Sequence[Sequence[object]]], rounds: int) -> list[Cost]:
    """Of each command's fastest run. They take turns, and write into a new folder each round."""
    costs = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            costs.append([cost_of(*command) for command in commands(Path(folder))])
    return [min(own) for own in zip(*costs, strict=True)]
