import pytest

from tests.backends.nnef.running import document_of, loaded
from tests.ir.running import assert_same, noise, parsed, reference

# How `[T, A, B, 4]` becomes `[T, batch, 4]`, as in a dual-path network.
BATCHES = {
    "A*B": "s = Reshape(x, merged)",
    "2*A": "r = ReduceSum<keepdims = 0>(x, two) s = Concat<axis = 1>(r, r)",
    "(A + 1)//2": "r = ReduceSum<keepdims = 0>(x, two) s = Slice(r, zero, end, one, two)",
    "A + B": "p = ReduceSum<keepdims = 0>(x, two) q = ReduceSum<keepdims = 0>(x, one) "
    "s = Concat<axis = 1>(p, q)",
}


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize(("cell", "gates"), [("GRU", 3), ("LSTM", 4)])
def test_the_batch_may_be_any_expression(batch, cell, gates):
    model = parsed(
        f"""g (float[T, A, B, 4] x) => (float[] y, float[] h) {{
            {BATCHES[batch]} y, h = {cell}<hidden_size = 5, direction = "bidirectional">(s, w, u)
        }}""",
        w=noise(2, 5 * gates, 4),
        u=noise(2, 5 * gates, 5),
        merged=[0, -1, 4],
        zero=[0],
        one=[1],
        two=[2],
        end=[2**63 - 1],
    )
    with loaded(document_of(model)) as run:
        for sizes in ((3, 2, 5), (1, 1, 1), (4, 7, 2)):
            x = noise(*sizes, 4)
            assert_same(run(x), reference(model).run(None, {"x": x}))
