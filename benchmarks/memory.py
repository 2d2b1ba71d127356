"""The peak memory of a verified export of 2.5 GiB of weights: from a checkpoint, and from ONNX.

It needs about 5 GiB of memory, and 10 GiB of the temporary folder. Linux only.
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

from benchmarks.process import cost_of


def save(folder: Path) -> int:
    """Two layers of Llama 2's width, with random weights. Returns their bytes."""
    from transformers import LlamaConfig, LlamaForCausalLM

    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=2, vocab_size=32768))
    model.save_pretrained(folder)
    return sum(each.nbytes for each in model.parameters())


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        checkpoint, first, second = (Path(name, each) for each in ("llama", "first", "second"))
        # In a process of its own, which gives its memory back.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            weights = pool.apply(save, [checkpoint])
        print(f"{weights / 2**30:.2f} GiB of weights", flush=True)
        for title, model, output in (
            ("a checkpoint", checkpoint, first),
            ("an ONNX file", first / "model.onnx", second),
        ):
            flags = "--to", "onnx", "--no-config", "--strict", "-o", output
            cost = cost_of(sys.executable, "-m", "remodeler", "export", model, *flags)
            print(
                f"{title}: {cost}, {cost.peak_mib * 2**20 / weights:.2f}x the weights", flush=True
            )


if __name__ == "__main__":
    main()
