import getpass
import gzip
import json
import os
import re
import socket
import subprocess
import sys
import tarfile

import numpy as np
import onnx
import pytest
import tract
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

import remodeler as rm
from tests.backends.nnef.running import document_of, exported, graph_text, loaded
from tests.ir.running import assert_same, noise, parsed
from tests.support import signature


def network():
    text = """g (float[N, 2, T] x) => (float[N, 4, L] y) {
        a = Conv <strides = [2], pads = [1, 1]> (x, w, b)
        s = Shape <start = 2> (a)
        n = Cast <to = 1> (s)
        y = Div (a, n)
    }"""
    return parsed(text, w=noise(4, 2, 3), b=noise(4))


def negation(inputs, output):
    """The first input less the others."""
    infos = [helper.make_tensor_value_info(name, 1, ["T"]) for name in (*inputs, output)]
    node = helper.make_node("Sub" if inputs[1:] else "Neg", inputs, [output])
    graph = helper.make_graph([node], "g", infos[:-1], infos[-1:])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def test_the_header_has_the_contract(tmp_path):
    entry = """
      inputs: {x: {rename: mel}}
      renamed_symbols: {TIME: [T]}
      symbols: {TIME: {min: 4, max: 300, multiple_of: 4}}
      extensions: ["tract_assert N <= 8", "KHR_enable_operator_expressions"]
    """
    result = exported(network(), tmp_path, entry)
    lines = [line.strip() for line in graph_text(result.path).splitlines()]
    assert {
        "extension tract_symbol TIME;",
        "extension tract_assert TIME >= 4;",
        "extension tract_assert TIME <= 300;",
        "extension tract_assert N <= 8;",
        "extension KHR_enable_operator_expressions;",
        "graph model(mel) -> (y)",
        "mel = external<scalar>(shape = [N, 2, TIME]);",
    } <= set(lines)
    assert any("only the bounds of `TIME`" in note for note in result.notes)


def test_weights_are_files_and_not_text(tmp_path):
    path = exported(network(), tmp_path, verify=False).path
    with tarfile.open(path) as members:
        assert members.getnames() == ["graph.nnef", "w.dat", "b.dat"]
        assert members.extractfile("w.dat").read()[128:] == noise(4, 2, 3).tobytes()
    assert not re.search(r"\d\.\d{3}", graph_text(path))


def test_the_same_model_gives_the_same_bytes(tmp_path):
    onnx.save(network(), tmp_path / "model.onnx")
    for seed in ("1", "2"):  # a set's order depends on it
        command = ["export", "model.onnx", "--to", "nnef", "-o", seed, "--no-verify"]
        subprocess.run(
            [sys.executable, "-m", "remodeler", *command],
            cwd=tmp_path,
            env=os.environ | {"PYTHONHASHSEED": seed},
            check=True,
        )
    first, second = ((tmp_path / seed / "model.nnef.tgz").read_bytes() for seed in ("1", "2"))
    assert first == second
    assert first[4:8] == bytes(4)  # gzip's time
    with tarfile.open(tmp_path / "1/model.nnef.tgz") as members:
        assert {(m.mtime, m.uid, m.gid, m.uname, m.gname) for m in members} == {(0, 0, 0, "", "")}
    words = set(re.findall(rb"[\w.-]+", gzip.decompress(first)))
    assert not words & {socket.gethostname().encode(), getpass.getuser().encode()}


def test_a_name_that_nnef_cannot_spell_is_mapped_in_the_contract(tmp_path):
    result = exported(negation(["input:0", "input_0"], "graph"), tmp_path)
    (subnet,) = json.loads((tmp_path / "out/contract.json").read_text())["subnets"]
    names = [(t["name"], t.get("artifact_name")) for t in (*subnet["inputs"], *subnet["outputs"])]
    assert names == [("input:0", "input_0_1"), ("input_0", None), ("graph", "_graph")]
    assert tract.nnef().load(result.path).input_name(0) == "input_0_1"
    assert "`input:0` is `input_0_1` in the archive" in result.notes


_AWKWARD = [
    *("x; y = copy(x)", "x) -> (y) {", "x#", "x'", "x\n}", "../x", "1", "é", "T", "t", "X", "x"),
    *("graph", "info", "true_length", "neg", "sub", "external", "tract_core_cast", "x" * 300),
]
_NAMES = st.sampled_from(_AWKWARD) | st.text(st.characters(codec="utf-8"), min_size=1, max_size=4)


@settings(max_examples=40)
@given(st.lists(_NAMES, min_size=4, max_size=4, unique=True))
def test_no_name_ends_its_statement(names):
    first, weight, output, subnet = names
    model = negation([first, weight], output)
    model.graph.input.pop()
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(1, "f"), weight))
    x, y = (rm.TensorSignature(name=n, dtype="float32", shape=("T",)) for n in (first, output))
    document = document_of(
        model, rm.SubnetSignature(name=subnet.replace(".", "_"), inputs=(x,), outputs=(y,))
    )
    assert document.text.count(";") == 6  # the version, a symbol and its bound, and 3 statements
    assert all(re.fullmatch(r"\w{1,90}", label, re.ASCII) for label in document.variables)
    with loaded(document) as run:
        assert_same(run(noise(3)), [noise(3) - 1])


@pytest.mark.parametrize(
    "text", ["a; graph g(x) -> (x) {}", "a # b", "a\nb", "a\rb", "a\x00", "a\u2028b", "{", " "]
)
def test_no_extension_ends_its_statement(text):
    contract = signature("x: [T]", "y: [T]").model_copy(update={"extensions": (text,)})
    with pytest.raises(rm.RemodelerError, match="cannot stand in an NNEF header"):
        document_of(negation(["x"], "y"), contract)


@pytest.mark.parametrize(
    "assertion",
    ["T % 4 == 0", "T >= -1", "2*T - N > 0", "T//2 + 1 <= 90", "T == 2*N", "T*N <= 999"],
)
def test_tract_loads_and_runs_under_an_assertion(assertion, tmp_path):
    result = exported(network(), tmp_path, f"{{extensions: ['tract_assert {assertion}']}}")
    assert len(result.verification.sizes) > 1
    is_left_out = any("is only in the contract" in note for note in result.notes)
    assert is_left_out == ("T*N" in assertion or "%" in assertion)


def test_a_size_that_the_source_refuses_fails_the_run():
    text = "g (float[T] x) => (float[H, 2] y) { y = Reshape (x, pairs) }"
    with loaded(document_of(parsed(text, pairs=[-1, 2]))) as run:
        assert run(noise(6))[0].shape == (3, 2)
        with pytest.raises(rm.RemodelerError):
            run(noise(7))
