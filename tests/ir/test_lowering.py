from collections import Counter

import numpy as np
import onnx
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from corpus.oracle import RUN_ERRORS
from remodeler.dims import evaluate, symbol
from remodeler.ir import ops
from remodeler.ir.conversion import convert
from remodeler.ir.lowering.errors import UnsupportedOps
from remodeler.ir.runtime.executor import Executor
from remodeler.model.errors import ContractError, RemodelerError
from remodeler.model.signature import SubnetSignature
from tests.ir.running import assert_same, converted, noise, parsed, reference, session_of
from tests.onnxgraph.shapes.random_graphs import SYMBOLS, graphs

other_sizes = st.lists(
    st.fixed_dictionaries(dict.fromkeys(SYMBOLS, st.integers(1, 12))), min_size=3, max_size=3
)
# The IR has no form for these where their rank, or number of items, depends on the sizes.
OF_VARYING_RANK = {"If", "Squeeze", "ConcatFromSequence"}


def assert_as_onnxruntime(source, *feeds):
    session, peer = session_of(converted(source)), reference(source)
    for inputs in feeds:
        assert_same(session.run(inputs).values(), peer.run(None, inputs))


def test_random_graphs_give_what_onnxruntime_gives_or_an_error():
    tally = Counter()

    @settings(max_examples=max(200, settings.default.max_examples))
    @given(graphs(), other_sizes)
    def check(graph, other_sizes):
        source, witness = graph
        note(onnx.printer.to_text(source))
        try:
            session = session_of(converted(source))
        except UnsupportedOps as refusal:
            tally["refused"] += 1
            for op_type, reason in refusal.refusals:
                assert op_type in OF_VARYING_RANK or reason.startswith("runtimes disagree")
            return
        peer = reference(source)
        for sizes in (witness, *other_sizes):
            generator = np.random.default_rng(0)
            inputs = {
                x.name: generator.normal(size=[evaluate(d, sizes) for d in x.shape]).astype("f")
                for x in session.contract.inputs
            }
            try:
                expected = peer.run(None, inputs)
                got = session.run(inputs).values()
            except RUN_ERRORS:
                continue
            except RemodelerError:
                tally["failed"] += 1
                continue
            assert_same(got, expected)
            tally["equal"] += 1

    check()
    assert tally["equal"] > 10 * (tally["failed"] + tally["refused"])


def test_shape_arithmetic_becomes_a_dim():
    source = parsed(
        """g (float[batch, time, 6] x) => (y) {
            shape = Shape(x)
            frames = Gather(shape, second)
            doubled = Mul(frames, two)
            target = Concat<axis = 0>(rest, doubled, three)
            y = Reshape(x, target)
        }""",
        second=[1], two=[2], three=[3], rest=[-1],
    )  # fmt: skip
    (node,) = converted(source).graph.nodes
    assert node.op == ops.Reshape((symbol("BATCH"), 2 * symbol("TIME"), 3))


def test_the_places_of_ones_are_a_range():
    source = parsed(
        """g (float[T] x) => (int64[] y) {
            n = Shape(x) ones = ConstantOfShape<value = float[1] {1}>(n) y = NonZero(ones)
        }"""
    )
    assert [type(node.op) for node in converted(source).graph.nodes] == [ops.Iota, ops.Reshape]
    assert_as_onnxruntime(source, {"x": noise(1)}, {"x": noise(5)})


def test_every_node_that_cannot_be_lowered_is_listed():
    source = parsed(
        """g (float[2, 2, 2] x) => (y, z) {
            [first] a = Det(x)
            [second] b = Det(x)
            c = Add(a, b)
            [third] y = RandomNormalLike<seed = 1.0>(c)
            [fourth] z = Resize<antialias = 1, mode = "linear">(x, , scales)
            [unread] w = Det(x)
        }""",
        scales=np.array([1, 1, 0.5], "f"),
    )
    with pytest.raises(UnsupportedOps) as refusal:
        converted(source)
    assert str(refusal.value).splitlines() == [
        "4 nodes cannot be lowered to the IR:",
        "  Det: there is no rule for this op; at `first`, `second`",
        "  RandomNormalLike: it has a `seed`, whose draws no other runtime repeats; at `third`",
        "  Resize: `antialias` is 1; at `fourth`",
    ]


def test_an_opset_that_is_newer_than_the_rules_is_refused():
    with pytest.raises(UnsupportedOps, match="the rules end at opset"):
        converted(parsed("g (float[2] x) => (y) { y = Relu(x) }", opset=99))


def test_symbols_that_differ_only_in_case_stay_apart():
    contract = converted(parsed("g (float[n, N, ?] x) => (y) { y = Neg(x) }")).contract
    assert len(contract.input_symbols) == 3
    assert contract.outputs[0].shape == contract.inputs[0].shape


TABLE = """g (float[T] x) => (y) {
    length = Shape(x)
    rows = Slice(table, zero, length)
    [embed] y = Add(x, rows)
}"""


def test_a_limit_of_the_source_outlives_the_nodes_that_set_it():
    session = session_of(converted(parsed(TABLE, table=noise(8), zero=[0])))
    assert session.run({"x": noise(8)})["y"].shape == (8,)
    with pytest.raises(ContractError, match=r"`x` has shape \[9\].*T must be at most 8.*`embed`"):
        session.run({"x": noise(9)})


def contract_of(inputs, outputs, **fields):
    def tensors(shapes):
        return [{"name": name, "dtype": "float32", "shape": s} for name, s in shapes.items()]

    return SubnetSignature(name="model", inputs=tensors(inputs), outputs=tensors(outputs), **fields)


def test_the_ranges_of_a_contract_reach_the_shapes():
    contract = contract_of({"x": ["2*L"]}, {"y": ["2*L"]}, symbols={"L": {"max": 4}})
    model = converted(parsed(TABLE, table=noise(8), zero=[0]), contract)
    assert [node.op for node in model.graph.nodes] == [
        ops.Slice(0, 0, 2 * symbol("L")),
        ops.Binary("add"),
    ]


def test_an_axis_that_the_contract_leaves_open_takes_its_size_from_the_input():
    source = parsed("g (float[?] x) => (y) { y = Concat<axis = 0>(x, x) }")
    session = session_of(converted(source, contract_of({"x": [None]}, {"y": [None]})))
    assert [session.run({"x": noise(n)})["y"].shape for n in (0, 3)] == [(0,), (6,)]


def test_a_contract_for_another_graph_is_refused():
    with pytest.raises(RemodelerError, match="the inputs `x`, but the contract has `z`"):
        converted(parsed(TABLE, table=noise(8), zero=[0]), contract_of({"z": [4]}, {"y": [4]}))


def test_a_branch_that_the_rest_rules_out_becomes_a_requirement():
    source = parsed(
        """g (float[N, T] x) => (y) {
            time = Shape<start = 1>(x)
            single = Equal(time, one)
            squeezed = If(single) <
                then_branch = a () => (s) { s = Squeeze(x, one) },
                else_branch = b () => (k) { k = Identity(x) }>
            y = Concat<axis = 0>(squeezed, tail)
        }""",
        one=[1],
        tail=noise(2),
    )
    assert_as_onnxruntime(source, {"x": noise(3, 1)})
    with pytest.raises(ContractError, match="T must equal 1"):
        session_of(converted(source)).run({"x": noise(3, 2)})


@pytest.mark.parametrize("cut", ["<axis = 1>(x, two)", "<axis = 1, keepdims = 0>(x)"])
def test_a_part_of_a_dynamic_axis_is_picked_by_an_input(cut):
    source = parsed(
        f"""g (float[3, T] x, int64 place) => (picked, last, count) {{
            parts = SplitToSequence{cut}
            picked = SequenceAt(parts, place)
            last = SequenceAt(parts, minus_one)
            count = SequenceLength(parts)
        }}""",
        two=2,
        minus_one=-1,
    )
    places = [(1, 0), (5, 2), (5, -1), (6, 1), (7, -4)]
    assert_as_onnxruntime(source, *({"x": noise(3, n), "place": np.array(i)} for n, i in places))
    for place in (1, -2):
        with pytest.raises(ContractError, match="must be at least"):
            session_of(converted(source)).run({"x": noise(3, 1), "place": np.array(place)})


def test_a_loop_that_ends_by_its_data():
    source = parsed(
        """g (float[N] x, float limit) => (last, all) {
            last, all = Loop(, go, x) <body = b (int64 i, bool c, float[?] v) => (on, grown, sum) {
                grown = Concat<axis = 0>(v, x)
                sum = ReduceSum<keepdims = 0>(grown)
                on = Less(sum, limit)
            }>
        }""",
        go=True,
    )
    feeds = [{"x": np.ones(n, "f"), "limit": np.array(top, "f")} for n, top in ((2, 9), (3, 1))]
    assert_as_onnxruntime(source, *feeds)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "options"),
    [("LSTM", 4, ""), ("GRU", 3, ""), ("GRU", 3, ", linear_before_reset = 1"), ("RNN", 1, "")],
)
def test_recurrent_layers_with_lengths(op, gates, options, direction):
    count, is_lstm = 1 + (direction == "bidirectional"), op == "LSTM"
    outputs = "y, last, cell" if is_lstm else "y, last"
    source = parsed(
        f"""g (float[T, N, 3] x, int32[N] lengths, float[{count}, N, 2] h) => ({outputs}) {{
            {outputs} = {op}<hidden_size = 2, direction = "{direction}" {options}>(
                x, w, r, b, lengths, h {", h" * is_lstm})
        }}""",
        w=noise(count, 2 * gates, 3),
        r=noise(count, 2 * gates, 2),
        b=noise(count, 4 * gates),
    )
    feeds = [
        {"x": noise(4, 3, 3), "lengths": np.array(lengths, "int32"), "h": noise(count, 3, 2)}
        for lengths in ([4, 4, 4], [2, 4, 1], [3, 0, 1])
    ]
    assert_as_onnxruntime(source, *feeds)


@pytest.mark.parametrize(
    "mode", ['"nearest"', '"nearest", nearest_mode = "floor"', '"linear"', '"cubic"']
)
@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
@pytest.mark.parametrize("scales", [(2, 3), (1.5, 0.7)])
def test_resizing_a_dynamic_image(mode, coordinates, scales):
    source = parsed(
        f"""g (float[1, 2, H, W] x) => (y) {{
            c = Conv(x, w)
            y = Resize<mode = {mode}, coordinate_transformation_mode = "{coordinates}">(c, , scales)
        }}""",
        w=noise(3, 2, 1, 1),
        scales=np.array([1, 1, *scales], "f"),
    )
    assert_as_onnxruntime(
        source, *({"x": noise(1, 2, *size)} for size in ((4, 10), (7, 5), (1, 2)))
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_scale_that_changes_no_size_resamples_nothing(mode):
    source = parsed(
        f'g (float[1, 1, H, W] x) => (y) {{ y = Resize<mode = "{mode}">(x, , scales) }}',
        scales=np.array([1, 1, 1.1, 1.1], "f"),
    )
    assert_as_onnxruntime(source, *({"x": noise(1, 1, 7, width)} for width in (8, 12)))


@pytest.mark.parametrize(
    ("op", "shape", "more"), [("QLinearConv", (3, 4, 2), ", bias"), ("QLinearMatMul", (6, 3), "")]
)
def test_a_statically_quantised_layer_with_a_scale_for_each_channel(op, shape, more):
    generator = np.random.default_rng(0)
    source = parsed(
        f"g (uint8[N, 4, 6] x) => (y) {{ y = {op}(x, s, zero, w, scales, zeros, s, zero{more}) }}",
        s=np.float32(0.3),
        zero=np.uint8(120),
        w=generator.integers(0, 256, shape, "uint8"),
        scales=np.array([0.001, 0.003, 0.02], "f"),
        zeros=np.full(3, 131, "uint8"),
        bias=np.array([900, -4000, 0], "int32"),
    )
    assert_as_onnxruntime(source, {"x": generator.integers(0, 256, (9, 4, 6), "uint8")})


def test_stft_of_a_dynamic_signal():
    source = parsed("g (float[N, T, 1] x) => (y) { y = STFT(x, step, w) }", step=5, w=noise(16))
    assert_as_onnxruntime(source, {"x": noise(1, 16, 1)}, {"x": noise(2, 73, 1)})


def test_a_model_s_own_functions_are_inlined():
    source = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20, "own": 1]>
        g (float[N, 3000] x) => (y) { y = own.Scaled<slope = 0.5>(x, w) }
        <domain: "own", opset_import: ["": 20]>
        Scaled <slope> (a, b) => (c) { p = Mul(a, b) c = LeakyRelu<alpha: float = @slope>(p) }
    """)
    source.graph.initializer.append(onnx.numpy_helper.from_array(noise(3000), "w"))
    assert_as_onnxruntime(source, {"x": noise(2, 3000)})


@pytest.mark.parametrize("storage", ["raw", "listed", "external"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_large_weights_are_read_from_the_file(tmp_path, storage, dtype):
    weight = (noise(100, 100) * 1000).astype(dtype)
    source = parsed("g () => (y) { y = Identity(w) }", w=weight)
    if storage == "listed":
        tensor = source.graph.initializer[0]
        tensor.CopyFrom(
            onnx.helper.make_tensor("w", tensor.data_type, weight.shape, weight.ravel())
        )
    onnx.save(
        source, tmp_path / "m.onnx", save_as_external_data=storage == "external", location="w"
    )
    data = convert(tmp_path / "m.onnx").model.graph.outputs[0].data
    np.testing.assert_array_equal(data, weight, strict=True)
    is_mapped = not data.flags.writeable
    assert is_mapped == (storage != "listed" or dtype == "float32")


@pytest.mark.parametrize(("left", "message"), [(None, "cannot read"), (b"ab", "does not fill")])
def test_missing_weights_are_named(tmp_path, left, message):
    source = parsed("g () => (y) { y = Identity(w) }", w=noise(100, 100))
    onnx.save(source, tmp_path / "m.onnx", save_as_external_data=True, location="w")
    (tmp_path / "w").write_bytes(left) if left else (tmp_path / "w").unlink()
    with pytest.raises(RemodelerError, match=message):
        convert(tmp_path / "m.onnx")


def test_an_index_outside_its_axis_is_an_error_and_no_value():
    source = parsed("g (int64[N] ids) => (y) { [embed] y = Gather(w, ids) }", w=noise(5, 2))
    executor = Executor(converted(source))
    assert_same(executor.run({"ids": np.array([-5, 4])}).values(), [noise(5, 2)[[0, 4]]])
    for stray in (5, -6):
        with pytest.raises(RemodelerError, match=f"`embed`.*index {stray} is outside an axis"):
            executor.run({"ids": np.array([0, stray])})
