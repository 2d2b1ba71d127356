"""The `source` block, through the commands."""

import json

import numpy as np
import onnx
import onnxruntime.datasets
import pytest
import torch

import remodeler as rm
from remodeler.onnxgraph.editing.batching import ends
from tests.onnxgraph.editing.test_batching import WITH_A_LOOP, WITH_RULES, noise, parsed
from tests.providers.onnx.graphs import remodeled, run
from tests.support import cli, plan, shapes, signature


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def save(folder):
    def save(text, **weights):
        model = parsed(text, **weights)
        model.opset_import.add(domain="vendor", version=1)
        onnx.save(model, folder / "net.onnx")
        return folder / "net.onnx"

    return save


@pytest.fixture
def net(save):
    return save(
        """(float[1,T,4] x, float[1,4] gate) => (float[1,4] y) {
            [embed] features = MatMul(x, w)  active = Relu(features)  skip = Add(features, active)
            pooled = ReduceMean<keepdims=0>(skip, inner)  y = Mul(pooled, gate)
        }""",
        w=noise(4, 4),
        inner=[0, 1],
    )


@pytest.fixture
def detector(save):
    return save(
        """(float[1,5,4] x) => (int64[n,3] chosen) {
            boxes = Abs(x)  best = ReduceMax(x, last)  scores = Transpose<perm=[0,2,1]>(best)
            [nms] chosen = NonMaxSuppression(boxes, scores, most)
        }""",
        last=[2],
        most=[3],
    )


def boundary(result):
    return shapes(result.signature.inputs), shapes(result.signature.outputs)


def test_the_flag_needs_no_registry(net):
    result = cli("export", net, "--dynamic-batch", "--to", "onnx", "-o", "out")
    assert result.exit_code == 0, result.output
    x, gate = noise(3, 5, 4), noise(3, 4)
    rows = [run(net, x[[i]], gate[[i]])[0] for i in range(3)]
    np.testing.assert_allclose(run("out/model.onnx", x, gate)[0], np.concatenate(rows), atol=1e-6)


@pytest.mark.parametrize("to", ["ir", "nnef"])
def test_it_composes_with_other_keys_and_targets(net, folder, to):
    keys = {"source": {"dynamic_batch": True}, "inputs": {"gate": {"constant": 2}}}
    (result,) = rm.export(net, {"model": keys}, to=to, output=folder / "out")
    assert boundary(result) == ({"x": ["BATCH", "T", 4]}, {"y": ["BATCH", 4]})
    assert len({sizes["BATCH"] for sizes in result.verification.sizes}) > 1


@pytest.mark.parametrize("name", [*WITH_A_LOOP, "a Loop whose state begins as a constant"])
def test_a_graph_with_a_loop_is_exported_with_its_note(folder, name):
    onnx.save(WITH_A_LOOP.get(name) or WITH_RULES[name][1], folder / "net.onnx")
    result, _ = remodeled(folder / "net.onnx", dynamic_batch=True)
    assert any(note.startswith(name) for note in result.notes) == (name in WITH_A_LOOP)


@pytest.mark.parametrize("tail", ["ReduceMean(a)", "NonZero(a)"])
def test_what_is_dropped_does_not_hold_a_batch_of_four_back(save, tail):
    kind = "int64[2,n]" if "NonZero" in tail else "float[1,1]"
    path = save(f"(float[4,2] x) => (float[4,2] a, {kind} y) {{a = Relu(x)  y = {tail}}}")
    with pytest.raises(rm.RemodelerError, match=r"combines the 4 rows|depends on the data"):
        remodeled(path, dynamic_batch=True)
    _, model = remodeled(path, "model: {outputs_keep: [a]}", dynamic_batch=True)
    assert [node.op_type for node in model.graph.node] == ["Relu"]


def test_verification_holds_the_rewrite_to_the_original(net, monkeypatch):
    leave = ends.Rows.leave

    def leave_with_the_first_row_everywhere(self, build, output):
        name, rows = leave(self, build, output)
        zeros = build.add("Mul", build.row_numbers(), build.constant(0))
        return build.add("Gather", name, zeros), rows

    monkeypatch.setattr(ends.Rows, "leave", leave_with_the_first_row_everywhere)
    with pytest.raises(rm.VerificationError, match="output `y`"):
        remodeled(net, dynamic_batch=True)


@pytest.mark.parametrize("body", ["y = Gather(x, order)", "y = Add(x, bias)"])
def test_rows_that_depend_on_their_place_in_the_batch_are_refused(save, body):
    path = save(
        f"(float[4,2] x) => (float[4,2] y) {{{body}}}", order=[1, 0, 3, 2], bias=noise(4, 2)
    )
    with pytest.raises(rm.RemodelerError, match="`y`"):
        remodeled(path, dynamic_batch=True)


def test_the_lock_records_the_block(net, folder):
    assert cli("init", net, "--dynamic-batch").exit_code == 0
    registry, lock = folder / "shapes.yaml", folder / "shapes.lock.json"
    assert json.loads(lock.read_text())["subnets"][0]["source"] == {"dynamic_batch": True}
    for command in (["check"], ["check", "--model", net], ["lock", net, "--check"]):
        assert cli(*command).exit_code == 0
    registry.write_text("model:\n  source: {add_outputs: [skip]}\n  outputs_keep: [skip]\n")
    assert [(d.code, d.line) for d in rm.check(registry)] == [("stale-source", 2)]
    assert cli("lock", net, "--check").exit_code == 1
    assert cli("lock", net).exit_code == 0
    assert rm.check(registry) == []
    registry.write_text("model:\n  source: {dynamic_batch: false}\n")
    assert [d.code for d in rm.check(registry)] == ["stale-source"]
    cli("lock", net)
    assert "source" not in lock.read_text()


def test_a_fault_in_the_block_is_the_only_error():
    text = "net:\n  source: {dynamic_batch: [x]}\n  inputs: {x: {collapse_dims: [BATCH]}}"
    (found,) = rm.check(text, [signature("x: [1, 3]")])
    assert "expected `true`, or an axis for each input" in found.message


@pytest.mark.parametrize(
    ("shape", "help"), [("[B, 3]", "{dynamic_batch: true}"), ("[1, T]", "only a batch can be")]
)
def test_a_symbol_on_a_static_axis_gets_help(shape, help):
    (found,) = rm.check(f"net.x: {shape}", [signature("x: [1, 3]")])
    assert help in found.help


def test_a_provider_applies_the_block_of_a_plan(net, folder):
    freeing = plan("model: {source: {dynamic_batch: true}}")
    rm.OnnxProvider().apply(net, freeing)["model"].save(folder / "new.onnx")
    assert run(folder / "new.onnx", noise(2, 3, 4), noise(2, 4))[0].shape == (2, 4)


def test_an_output_whose_size_depends_on_the_data_is_refused_with_the_cut(detector):
    with pytest.raises(rm.RemodelerError, match=r"`chosen` depends.*`nms`.*`boxes`, `scores`"):
        remodeled(detector, dynamic_batch=True, verify=False)
    cut = "model: {source: {add_outputs: [boxes, scores]}, outputs_keep: [boxes, scores]}"
    result, model = remodeled(detector, cut, dynamic_batch=True)
    assert boundary(result)[1] == {"boxes": ["BATCH", 5, 4], "scores": ["BATCH", 1, 5]}
    assert "NonMaxSuppression" not in {node.op_type for node in model.graph.node}


@pytest.mark.parametrize("output", ["float[1,4] y", "float[] y"])
@pytest.mark.parametrize("dynamic_batch", [False, True])
def test_what_is_cut_off_need_not_run(save, output, dynamic_batch):
    path = save(f"(float[1,4] x) => ({output}) {{a = Relu(x)  y = vendor.Magic(a)}}")
    cut = "model: {source: {add_outputs: [a]}, outputs_keep: [a]}"
    result, _ = remodeled(path, cut, dynamic_batch=dynamic_batch)
    np.testing.assert_array_equal(run(result.path, x := noise(1, 4))[0], np.maximum(x, 0))


def test_a_model_starts_after_an_op_that_cannot_run(save):
    path = save("(float[1,4] x) => (float[1,n] y) {a = vendor.Magic(x)  y = Relu(a)}")
    with pytest.raises(rm.RemodelerError, match=r"rank of `a` is unknown.*`source.shapes`"):
        remodeled(path, "model: {source: {start_at: [a]}}")
    block = "model: {source: {start_at: [a], shapes: {a: [1, N]}, dynamic_batch: true}}"
    assert boundary(remodeled(path, block)[0]) == ({"a": ["BATCH", "N"]}, {"y": ["BATCH", "N"]})


def test_a_later_start_keeps_the_inputs_that_are_needed(net):
    result, model = remodeled(net, "model: {source: {start_at: [skip]}}")
    assert boundary(result)[0] == {"skip": [1, "T", 4], "gate": [1, 4]}
    assert "w" not in {tensor.name for tensor in model.graph.initializer}


def test_a_later_start_reads_sizes_from_its_own_input(save):
    path = save(
        """(float[B,1,T] x) => (float[B,1,n] y) {
            a = MaxPool<kernel_shape=[2], strides=[2]>(x)  n = Shape<end=1>(x)
            f = Cast<to=1>(n)  y = Mul(a, f)
        }"""
    )
    result, _ = remodeled(path, "model: {source: {start_at: [a]}}")
    assert boundary(result)[0] == {"a": ["B", 1, "A__DIM2"]}


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("start_at: [active]", "still needs `features`, from before"),
        ("start_at: [skip, active]", "no output needs `active`"),
        ("add_outputs: [fetures]", "did you mean `features`"),
        ("add_outputs: [embed]", "names a node, whose output is `features`"),
        ("shapes: {x: [1, T, 5]}", r"but the file has \[1, T, 4\]"),
        ("shapes: {x: [B, T, 4]}", "`dynamic_batch` frees a batch"),
        ("shapes: {skip: [1, 7, 4]}", r"but the file has \[1, T, 4\]"),
    ],
)
def test_a_block_that_does_not_fit_names_the_cause(net, block, message):
    with pytest.raises(rm.RemodelerError, match=message):
        remodeled(net, f"model: {{source: {{{block}}}}}")


def test_an_input_among_the_starts_stays(net):
    result, _ = remodeled(net, "model: {source: {start_at: [active, x]}}")
    assert list(boundary(result)[0]) == ["active", "x", "gate"]


@pytest.mark.parametrize("dynamic_batch", [False, True])
def test_shapes_serve_an_input_with_no_rank_and_an_unknown_op(save, dynamic_batch):
    path = save("(float[] x) => (float[] y) {a = com.microsoft.Inverse(x)  y = Tanh(a)}")
    block = "model: {source: {shapes: {x: [BATCH, 2, 2], a: [BATCH, 2, 2]}}}"
    result, _ = remodeled(path, block, dynamic_batch=dynamic_batch)
    assert boundary(result) == ({"x": ["BATCH", 2, 2]}, {"y": ["BATCH", 2, 2]})


def test_external_weights_are_copied_once(save, folder):
    path = save("(float[1,64] x) => (float[1,64] y) {a = MatMul(x, w) y = Neg(a)}", w=noise(64, 64))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    remodeled(path, "model: {source: {dynamic_batch: true, add_outputs: [a]}}")
    assert (folder / "out/model.onnx.data").stat().st_size == 4 * 64 * 64


def test_the_ranges_of_an_exported_file_survive(net, folder):
    first, _ = remodeled(net, "model: {symbols: {T: {max: 9}}}")
    (again,) = rm.export(first.path, to="onnx", output=folder / "again", dynamic_batch=True)
    assert again.signature.symbols["T"].max == 9


def test_inner_tensors_are_listed(net):
    lines = cli("inspect", net, "--inner", "t").stdout.splitlines()
    assert [line.split(None, 3) for line in lines[1:]] == [
        ["features", "MatMul", "float32", "[1, T, 4]"],
        ["active", "Relu", "float32", "[1, T, 4]"],
    ]
    assert len(json.loads(cli("inspect", net, "--format", "json", "--inner").stdout)["model"]) == 5
    assert "did you mean `pooled`" in cli("inspect", net, "--inner", "poolde").output


class Stack(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU(inplace=True))
        self.squash = torch.nn.Tanh()

    def forward(self, signal):
        return self.squash(self.squash(self.body(signal)))


def stack():
    return rm.Subnet(Stack(), torch.randn(2, 4), axes={"signal": {0: "BATCH"}})


def test_a_submodule_becomes_an_output(folder):
    subnet, block = stack(), {"model": {"source": {"add_outputs": ["body.0"]}}}
    (result,) = rm.export(subnet, block, to="onnx", output=folder / "out")
    assert boundary(result) == (
        {"signal": ["BATCH", 4]},
        {"output": ["BATCH", 3], "body.0": ["BATCH", 3]},
    )
    x = noise(5, 4)
    expected = subnet.module.body[0](torch.from_numpy(x)).detach()
    np.testing.assert_allclose(run(result.path, x)[1], expected, atol=1e-6)
    assert not subnet.module.body[0]._forward_hooks


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"add_outputs": ["squash"]}, "`squash` is called 2 times"),
        ({"add_outputs": ["bdoy.0"]}, "did you mean `body.0`"),
        ({"dynamic_batch": True}, "is for an ONNX file"),
    ],
)
def test_a_block_that_does_not_fit_a_module_names_the_cause(folder, block, message):
    with pytest.raises(rm.RemodelerError, match=message):
        rm.export(stack(), {"model": {"source": block}}, to="onnx", output=folder / "out")


def test_submodules_are_listed():
    listed = cli("inspect", f"{__file__}:stack", "--inner", "body.*").stdout
    assert listed.split("\n")[1].split(None, 3) == ["body.0", "Linear", "float32", "[2, 3]"]


def test_a_classifier_gives_a_map_for_each_row(folder):
    path = onnxruntime.datasets.get_example("logreg_iris.onnx")
    (result,) = rm.export(path, to="onnx", output=folder, dynamic_batch=True)
    labels, maps = run(result.path, x := noise(5, 2))
    assert (len(labels), maps[2:]) == (5, run(path, x[2:])[1])


def test_a_file_of_opset_7_takes_a_frame(folder):
    onnx.save(parsed("(float[1,3,2,4] x) => (float[1,3,2,4] y) {y = Neg(x)}", 7), "old.onnx")
    (folder / "shapes.yaml").write_text(
        """model:
          source: {dynamic_batch: true}
          inputs: {x: {layout: nchw -> nhwc, color: rgb -> bgr, dtype: uint8, normalize: {std: 2}}}
          outputs: {y: {select: {2: -1}, postprocess: {argmax: 1}}}"""
    )
    assert (
        cli("export", "old.onnx", "-c", "shapes.yaml", "--to", "onnx", "-o", "out").exit_code == 0
    )
    frames = np.random.default_rng(0).permutation(48).astype(np.uint8).reshape(2, 2, 4, 3)
    (y,) = onnxruntime.InferenceSession("out/model.onnx").run(None, {"x": frames})
    np.testing.assert_array_equal(y, frames[:, -1, :, ::-1].argmin(-1))


def test_the_weights_of_an_old_file_do_not_become_inputs(folder):
    model = parsed("(float[1,2] x, float[2] w) => (float[1,2] y) {y = Mul(x, w)}", 9, w=noise(2))
    model.ir_version = 3
    onnx.save(model, "old.onnx")
    registry = {"model": {"inputs": {"x": {"normalize": {"mean": 1}}}}}
    (result,) = rm.export("old.onnx", registry, to="onnx", output="out")
    new = onnxruntime.InferenceSession(result.path)
    assert not new.get_overridable_initializers()
    np.testing.assert_allclose(new.run(None, {"x": np.float32([[2, 2]])})[0], [noise(2)])


def test_rows_that_depend_on_their_position_are_refused_with_that_cause(save, folder):
    path = save("(float[4,3] x) => (float[4,3] y) { y = Add(x, w) }", w=noise(4, 3))
    with pytest.raises(rm.VerificationError, match="4 rows depend on their position"):
        rm.export(path, {}, to="onnx", output=folder / "out", dynamic_batch=True)
