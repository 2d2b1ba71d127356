from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import remodeler as rm
from benchmarks.ir import peak_bytes
from tests.ir import every_op
from tests.ir.running import assert_same, converted, noise, parsed, reference, session_of
from tests.support import FIXTURES, signature

X, BIAS = noise(2, 4), noise(2, 1)


@pytest.fixture(scope="module")
def session():
    source = parsed(
        """g (float[B, T] x, float[B, 1] bias) => (z, a) { z = Add(x, bias) a = Neg(bias) }"""
    )
    contract = signature(
        "x: [B, T], bias: [B, 1]",
        "z: [B, T], a: [B, 1]",
        symbols={"T": {"min": 2, "max": 8, "multiple_of": 2}},
        extensions=["tract_assert B <= T"],
    )
    return session_of(converted(source, contract))


def test_inputs_go_by_name_and_outputs_come_in_the_contract_s_order(session):
    outputs = session.run({"bias": BIAS, "x": X})
    assert list(outputs) == ["z", "a"]
    assert_same(outputs.values(), [X + BIAS, -BIAS], 0)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": noise(2, 10), "bias": BIAS}, r"input `x`.*\[2, 10\].*T must be 2 to 8"),
        ({"x": noise(2, 5), "bias": BIAS}, r"input `x`.*in steps of 2"),
        ({"x": noise(3, 4), "bias": BIAS}, r"input `bias`.*\[2, 1\].*3"),
        ({"x": noise(3, 2), "bias": noise(3, 1)}, "B ?<= ?T"),
        ({"x": noise(4), "bias": BIAS}, "input `x`.*has rank 1"),
        ({"x": X.astype("d"), "bias": BIAS}, "input `x`.*is float64, but the contract is float32"),
        ({"x": [[1], []], "bias": BIAS}, "input `x`.*is no array"),
        ({"x": X}, r"also needs `bias` \(float32 \[B, 1\]\)"),
        ({"x": X, "bias": BIAS, "y": X}, "has no input `y`"),
        ([X, BIAS], "takes a mapping"),
    ],
)
def test_an_input_outside_the_contract_is_named_with_its_bound(session, inputs, message):
    with pytest.raises(rm.ContractError, match=message):
        session.run(inputs)


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X[::-1],
        X.astype(">f4"),
        np.broadcast_to(X[0], X.shape),
        torch.tensor(X),
    ],
    ids=["fortran", "reversed", "big-endian", "read-only", "torch"],
)
def test_an_array_may_lie_in_memory_in_any_way(session, x):
    outputs = session.run({"x": x, "bias": BIAS[:, ::-1]})  # flipped along an axis of 1
    np.testing.assert_array_equal(outputs["z"], np.asarray(x) + BIAS)


def test_a_caller_shares_no_memory_with_the_session():
    source = parsed(
        """g (float[2, 4] x) => (same, flat, stored, active, twin) {
            same = Identity(x) flat = Flatten<axis = 0>(x) stored = Identity(w)
            active = Relu(same) twin = Identity(active)
        }""",
        w=noise(3),
    )
    session, x = session_of(converted(source)), X.copy()
    expected = reference(source).run(None, {"x": X})
    for _ in range(2):
        for got, due in zip(session.run({"x": x}).values(), expected, strict=True):
            np.testing.assert_array_equal(got, due)
            got[...] = np.nan
        np.testing.assert_array_equal(x, X)


def test_a_long_chain_holds_two_buffers_at_a_time():
    """Each sum needs a new buffer, and each sine takes that of its operand."""
    steps = " ".join(f"s{i} = CumSum(v{i}, axis) v{i + 1} = Sin(s{i})" for i in range(10))
    chain = session_of(converted(parsed(f"g (float[N] v0) => (v10) {{ {steps} }}", axis=0)))
    in_place = session_of(converted(parsed("g (float[N] v0) => (y) { a = Sin(v0) y = Cos(a) }")))
    inputs = {"v0": noise(1000)}
    assert peak_bytes(lambda: chain.run(inputs)) == 2 * 4000
    assert peak_bytes(lambda: in_place.run(inputs)) == 4000


@pytest.mark.parametrize("dtype", ["float", "double", "float16"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_softmax_is_right_where_it_overwrites_its_operand(dtype, axis):
    source = parsed(f"g ({dtype}[A, B] x) => (y) {{ n = Neg(x) y = Softmax<axis = {axis}>(n) }}")
    session = session_of(converted(source))
    for shape in ((1, 1), (3, 7), (40, 1501)):
        x = noise(*shape, dtype=session.contract.inputs[0].dtype)
        assert_same(session.run({"x": x}).values(), [torch.tensor(-x).softmax(axis).numpy()], 0)


def test_threads_may_share_a_session():
    session, peer = rm.Session(FIXTURES / "v1/model.rir"), reference(every_op.source())
    feeds = every_op.FEEDS * 20
    with ThreadPoolExecutor(4) as pool:
        for inputs, outputs in zip(feeds, pool.map(session.run, feeds), strict=True):
            assert_same(outputs.values(), peer.run(None, inputs))


def test_a_caller_s_autocast_changes_no_result():
    session = session_of(
        converted(parsed("g (float[2, 4] x) => (y) { y = Gemm<transB = 1>(x, x) }"))
    )
    with torch.autocast("cpu"):
        assert_same(session.run({"x": X}).values(), [X @ X.T])


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(rm.RemodelerError, match=r"cannot read .*none\.rir"):
        rm.Session(tmp_path / "none.rir")
