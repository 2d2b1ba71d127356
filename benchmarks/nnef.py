"""Our NNEF export beside torch_to_nnef's: the time to export, and each archive's time in tract.

Both get the same module and registry, and neither verifies. Run from the repository's root:
`python -m benchmarks.nnef [--keep DIR] [MODEL...]`.
"""

from __future__ import annotations

import argparse
import logging
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import tract
import transformers
import yaml

import remodeler as rm
from corpus import speech_layers as modules
from corpus.nnef_peer import export_with_torch_to_nnef
from examples.speech import model as speech
from remodeler.verification.comparison import compare

BUDGET, LEAST_ROUNDS = 1.5, 5  # seconds of runs, for each contender and size


def batchless(name: str) -> str:
    length = f"length: {{bind_scalar_to_dim_size: {name}.TIME}}"
    return f"{{inputs: {{{name}: {{collapse_dims: [BATCH]}}, {length}}}}}"


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x)[0]


def pretrained(model: torch.nn.Module, *shape: int, **axes: int) -> rm.Subnet:
    dynamic = {"x": {axis: name for name, axis in axes.items()}}
    return rm.Subnet(FirstOutput(model).eval(), {"x": torch.randn(shape)}, dynamic, ["y"])


class Tokens(FirstOutput):
    """BERT with a plain embedding, since tract cannot load torch_to_nnef's export of its own."""

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        tables = self.model.embeddings
        x = tables.word_embeddings(ids) + tables.position_embeddings(torch.arange(ids.shape[1]))
        x = tables.LayerNorm(x + tables.token_type_embeddings.weight[0])
        pairs = mask[:, None, None].float() * mask[:, None, :, None].float()
        return self.model.encoder(x, attention_mask=(pairs - 1) * 1e4)[0]


def minilm() -> rm.Subnet:
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    example = {name: torch.ones(2, 9, dtype=torch.int64) for name in ("ids", "mask")}
    axes = {name: {0: "BATCH", 1: "SEQ"} for name in example}
    return rm.Subnet(Tokens(model).eval(), example, axes, ["y"])


def resnet() -> rm.Subnet:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return pretrained(model, 2, 3, 224, 224, BATCH=0)


def whisper() -> rm.Subnet:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return pretrained(model, 2, 80, 3000, BATCH=0)


def with_length(module: Callable[[], torch.nn.Module], *layout: object) -> Callable[[], rm.Subnet]:
    return lambda: modules.with_length(module(), *layout)


# For each model: its subnet, its entry of a registry, and the sizes to run at.
CASES: dict[str, tuple[Callable[[], rm.Subnet], str, list[dict[str, int]]]] = {
    "demo-encoder": (
        lambda: speech.build()["encoder"],
        batchless("audio"),
        [{"TIME": 500}, {"TIME": 3000}],
    ),
    "demo-decoder": (
        lambda: speech.build()["decoder"],
        "{}",
        [{"BATCH": 1, "STEPS": 1}, {"BATCH": 4, "STEPS": 100}],
    ),
    "demo-joint": (
        lambda: speech.build()["joint"],
        "{}",
        [{"BATCH": 1, "FRAMES": 200, "STEPS": 20}],
    ),
    "causal-stack": (
        with_length(partial(modules.CausalStack, 128), "audio", (2, 128, 50), 2, ["y", "lengths"]),
        batchless("audio"),
        [{"TIME": 1000}],
    ),
    "spectrogram": (
        with_length(modules.Spectrogram, "signal", (2, 800), 1, ["mel", "lengths"]),
        batchless("signal"),
        [{"TIME": 64000}],
    ),
    "relative-attention": (
        with_length(partial(modules.RelativeAttention, 256, 4), "x", (2, 20, 256), 1, ["y"]),
        # With TIME dynamic, tract cannot load torch_to_nnef's archive.
        "{inputs: {x: {eval_symbols: {TIME: 200}}}}",
        [{"BATCH": 1, "TIME": 200}],
    ),
    "minilm": (
        minilm,
        "{symbols: {SEQ: {max: 512}}}",
        [{"BATCH": 1, "SEQ": 16}, {"BATCH": 4, "SEQ": 128}],
    ),
    "resnet-50": (resnet, "{}", [{"BATCH": 1}]),
    "whisper-encoder": (whisper, "{}", [{"BATCH": 1}]),
}


def timed(work: Callable[[], object]) -> tuple[float, object]:
    """In the processor's time, which other programs disturb less than the clock's."""
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def arrays_at(signature: rm.SubnetSignature, sizes: dict[str, int]) -> list[np.ndarray]:
    generator, arrays = np.random.default_rng(0), []
    for tensor in signature.inputs:
        shape = [sizes.get(str(dim), dim) for dim in tensor.shape]
        whole = sizes["TIME"] if tensor.name == "length" else 1
        data = generator.normal(size=shape) if "float" in tensor.dtype else np.full(shape, whole)
        arrays.append(data.astype(tensor.dtype))
    return arrays


def measure(name: str, folder: Path) -> None:
    build, entry, trials = CASES[name]
    provider, config = rm.TorchProvider(), rm.Registry.model_validate({name: yaml.safe_load(entry)})
    model = provider.load({name: build()})
    # Both routes need the signatures, so their discovery is timed in neither.
    wrapped = provider.apply(model, rm.plan_from_registry(config))[name]
    export = partial(rm.export, model, config, to="nnef", output=folder, verify=False)
    our_time, (ours,) = timed(export)
    print(f"{name}: exported in {our_time:.1f} s", end="", flush=True)
    path = folder / f"{name}-peer.nnef.tgz"
    their_time, theirs = timed(partial(export_with_torch_to_nnef, wrapped, path))
    print(f", {our_time / their_time:.2f}x of torch_to_nnef's {their_time:.2f} s")
    peer = tract.nnef().with_tract_transformers().load(theirs).into_runnable()
    own = tract.nnef().load(ours.path).into_runnable()
    for sizes in trials:
        inputs = arrays_at(ours.signature, sizes)
        runs = [partial(runnable.run, inputs) for runnable in (own, peer)]
        (_, got), (first, expected) = map(timed, runs)
        if fault := compare(got[0].to_numpy(), expected[0].to_numpy(), 1e-3).fault:
            raise SystemExit(f"the archives disagree: ours {fault}")
        # They take turns, so that a busy spell slows both.
        rounds = range(max(LEAST_ROUNDS, round(BUDGET / first)))
        turns = [[timed(run)[0] for run in runs] for _ in rounds]
        ratio = statistics.median(a / b for a, b in turns)
        milliseconds = 1e3 * statistics.median(a for a, _ in turns)
        print(f"  {sizes}: {milliseconds:.2f} ms in tract, {ratio:.2f}x of their archive's time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=CASES, help=", ".join(CASES))
    parser.add_argument("--keep", type=Path, help="a folder to leave the archives in")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        # The first export of a process pays for imports.
        joint = speech.build()["joint"]
        rm.export(joint, to="nnef", output=folder, verify=False)
        wrapped = rm.TorchProvider().apply(joint, rm.plan_from_registry(rm.Registry()))["model"]
        export_with_torch_to_nnef(wrapped, Path(folder, "peer.nnef.tgz"))
        for name in arguments.models:
            measure(name, arguments.keep or Path(folder))


if __name__ == "__main__":
    main()
