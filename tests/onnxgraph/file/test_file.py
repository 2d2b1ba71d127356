import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.file.file import open_model

UNKNOWN_FIELD = b"\xc2\x3e\x05hello"  # field 1000, five bytes


def weight(name, seed, raw=True):
    array = np.random.default_rng(seed).normal(size=5000).astype("f")
    tensor = helper.make_tensor(name, 1, [5000], array.tobytes() if raw else array, raw=raw)
    tensor.MergeFromString(UNKNOWN_FIELD)
    return tensor


def heavy_model():
    """Weights in each place that can hold one, and unknown fields at every level."""
    branch = helper.make_graph([], "branch", [], [], [weight("inner", 1)])
    nodes = [
        helper.make_node("Constant", [], ["c"], "constant", value=weight("", 2, raw=False)),
        helper.make_node("If", ["x"], ["y"], "choice", then_branch=branch, else_branch=branch),
    ]
    indices = numpy_helper.from_array(np.arange(5000))
    graph = helper.make_graph(nodes, "main", [], [], [weight("w1", 3), weight("w2", 4)])
    graph.sparse_initializer.append(helper.make_sparse_tensor(weight("s", 5), indices, [9999]))
    function = helper.make_function("local", "F", [], ["c"], nodes[:1], [])
    model = helper.make_model(graph, functions=[function])
    for message in (model, model.graph, model.graph.node[0]):
        message.MergeFromString(UNKNOWN_FIELD)
    return model


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.onnx").write_bytes(heavy_model().SerializeToString())
    return tmp_path / "model.onnx"


def test_weights_stay_on_disk_and_come_back_whole(path):
    with open_model(path) as file:
        assert file.model.ByteSize() < 2000
        file.save(path.with_name("again.onnx"))
        file.save(path)
    assert onnx.load(path) == onnx.load(path.with_name("again.onnx")) == heavy_model()


def test_weights_follow_their_tensors_through_edits(path):
    def edit(model):
        graph = model.graph
        graph.initializer[1].name = "renamed"
        graph.initializer.append(graph.node[0].attribute[0].t)
        graph.initializer.append(weight("new", 6))
        del graph.initializer[0], graph.node[0]

    expected = heavy_model()
    edit(expected)
    with open_model(path) as file:
        edit(file.model)
        file.save(path.parent / "elsewhere" / "edited.onnx")
    assert onnx.load(path.parent / "elsewhere" / "edited.onnx") == expected


def test_a_source_that_changes_meanwhile_is_not_trusted(path):
    with open_model(path) as file:
        path.write_bytes(b"gone")
        with pytest.raises(RemodelerError, match="changed by another program"):
            file.save(path.with_name("out.onnx"))
    assert list(path.parent.iterdir()) == [path]


def test_a_cut_names_the_place(path):
    whole = path.read_bytes()
    cuts = {
        whole.index(b"choice") + 100: "in node `choice`, in tensor `inner`",
        whole.index(b"w2") + 100: "in tensor `w2`",
        0: "it is empty",
    }
    for size, place in cuts.items():
        path.write_bytes(whole[:size])
        with pytest.raises(RemodelerError, match=place), open_model(path):
            pass
    for size in range(1, len(whole), 997):
        path.write_bytes(whole[:size])
        with pytest.raises(RemodelerError, match="not a whole ONNX model"), open_model(path):
            pass


def with_external_data(folder, location):
    model = heavy_model()
    tensor = model.graph.node[1].attribute[0].g.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("location", ["../w", "a/../../w", "..\\w", "C:\\w", "link", "{absolute}"])
def test_weights_outside_the_folder_are_refused(tmp_path, location):
    path = with_external_data(tmp_path / "model", location.format(absolute=tmp_path / "w"))
    (path.parent / "link").symlink_to(tmp_path / "w")
    with pytest.raises(RemodelerError, match=r"`inner` is at .* outside"), open_model(path):
        pass


def test_a_download_cache_may_link_both_files_into_its_store(tmp_path):
    stored = with_external_data(tmp_path / "blobs", "w.data")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to(stored)
    (tmp_path / "snapshot/w.data").symlink_to(tmp_path / "blobs/1234")
    with open_model(tmp_path / "snapshot/model.onnx") as file:
        assert file.weight_files == [tmp_path / "snapshot/w.data"]


def test_the_message_classes_are_onnxs_though_onnx_is_imported_later():
    code = (
        "import sys; from remodeler.onnxgraph.file.protos import ModelProto; "
        "assert 'onnx' not in sys.modules; import onnx; assert ModelProto is onnx.ModelProto"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[3])
