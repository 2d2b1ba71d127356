import numpy as np
import pytest

from tests.backends.nnef.running import document_of, loaded
from tests.ir.running import assert_same, noise, parsed, reference


@pytest.mark.parametrize(
    "step",
    [
        "m = Less(n, x) s = Cast<to = 1>(m)",
        "m = Less(n, zero) s = Where(m, zero, x)",
        "m = Less(n, x) o = Less(k, x) p = And(m, o) s = Cast<to = 1>(p)",
    ],
)
def test_a_symbol_of_size_one_stretches_to_another(step):
    # The concatenation makes A the result's size, so that the others are A or 1.
    body = f"{{ {step} y = Concat<axis = 1>(s, x) }}"
    model = parsed(
        f"g (float[A, 3] x, float[B, 1] n, float[C, 1] k) => (float[?, ?] y) {body}",
        zero=np.float32(0),
    )
    with loaded(document_of(model)) as run:
        for rows in (1, 4):
            inputs = {"x": noise(4, 3), "n": noise(rows, 1), "k": noise(5 - rows, 1)}
            assert_same(run(*inputs.values()), reference(model).run(None, inputs))


@pytest.mark.parametrize("dtype", ["float", "double", "float16"])
@pytest.mark.parametrize("batch", ["B", "2"])
@pytest.mark.parametrize(
    ("product", "weights"),
    [
        ("y = MatMul(m, w)", (4, 5)),
        ("y = MatMul(w, m)", (5, 6)),
        ("t = Transpose(w) y = MatMul(m, t)", (5, 4)),
        ("u = Unsqueeze(m, one) y = MatMul(u, w)", (1, 3, 4, 5)),
    ],
)
def test_weights_stretch_to_a_batch_that_a_reshape_has_merged(dtype, batch, product, weights):
    stored = "float32" if dtype == "float" else dtype
    model = parsed(
        f"g ({dtype}[{batch}, 3, 6, 4] x) => ({dtype}[] y) {{ m = Reshape(x, s) {product} }}",
        s=[-1, 6, 4],
        one=[1],
        w=noise(*weights, dtype=stored),
    )
    x = noise(2, 3, 6, 4, dtype=stored)
    with loaded(document_of(model)) as run:
        assert_same(run(x), reference(model).run(None, {"x": x}), 1e-2)
