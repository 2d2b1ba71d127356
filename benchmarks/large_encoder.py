"""An encoder of Parakeet's size, with random weights: each command's time and peak memory.

It needs about 8 GiB of memory and as much of the temporary folder. Linux only.
"""

import logging
import multiprocessing
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks.process import cost_of

PARAKEET = {
    "feat_in": 128,
    "d_model": 1024,
    "n_layers": 24,
    "n_heads": 8,
    "subsampling_conv_channels": 256,
}
REGISTRY = """\
encoder:
  inputs:
    audio_signal: {collapse_dims: [AUDIO_SIGNAL__BATCH]}
    length:
      collapse_dims: [LENGTH__BATCH]
      bind_scalar_to_dim_size: audio_signal.AUDIO_SIGNAL__TIME
  outputs_keep: [outputs]
"""
MODEL = "large.nemo --subnet encoder"
COMMANDS = (f"lock {MODEL}", f"export {MODEL} -c shapes.yaml --to onnx -o out")


def save(path: Path) -> tuple[int, int]:
    """Returns the number of the encoder's parameters, and their bytes."""
    from corpus import nemo_models as building

    logging.disable(logging.WARNING)
    model = building.transducer(
        preprocessor=building.mel(features=128), encoder=building.conformer(**PARAKEET)
    )
    model.save_to(str(path))
    weights = list(model.encoder.parameters())
    return sum(each.numel() for each in weights), sum(each.nbytes for each in weights)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, which gives its memory back.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            count, weights = pool.apply(save, [Path(folder, "large.nemo")])
        print(f"{count / 1e6:.0f}M parameters, {weights / 2**30:.2f} GiB", flush=True)
        Path(folder, "shapes.yaml").write_text(REGISTRY)
        for command in COMMANDS:
            with chdir(folder):
                cost = cost_of(sys.executable, "-m", "remodeler", *command.split())
            peak = cost.peak_mib * 2**20
            print(
                f"{command.split()[0]}: {cost.seconds:.0f} s, peak {peak / 2**30:.2f} GiB, "
                f"{peak / weights:.2f}x the weights",
                flush=True,
            )


if __name__ == "__main__":
    main()
