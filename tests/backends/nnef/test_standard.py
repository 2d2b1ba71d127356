"""Static graphs of standard ops, read by Khronos's own parser."""

import tarfile

import nnef
import numpy as np
import pytest

from remodeler.backends.nnef.archive import write_archive
from tests.backends.nnef.running import document_of, loaded
from tests.ir.running import assert_same, noise, parsed, reference

WEIGHTS = {
    "w": noise(4, 4, 3, 3),
    "b": noise(4),
    "v": np.abs(noise(4)),
    "m": noise(6, 6),
    "row": noise(6),
    "half": np.float32(0.5),
    "doubled": np.array([1, 1, 2, 2], "f"),
    "one": [1],
    "two": [2],
    "three": [3],
    "end": [99],
    "flat": [1, -1],
    "last": [-1],
    "edges": [0, 0, 1, 2, 0, 0, 2, 1],
    "repeats": [1, 2, 1, 1],
    "index": 2,
}
GRAPHS = [
    "c = Conv <pads = [1, 1, 1, 1]> (x, w, b) n = BatchNormalization (c, b, b, b, v) y = Relu (n)",
    "y = Conv <strides = [2, 1], dilations = [1, 2]> (x, w)",
    "y = ConvTranspose <strides = [2, 2]> (x, w, b)",
    "y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (x)",
    "y = AveragePool <kernel_shape = [2, 2]> (x)",
    "p = GlobalAveragePool (x) y = Flatten (p)",
    "p = MatMul (x, m) s = Add (p, row) y = Softmax (s)",
    "y = LogSoftmax <axis = 1> (x)",
    "y = LayerNormalization (x, row, row)",
    "y = InstanceNormalization (x, b, b)",
    'a = HardSwish (x) c = LeakyRelu (a) d = Elu (c) y = Gelu <approximate = "tanh"> (d)',
    "a = Sigmoid (x) c = Tanh (a) d = Softplus (c) y = Clip (d, half)",
    "a = Abs (x) c = Sqrt (a) d = Exp (c) e = Log (d) f = Pow (e, half) y = Div (f, row)",
    "c = Less (x, row) y = Where (c, x, half)",
    "c = Greater (x, half) y = Cast <to = 1> (c)",
    "a = ReduceMax (x, one) c = ReduceSum (a, two) y = ReduceMean <keepdims = 0> (c, last)",
    "t = Transpose <perm = [0, 2, 3, 1]> (x) y = Reshape (t, flat)",
    "s = Slice (x, one, end, three, two) y = Concat <axis = 3> (s, x)",
    "a, c = Split <axis = 1, num_outputs = 2> (x) y = Mul (a, c)",
    "y = Gather <axis = 1> (x, index)",
    "y = Tile (x, repeats)",
    *(f'y = Pad <mode = "{mode}"> (x, edges)' for mode in ("constant", "reflect", "edge")),
    *(f'y = Resize <mode = "{mode}"> (x, "", doubled)' for mode in ("nearest", "linear")),
]


@pytest.mark.parametrize("body", GRAPHS)
def test_it_needs_no_extension(body, tmp_path):
    model = parsed(f"g (float[1, 4, 6, 6] x) => (float y) {{ {body} }}", **WEIGHTS)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    document, x = document_of(model), noise(1, 4, 6, 6)
    assert "extension" not in document.text
    assert "tract" not in document.text
    expected = reference(model).run(None, {"x": x})
    with loaded(document) as run:
        assert_same(run(x), expected)

    write_archive(document, tmp_path / "model.nnef.tgz")
    with tarfile.open(tmp_path / "model.nnef.tgz") as members:
        members.extractall(tmp_path / "files", filter="data")
    graph = nnef.load_graph(str(tmp_path / "files"))
    nnef.infer_shapes(graph)
    assert graph.tensors["y"].shape == list(expected[0].shape)
    for label, array in document.variables.items():
        np.testing.assert_array_equal(graph.tensors[label].data, array)
