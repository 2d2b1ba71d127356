"""A whole `remodeler check` process: beside check-jsonschema, as files grow, and past limits."""

import compileall
import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.process import cost_of
from corpus.hostile import HOSTILE

BIN, ROOT = Path(sys.executable).parent, Path(__file__).resolve().parent.parent


def start_up(folder):
    compileall.compile_dir(ROOT / "remodeler", quiet=1)  # as pip has done for the peer
    shutil.copy(ROOT / "examples/speech/shapes.lock.json", folder)
    registry = Path(folder, "shapes.yaml")
    registry.write_text((ROOT / "examples/speech/shapes.yaml").read_text().partition("$build")[0])
    commands = {
        "check-jsonschema": [
            BIN / "check-jsonschema",
            "--schemafile",
            ROOT / "schemas/registry.schema.json",
            registry,
        ],
        "remodeler check": [BIN / "remodeler", "check", registry],
    }
    rounds = [[cost_of(*command).cpu_seconds for command in commands.values()] for _ in range(25)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(commands, best, strict=True):
        print(f"{name}: {seconds * 1000:.0f} ms, {seconds / best[0]:.2f}x")


def growth(folder):
    lines = {
        "valid": "    input_{0}: {{original_shape: [B{0}, 8], collapse_dims: [B{0}]}}\n",
        "every name wrong": "    inptu_{0}: {{original_shape: [B{0}, 8], collapse_dims: [B{0}]}}\n",
        "every value wrong": "    input_{0}: {{original_shape: [B{0}, 9], colapse_dims: [C{0}]}}\n",
    }
    for kind, line in lines.items():
        told = []
        for count in (1000, 10_000):
            inputs = [
                {"name": f"input_{i}", "dtype": "float32", "shape": [f"B{i}", 8]}
                for i in range(count)
            ]
            lock = {"version": 1, "subnets": [{"name": "net", "inputs": inputs, "outputs": []}]}
            (folder / "big.lock.json").write_text(json.dumps(lock))
            (folder / "big.yaml").write_text(
                "net:\n  inputs:\n" + "".join(map(line.format, range(count)))
            )
            command = BIN / "remodeler", "check", folder / "big.yaml"
            _, seconds, memory = cost_of(*command, status=int(kind != "valid"), repeats=2)
            told.append(f"{count:,} inputs {seconds:.2f} s, {memory:.0f} MiB")
        print(f"{kind}: {'; '.join(told)}")


def patterns(folder):
    """The last would take a backtracking matcher for ever."""
    blocks = {
        "one pattern": 'past_*: {dtype: float16, layout: nc -> c, rename: "in_*"}',
        "forty stars": f'"{"*a" * 40}*b*a": {{dtype: float16}}\n    "*": {{}}',
    }
    for kind, block in blocks.items():
        told = []
        for count in (1000, 10_000):
            names = (f"past_{i}_{'a' * 100}" for i in range(count))
            inputs = [{"name": name, "dtype": "float32", "shape": ["B", 8]} for name in names]
            lock = {"version": 1, "subnets": [{"name": "net", "inputs": inputs, "outputs": []}]}
            (folder / "big.lock.json").write_text(json.dumps(lock))
            (folder / "big.yaml").write_text(f"net:\n  collapse_dims: [B]\n  inputs:\n    {block}")
            command = BIN / "remodeler", "check", folder / "big.yaml"
            _, seconds, memory = cost_of(*command, status=int(kind != "one pattern"), repeats=2)
            told.append(f"{count:,} inputs {seconds:.2f} s, {memory:.0f} MiB")
        print(f"{kind}: {'; '.join(told)}")


def refusals(folder):
    for kind, (name, text, _) in HOSTILE.items():
        (folder / name).write_text(text)
        _, seconds, memory = cost_of(BIN / "remodeler", "check", folder / name, status=1)
        print(f"past the limit on {kind}: {seconds:.2f} s, {memory:.0f} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (start_up, growth, patterns, refusals):
            part(Path(scratch))
