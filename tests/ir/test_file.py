import json
import mmap
import os
import struct
import subprocess
import sys
import zlib
from collections import Counter
from dataclasses import fields
from typing import get_args

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import remodeler as rm
from remodeler.dims import parse_dim
from remodeler.ir import ops
from remodeler.ir.builder import constant
from remodeler.ir.conversion import convert
from remodeler.ir.dtypes import DTYPES, numpy_dtype
from remodeler.ir.file import read_contract
from remodeler.ir.file.container import ALIGNMENT, VERSION, Container, write_container
from remodeler.ir.file.parameters import FIELDS, Kind
from remodeler.ir.file.reader import read_model
from remodeler.ir.file.writer import write_model
from remodeler.ir.graph import Graph, Model, Node, Tensor
from remodeler.ir.lowering.boundary import with_outputs
from remodeler.ir.passes.pipeline import optimise
from scripts import ir_bindings
from tests.ir import every_op
from tests.ir.random_graphs import models
from tests.ir.running import assert_same, converted, parsed, reference
from tests.support import FIXTURES, signature

STORED = FIXTURES / "v1/model.rir"
WHOLE = STORED.read_bytes()
GRAPH_SIZE, WEIGHTS_SIZE = struct.unpack("<QQ", WHOLE[-32:-16])


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def spelt_out(model):
    """All of a model as plain values, with each tensor numbered as it is first met."""
    numbers = {}

    def plain(item):
        if isinstance(item, Tensor):
            data = None if item.data is None else item.data.tobytes()
            number = numbers.setdefault(item, len(numbers))
            return number, item.name, item.dtype, item.shape, item.layout, data
        if isinstance(item, Graph | Node | ops.Op):
            return type(item), [plain(getattr(item, field.name)) for field in fields(item)]
        return [plain(each) for each in item] if isinstance(item, list | tuple) else item

    return model.contract, plain(model.graph)


def giving(*outputs, nodes=()):
    contract = rm.SubnetSignature(name="net", inputs=(), outputs=())
    names = [f"y{index}" for index in range(len(outputs))]
    return Model(with_outputs(contract, names, outputs), Graph([], list(nodes), list(outputs)))


def assert_survives(model, folder):
    write_model(model, folder / "first.rir")
    again = read_model(folder / "first.rir")
    assert spelt_out(again) == spelt_out(model)
    write_model(again, folder / "second.rir")
    assert (folder / "second.rir").read_bytes() == (folder / "first.rir").read_bytes()


def test_write_then_read_is_the_identity(tmp_path):
    @settings(max_examples=max(50, settings.default.max_examples // 2))
    @given(st.sampled_from(["float16", "float32", "float64"]).flatmap(models), st.booleans())
    def check(model, is_optimised):
        if is_optimised:
            optimise(model)
        assert_survives(model, tmp_path)

    check()


def test_any_constant_keeps_its_bits_and_its_name(tmp_path):
    @given(st.sampled_from(DTYPES), array_shapes(min_dims=0, min_side=0), st.text(), st.randoms())
    def check(dtype, shape, name, random):
        data = np.empty(shape, numpy_dtype(dtype))
        data = np.frombuffer(random.randbytes(data.nbytes), data.dtype).reshape(shape)
        assert_survives(giving(constant(data, name), constant(data.T)), tmp_path)

    check()


def _values(field):
    integers, floats = st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False)
    dims = integers | st.sampled_from(["N", "-N", "(T + 7)//8", "max(N % 3, 2*T)"]).map(parse_dim)
    match field.kind:
        case Kind.SCALAR:
            return {bool: st.booleans(), int: integers, float: floats}[field.type]
        case Kind.MEMBER:
            return st.sampled_from(get_args(field.type) or DTYPES)
        case Kind.DIM:
            return dims
        case Kind.ACTIVATION:
            return st.none() | _ops(ops.Activation)
        case Kind.GRAPH:
            return st.builds(lambda: Graph([], [], []))
    items = {Kind.INTEGERS: integers, Kind.FLOATS: floats, Kind.DIMS: dims}[field.kind]
    return st.lists(items, max_size=3).map(tuple)


def _ops(kind):
    return st.builds(kind, **{field.name: _values(field) for field in FIELDS[kind]})


def test_every_parameter_of_every_op_survives(tmp_path, monkeypatch):
    for module in ("writer", "reader"):  # these nodes have no operands
        monkeypatch.setattr(f"remodeler.ir.file.{module}.check", lambda model: None)

    @settings(max_examples=max(25, settings.default.max_examples // 4))
    @given(st.tuples(*map(_ops, ops.OPS)))
    def check(each_op):
        assert_survives(giving(nodes=[Node(op, (), (), "node") for op in each_op]), tmp_path)

    check()


def test_a_file_of_version_1_still_opens_and_runs():
    """The fixture is never written again: a later format gets one of its own."""
    session, peer = rm.Session(STORED), reference(every_op.source())
    assert session.contract.inputs == signature("x: [N, 2, H, 4], k:int64: []").inputs
    assert len({type(node.op) for node in read_model(STORED).graph.all_nodes()}) == 37
    for inputs in every_op.FEEDS:
        assert_same(session.run(inputs).values(), peer.run(None, inputs))


WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
from remodeler.__main__ import run
run()
"""


def test_the_same_model_gives_the_same_bytes_anywhere_and_needs_no_torch(tmp_path):
    def remodeler(seed, *arguments):
        command = [sys.executable, "-c", WITHOUT_TORCH, *arguments]
        options = {"cwd": tmp_path / seed, "env": os.environ | {"PYTHONHASHSEED": seed}}
        return subprocess.run(command, capture_output=True, text=True, **options)

    for seed in "12":
        (tmp_path / seed).mkdir()
        onnx.save(every_op.source(), tmp_path / seed / "m.onnx")
        done = remodeler(seed, "export", "m.onnx", "--to", "ir", "-o", "out", "--no-verify")
        assert done.returncode == 0, done.stderr
    assert len({(tmp_path / seed / "out/model.rir").read_bytes() for seed in "12"}) == 1
    assert "[N, 2, H, 4]" in remodeler("1", "inspect", "out/model.rir").stdout
    refused = remodeler("1", "run", "out/model.rir", "-o", "y.npz")
    assert (refused.returncode, "needs the `torch` extra" in refused.stderr) == (2, True)


def refusal(path, content):
    path.write_bytes(content)
    with pytest.raises(rm.RemodelerError) as caught:
        read_model(path)
    return str(caught.value)


def test_a_file_that_is_cut_short_or_longer_is_refused(tmp_path):
    path = tmp_path / "m.rir"
    for size in [*range(8, 64), *range(64, len(WHOLE), 97), *range(-40, 0)]:
        assert "m.rir is damaged: it is cut short" in refusal(path, WHOLE[:size])
    for content in (b"", WHOLE[:7], every_op.source().SerializeToString()):
        assert "m.rir is no IR file" in refusal(path, content)
    assert "its end was changed" in refusal(path, WHOLE + b"\n")
    assert f"says that it has {len(WHOLE)}" in refusal(path, WHOLE[:-64] + WHOLE[-32:])


def altered(content, place, bits=1):
    return content[:place] + bytes([content[place] ^ bits]) + content[place + 1 :]


def test_a_change_of_any_byte_is_refused(tmp_path):
    for place in [*range(64), *range(64, len(WHOLE), 31), *range(len(WHOLE) - 32, len(WHOLE))]:
        assert "m.rir" in refusal(tmp_path / "m.rir", altered(WHOLE, place, 1 << place % 8))
    assert "graph does not match" in refusal(tmp_path / "m.rir", altered(WHOLE, GRAPH_SIZE // 2))


def test_altered_weights_are_never_used(tmp_path):
    path = tmp_path / "m.rir"
    path.write_bytes(altered(WHOLE, GRAPH_SIZE))
    session = rm.Session(path)
    for use in [lambda: read_contract(path), *[lambda: session.run(every_op.FEEDS[0])] * 2]:
        with pytest.raises(rm.RemodelerError, match="weights do not match their checksum"):
            use()


def test_a_newer_file_asks_for_a_newer_release(tmp_path, monkeypatch):
    monkeypatch.setattr("remodeler.ir.file.writer.VERSION", VERSION + 1)
    write_model(read_model(STORED), tmp_path / "m.rir")
    newer = (tmp_path / "m.rir").read_bytes()
    for content in (newer, newer[:-32] + b"another trailer"):
        message = refusal(tmp_path / "m.rir", content)
        assert f"format version {VERSION + 1}, and this release reads {VERSION}; upgrade" in message


def test_a_faulty_writer_s_file_gives_an_error_and_no_traceback(tmp_path):
    """Its checksums hold, so only the reader and the invariants stand in its way."""
    path, weights = tmp_path / "m.rir", memoryview(WHOLE)[GRAPH_SIZE:][:WEIGHTS_SIZE]
    tally = Counter()

    @settings(max_examples=max(200, settings.default.max_examples))
    @given(st.randoms(use_true_random=True))
    def check(random):
        graph = altered(WHOLE[:GRAPH_SIZE], random.randrange(GRAPH_SIZE), 1 << random.randrange(8))
        write_container(path, graph, [weights])
        try:
            rm.Session(path).run(every_op.FEEDS[0])
        except rm.RemodelerError as error:
            tally["is damaged" in str(error)] += 1

    check()
    assert tally[True] > 50


def test_a_dim_is_parsed_and_never_evaluated(tmp_path):
    size = parse_dim("A_SYMBOL_OF_SOME_LENGTH")
    source = parsed(f"g (float[{size}] x) => (y) {{ y = Concat<axis = 0>(x, x) }}")
    write_model(converted(source), tmp_path / "m.rir")
    graph = (tmp_path / "m.rir").read_bytes()[:-32]
    code = b"__import__('os').getpid()".ljust(len(f"2*{size}"))
    write_container(tmp_path / "m.rir", graph.replace(f"2*{size}\0".encode(), code + b"\0"), [])
    with pytest.raises(rm.RemodelerError, match="does not follow the schema"):
        read_model(tmp_path / "m.rir")


def test_the_trailer_is_as_the_manual_has_it():
    graph, weights = WHOLE[:GRAPH_SIZE], WHOLE[GRAPH_SIZE:-32]
    assert WHOLE[-16:] == struct.pack("<II", zlib.crc32(graph), zlib.crc32(weights)) + b"RMIR-END"


def test_weights_are_aligned_views_of_the_mapped_file(tmp_path):
    odd = [constant(np.full(size, size % 100, "int8")) for size in (1, 63, 65, 5000, 3)]
    write_model(giving(*odd), tmp_path / "m.rir")
    for tensor in read_model(tmp_path / "m.rir").graph.outputs:
        assert tensor.data.ctypes.data % ALIGNMENT == 0
        assert isinstance(tensor.data.base, mmap.mmap)


@pytest.mark.models
def test_weights_may_pass_4_gb(tmp_path):
    """From an ONNX file with external data, of which nearly all is a hole on the disk."""
    rows, width = 2**22 + 3, 256
    with (tmp_path / "w").open("wb") as stream:
        stream.seek((rows - 1) * width * 4)
        stream.write(np.arange(width, dtype="f").tobytes())
    text = "g (int64[N] i) => (y) { picked = Gather(table, i) y = Add(picked, after) }"
    source = parsed(text, after=np.ones(width, "f"))
    table = source.graph.initializer.add(name="table", data_type=1, dims=(rows, width))
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="w")
    (tmp_path / "m.onnx").write_bytes(source.SerializeToString())
    path = tmp_path / "m.rir"
    try:
        write_model(convert(tmp_path / "m.onnx").model, path)
        assert path.stat().st_size > 2**32
        (y,) = rm.Session(path).run({"i": np.array([0, rows - 1])}).values()
    finally:
        path.unlink(missing_ok=True)
    assert y.tolist() == [[1] * width, list(range(1, width + 1))]


@pytest.mark.tools
def test_the_bindings_are_current():
    assert ir_bindings.BINDINGS.read_text() == ir_bindings.generate()


@pytest.mark.tools
def test_the_schema_only_extends_that_of_version_1():
    subprocess.run(["flatc", "--conform", FIXTURES / "v1/ir.fbs", ir_bindings.SCHEMA], check=True)


@pytest.mark.tools
def test_flatc_reads_our_files_and_we_read_its(tmp_path):
    def flatc(*arguments):
        subprocess.run(["flatc", "-o", tmp_path, *arguments], check=True)

    model = converted(every_op.source())
    write_model(model, tmp_path / "m.rir")
    flatc("--json", "--strict-json", ir_bindings.SCHEMA, "--", tmp_path / "m.rir")
    seen = json.loads((tmp_path / "m.json").read_text())
    kinds = [seen["ops"][n.get("op", 0)]["parameters_type"] for n in seen["graphs"][-1]["nodes"]]
    assert kinds == [type(node.op).__name__ for node in model.graph.nodes]

    weights = Container(tmp_path / "m.rir").weights.tobytes()
    flatc("--binary", ir_bindings.SCHEMA, (tmp_path / "m.json").rename(tmp_path / "its.json"))
    write_container(
        tmp_path / "its.rir", (tmp_path / "its.rir").read_bytes(), [memoryview(weights)]
    )
    assert spelt_out(read_model(tmp_path / "its.rir")) == spelt_out(model)
