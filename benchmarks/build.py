"""A first build of a hub encoder beside its export, and later builds beside the first.

Each is a whole process. `python -m benchmarks.build N` takes the fastest of N rounds.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.process import Cost, cost_of

MODEL = "hf:sentence-transformers/all-MiniLM-L6-v2"
BUILD = f"$build: {{model: '{MODEL}', targets: {{server: {{to: onnx}}}}}}\n"
# What `input_ids` has in turn.
EDITS = {
    "first build": "{}",
    "no change": "{}",
    "a rename": "{rename: ids}",
    "another dtype": "{rename: ids, dtype: int32}",
}


def one_round(folder: Path) -> dict[str, Cost]:
    os.environ["REMODELER_CACHE"] = str(folder / "cache")
    remodeler, registry = (sys.executable, "-m", "remodeler"), folder / "shapes.yaml"
    export = "export", MODEL, "--no-config", "--to", "onnx", "-o", folder / "out"
    costs = {"export": cost_of(*remodeler, *export)}
    for name, rules in EDITS.items():
        registry.write_text(f"{BUILD}model: {{inputs: {{input_ids: {rules}}}}}\n")
        costs[name] = cost_of(*remodeler, "build", registry)
    return costs


if __name__ == "__main__":
    rounds = []
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 2):
        with tempfile.TemporaryDirectory() as scratch:
            rounds.append(one_round(Path(scratch)))
    best = {name: min(each[name] for each in rounds) for name in rounds[0]}
    print(f"export: {best['export']}")
    for name in EDITS:
        peer = "export" if name == "first build" else "first build"
        ours, theirs = best[name], best[peer]
        print(
            f"{name}: {ours}; {ours.seconds / theirs.seconds:.2f}x the time of the {peer}, "
            f"{ours.cpu_seconds / theirs.cpu_seconds:.2f}x the processor's"
        )
