"""The wrapper beside a hand-written one: the time of a call, and the nodes of an export."""

import tempfile
import timeit
from pathlib import Path

import onnx
import torch

import remodeler as rm
from benchmarks.frames import FRAME, MEAN, STD


class Scale(torch.nn.Module):
    def forward(self, x, length):
        return x * 2, length


class Unbatched(torch.nn.Module):
    """Drops the batch axis."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x, length):
        y, length = self.model(x.unsqueeze(0), length.unsqueeze(0))
        return y.squeeze(0), length.squeeze(0)


class Bound(Unbatched):
    """Drops the batch axis and the length, in the way that stays dynamic in a trace."""

    def forward(self, x):
        length = torch.zeros(1, dtype=torch.int64) + x.shape[1]
        y, length = self.model(x.unsqueeze(0), length)
        return y.squeeze(0), length.squeeze(0)


class Pool(torch.nn.Module):
    def forward(self, x):
        return x.mean((2, 3))


class Framed(Unbatched):
    """Takes a BGR frame and gives a label, with one multiply and one add."""

    def __init__(self, model):
        super().__init__(model)
        mean, std = (torch.tensor(values).reshape(3, 1, 1) for values in (MEAN, STD))
        self.register_buffer("factor", 1 / 255 / std)
        self.register_buffer("offset", -mean / std)

    def forward(self, x):
        x = x.float().unsqueeze(0).permute(0, 3, 1, 2).contiguous().flip(1)
        return (self.model(x * self.factor + self.offset).argmax(1).squeeze(0),)


SEQUENCE = rm.Subnet(
    Scale().eval(),
    {"x": torch.randn(1, 4, 16), "length": torch.tensor([16])},
    {"x": {0: "BATCH", 2: "TIME"}, "length": {0: "BATCH"}},
)
IMAGE = rm.Subnet(Pool().eval(), {"x": torch.randn(1, 3, 8, 8)}, {"x": {0: "BATCH", 3: "W"}})
COLLAPSE = {"collapse_dims": ["BATCH"]}
BIND = {"bind_scalar_to_dim_size": "x.TIME"}
CASES = {
    "collapse": (SEQUENCE, Unbatched, COLLAPSE),
    "collapse and bind": (SEQUENCE, Bound, {**COLLAPSE, "inputs": {"length": BIND}}),
    "frame to label": (
        IMAGE,
        Framed,
        {**COLLAPSE, "inputs": {"x": FRAME}, "outputs": {"output": {"postprocess": "argmax"}}},
    ),
}


def microseconds(modules, inputs):
    """The best of many short rounds, taken in turn."""
    rounds = [
        [timeit.timeit(lambda m=m: m(*inputs), number=200) for m in modules] for _ in range(300)
    ]
    return [min(times) / 200 * 1e6 for times in zip(*rounds, strict=True)]


def main():
    torch.set_num_threads(1)
    for name, (subnet, by_hand, block) in CASES.items():
        registry = rm.Registry.model_validate({"model": block})
        ours = rm.TorchProvider().apply(subnet, rm.plan_from_registry(registry))["model"]
        theirs, given = by_hand(subnet.module).eval(), ours.input_example()
        torch.testing.assert_close(ours(*given), theirs(*given))
        our_time, their_time = microseconds([ours, theirs], given)
        with tempfile.TemporaryDirectory() as folder:
            (result,) = rm.export(subnet, registry, to="onnx", output=folder)
            dynamic = ({1: torch.export.Dim.DYNAMIC}, None)[: len(given)]
            torch.onnx.export(
                theirs, given, Path(folder, "hand.onnx"), dynamic_shapes=dynamic, verbose=False
            )
            nodes = [
                len(onnx.load(path).graph.node) for path in (result.path, Path(folder, "hand.onnx"))
            ]
        print(
            f"{name}: {our_time:.1f} us a call, by hand {their_time:.1f} us, "
            f"{our_time / their_time:.2f}x; {nodes[0]} nodes, by hand {nodes[1]}"
        )


if __name__ == "__main__":
    main()
