"""A verified export beside the plain script that it replaces, each as a whole process.

`python -m benchmarks.export NAME...` runs some of the cases.
"""

import sys
from functools import partial
from pathlib import Path

from benchmarks.process import side_by_side

DEMO = Path(__file__).parents[1] / "examples/speech/model.py"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

# Our MODEL and flags. The plain script of the same name writes the same boundary.
CASES = {
    "minilm": (f"hf:{MINILM}", "--to", "onnx"),
    "resnet": ("hf:microsoft/resnet-50", "--to", "onnx"),
    "smollm": ("hf:HuggingFaceTB/SmolLM2-135M-Instruct", "--to", "onnx"),
    "demo_nnef": (f"{DEMO}:build", "--subnet", "encoder", "--to", "nnef"),
    "resnet_nnef": ("hf:microsoft/resnet-50", "--to", "nnef"),
}
ROUNDS = {"minilm": 5, "smollm": 1}


def commands(name: str, folder: Path) -> list[tuple[object, ...]]:
    return [
        (sys.executable, "-m", "remodeler", "export", *CASES[name], "-o", folder),
        (sys.executable, "-m", "benchmarks.plain_exports", name, folder / "own"),
    ]


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        ours, plain = side_by_side(partial(commands, name), ROUNDS.get(name, 3))
        print(
            f"{name}: ours {ours}; plain {plain}; {ours.seconds / plain.seconds:.2f}x the time, "
            f"{ours.cpu_seconds / plain.cpu_seconds:.2f}x the processor's, "
            f"{ours.peak_mib / plain.peak_mib:.2f}x the memory",
            flush=True,
        )
