import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

import remodeler as rm
from corpus.oracle import parse, session
from remodeler.cli.main import main
from remodeler.onnxgraph.shapes.typeprotos import describe_type

MODEL = """(float[batch, seq] x) => (float[1, 1] y) {
    [widen] wide = Concat<axis=1>(x, x)
    [find] hits = NonZero(wide)
    [odd] mystery = Squeeze(x)
    after = Neg(mystery)
    y = Relu(wide)
}"""
_SMALL_BUT_VARIED = parse(
    """(float[B, 1, T] x, bool c) => (float[B, n] y)
    <float[1, 1, 2] w = {1, 1}, int64[2] s = {0, -1}, float[B, m] r> {
        [conv] v = Conv<strides=[2]>(x, w)
        r = Reshape(v, s)
        a = Attention<q_num_heads=1, kv_num_heads=1>(x, x, x)
        y = If(c) <then_branch = t() => (float[] p) { p = Neg(r) },
                   else_branch = e() => (float[] q) { q = Multinomial(r) }>
    }""",
    opset=23,
).SerializeToString()


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(MODEL), "model.onnx")
    return Path("model.onnx")


def run(*arguments):
    return CliRunner().invoke(main, ["fillshape", *arguments], catch_exceptions=False)


def types(path):
    graph = onnx.load(path, load_external_data=False).graph
    return {v.name: describe_type(v.type) for v in (*graph.input, *graph.value_info, *graph.output)}


def test_it_fills_in_place(path):
    result = run("model.onnx")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.startswith("wrote model.onnx (6 tensors: 3 symbolic, 2 of unknown rank")
    assert types(path)["y"] == "float[batch, 2*seq]"


def test_nothing_but_the_shapes_changes(path):
    model = parse(MODEL + '<domain: "local", opset_import: ["": 21]> F (p) => (q) { q = Neg(p) }')
    values, indices = (numpy_helper.from_array(np.array([1], t), "s") for t in ("f", "int64"))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [4]))
    model.metadata_props.add(key="author", value="someone")
    model.graph.node[0].metadata_props.add(key="scope", value="encoder")
    model.graph.output[0].doc_string = "the result"
    model.graph.output[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    model.graph.MergeFromString(b"\xc2\x3e\x05hello")
    onnx.save(model, path)
    run("model.onnx", "-o", "out/filled.onnx")
    filled = onnx.load("out/filled.onnx")
    del filled.graph.value_info[:]
    for dim in filled.graph.output[0].type.tensor_type.shape.dim:
        dim.dim_value = 1
    assert filled.SerializeToString() == path.read_bytes()


@pytest.mark.parametrize("output", [None, "../{}/model.onnx", "copy.onnx"])
def test_a_token_fixes_only_a_copy_and_the_peak_has_both_ends(path, output):
    more = ["-o", output.format(Path.cwd().name)] if output else []
    result = run("model.onnx", "--token=batch=2:4", "--token=seq=3:10", "--peak-memory", *more)
    assert session(onnx.load(path)).run(None, {"x": np.ones((5, 7), "f")})[0].shape == (5, 14)
    if output == "copy.onnx":
        assert (types(output)["x"], types(output)["y"]) == ("float[2, 3]", "float[2, 6]")
        assert "inputs are fixed at batch=2, seq=3" in result.stderr
    else:
        assert types(path)["y"] == "float[batch, 2*seq]"
    low, high, _ = result.stdout.splitlines()
    assert low.startswith("peak of live activations at batch=2, seq=3: at least 96 bytes")
    assert high.startswith("peak of live activations at batch=4, seq=10: at least 640 bytes")


@pytest.mark.parametrize("fill", [run, rm.fill_shapes])
def test_in_place_a_declaration_stays_where_nothing_can_replace_it(path, fill):
    text = """(float[N, 6] x, int64[2] to) => (float[N, 3] y, float[rows, 2] z)
    <float[N, 3] own, float[N, 3] after, float[9, 9] wrong, float[4] stray> {
        own = acme.Halve(x)
        after = Neg(own)
        y = Relu(after)
        wrong = Neg(x)
        z = Reshape(wrong, to)
    }"""
    model = parse(text)
    model.opset_import.add(domain="acme", version=1)
    onnx.save(model, path)
    declared = types(path)
    fill(str(path))
    assert types(path) == declared | {"wrong": "float[N, 6]"}


def test_show_and_why_save_nothing(path):
    before = path.read_bytes()
    shown = run("model.onnx", "--show", "--release-info", "-o", "out.onnx").stdout
    assert "  y: float[batch, 2*seq] = Relu(wide)  # release_after=wide\n" in shown
    assert "axis 1: nonzero_1 arises at NonZero node `find`" in run(str(path), "--why=hits").stdout
    assert "since Squeeze node `odd`: it has no axes" in run(str(path), "--why=after").stdout
    assert "no dim is unknown" in run(str(path), "--why=y").stdout
    assert path.read_bytes() == before
    assert list(Path().iterdir()) == [path]


def test_keep_reports_and_corrects_a_wrong_shape(path):
    result = run("model.onnx", "--keep")
    assert "warning: `y` is declared as float[1, 1], but is float[batch, 2*seq]" in result.stderr
    assert types(path)["y"] == "float[batch, 2*seq]"


def test_verbose_levels_go_to_standard_error():
    first, second = run("model.onnx", "--verbose"), run("model.onnx", "--verbose", "2")
    assert "nonzero_1 arises at" in first.stderr
    assert "wide: float[batch, 2*seq]" in second.stderr
    assert "wide:" not in first.stderr
    assert first.stdout == second.stdout


def with_external_weights(fill=1):
    model = parse("(float[B, 512] x) => (float[] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.full((512, 8), fill, "f"), "w"))
    Path("big").mkdir(exist_ok=True)
    Path("big/w.data").unlink(missing_ok=True)
    onnx.save(model, "big/model.onnx", save_as_external_data=True, location="w.data")


def first_sum(path):
    return session(onnx.load(path)).run(None, {"x": np.ones((1, 512), "f")})[0][0, 0]


def test_external_weights_are_shared_within_their_folder():
    with_external_weights()
    Path("big/w.data").rename("away")  # so that any read of it fails
    assert run("big/model.onnx", "-o", "big/filled.onnx").exit_code == 0
    Path("away").rename("big/w.data")
    assert types("big/filled.onnx")["y"] == "float[B, 8]"
    assert first_sum("big/filled.onnx") == 512
    assert (
        "holds the model's weights" in run("big/model.onnx", "-o", "big/w.data", "--force").stderr
    )


def test_elsewhere_they_are_copied_and_replace_no_file_of_the_users():
    with_external_weights()
    Path("big/filled.onnx").write_text("mine")
    for fill in (1, 2):  # the second run replaces what the first wrote
        with_external_weights(fill)
        assert run("big/model.onnx", "-o", "out/filled.onnx").exit_code == 0
        assert first_sum("out/filled.onnx") == 512 * fill
    assert Path("big/filled.onnx").read_text() == "mine"
    Path("out/filled.onnx.data").write_text("mine")
    result = run("big/model.onnx", "-o", "out/filled.onnx")
    assert (result.exit_code, Path("out/filled.onnx.data").read_text()) == (2, "mine")
    assert "--force" in result.stderr
    rm.fill_shapes("big/model.onnx", "out/filled.onnx", force=True)
    assert first_sum("out/filled.onnx") == 1024


def test_no_file_is_open_while_it_is_replaced(monkeypatch):
    with_external_weights()
    replace, held = os.replace, []

    def watched(draft, target):
        links = {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
        maps = Path("/proc/self/maps").read_text()
        held.append([path for path in map(str, (draft, target)) if path in links or path in maps])
        replace(draft, target)

    monkeypatch.setattr(os, "replace", watched)
    assert run("big/model.onnx").exit_code == 0
    assert held == [[]]


@pytest.mark.parametrize(("levels", "status"), [(5, 0), (30, 2)])
def test_functions_that_double_at_each_level(levels, status):
    header = '<domain: "own", opset_import: ["": 18, "own": 1]>'
    bodies = ["y = Neg(x)", *(f"h = own.f{i}(x) y = own.f{i}(h)" for i in range(levels))]
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18, "own": 1]> '
        f"g (float[n] x) => (float[] y) {{ y = own.f{levels}(x) }}"
        + "".join(f"{header} f{i} (x) => (y) {{ {body} }}" for i, body in enumerate(bodies))
    )
    onnx.save(model, "deep.onnx")
    result = run("deep.onnx")
    assert result.exit_code == status
    assert ("past the limit of 500,000 nodes" in result.stderr) == bool(status)


@pytest.mark.parametrize(
    ("nodes", "arguments", "status", "message"),
    [
        ("[sum] y = MatMul(x, x)", ["--token=seq=2:2"], 1, "MatMul node `sum`: the inner sizes"),
        ("[p] a = Add(x, y) [q] y = Neg(a)", [], 2, "cycle: Add node `p` needs its own output"),
        ("[p] y = Add(x, nothing)", [], 2, "Add node `p` reads `nothing`, which nothing makes"),
        ("[p] y = Neg(x) [q] y = Abs(x)", [], 2, "`y` is made twice"),
        ("[p] x = Constant<value_int=1>() y = Neg(x)", [], 2, "`p` makes `x`, which exists"),
        ("z = Neg(x)", [], 2, "nothing makes the output `y`"),
        (
            "y = Neg(x)",
            ["--token=sq=1:2"],
            2,
            "no input has a dim `sq`; the dynamic dims are: `seq`",
        ),
        ("y = Neg(x)", ["--token=seq=3:2"], 2, "needs 0 <= LOW <= HIGH"),
        ("y = Neg(x)", ["--token=seq=3"], 2, "is not NAME=LOW:HIGH"),
        ("y = Neg(x)", ["--why=yy"], 2, "no value `yy`: did you mean `y`?"),
    ],
)
def test_a_failure_says_why_and_leaves_the_file(path, nodes, arguments, status, message):
    onnx.save(parse(f"(float[seq, 3] x) => (float[] y) {{ {nodes} }}"), path)
    before = path.read_bytes()
    result = run("model.onnx", *arguments)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr
    assert path.read_bytes() == before


def test_files_that_are_no_model(path):
    path.write_bytes(path.read_bytes()[: path.read_bytes().index(b"find") + 6])
    Path("notes.txt").write_text("version: 1\n")
    messages = {"model.onnx": "in node `find`", "notes.txt": "not a whole ONNX model"}
    for name, message in (messages | {"gone.onnx": "No such file", ".": "directory"}).items():
        result = run(name)
        assert (result.exit_code, message in result.stderr) == (2, True)


def test_the_command_imports_nothing_heavy():
    onnx.save(parse("(float[T] x) => (float[] y) { y = Relu(x) }"), "plain.onnx")
    code = (
        "import sys; from remodeler.cli.main import main; "
        "main(['fillshape', 'plain.onnx'], standalone_mode=False); "
        "assert not {'numpy', 'onnx', 'onnxruntime', 'pydantic', 'rich', 'torch'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@settings(max_examples=max(300, settings.default.max_examples))
@given(st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_file_never_gives_a_traceback(damage):
    content = bytearray(_SMALL_BUT_VARIED)
    for position, byte in damage:
        content[position % len(content)] = byte
    Path("damaged.onnx").write_bytes(content)
    flags = ["--keep", "--inplace-info", "--release-info", "--peak-memory", "--shape-tag"]
    result = run("damaged.onnx", "--verbose=2", *flags, *["--show"] * (len(damage) == 1))
    if result.exit_code:
        assert "error: " in result.stderr
        assert Path("damaged.onnx").read_bytes() == content
