import numpy as np
import onnx
import onnxruntime
import pytest

from corpus.oracle import breaks_an_assumption, mistakes, runner, session, solved_sizes
from corpus.real_models import fetch
from corpus.real_runs import SIZES, dynamic_values, erased, feeds_for
from remodeler.onnxgraph.shapes.fill import fill_shapes
from remodeler.onnxgraph.shapes.infer import infer_shapes

pytestmark = pytest.mark.models

# The most fresh symbols, and the least share of dynamic values in the inputs' symbols alone.
DATA_DEPENDENT = {"piper": (4, 0.55), "kokoro": (1, 0.39)}


@pytest.mark.parametrize("name", SIZES)
def test_every_shape_is_full_and_right(name):
    model = erased(name)
    inference = infer_shapes(model)
    values, fresh = inference.graph.values, inference.fresh_symbols()
    assert not inference.warnings
    assert [name for name, value in values.items() if value.shape is None] == []
    run, real_shapes = runner(model), []
    for feeds in feeds_for(name, inference):
        truth = run(feeds)
        assert fresh.keys() <= solved_sizes(inference, truth).keys()  # so every dim is checked
        assert not breaks_an_assumption(inference, truth)
        assert mistakes(inference, truth) == []
        real_shapes.append({name: array.shape for name, array in truth.items()})
    dynamic = dynamic_values(real_shapes, inference.inputs)
    resolved = [n for n in dynamic if not any(map(inference.symbols.is_fresh, values[n].shape))]
    most_symbols, least_share = DATA_DEPENDENT.get(name, (0, 1))
    assert len(fresh) <= most_symbols
    assert len(resolved) / len(dynamic) >= least_share


def test_each_shape_of_piper_with_a_fresh_symbol_depends_on_the_data():
    model = erased("piper")
    inference = infer_shapes(model)
    onnxruntime.set_seed(0)
    run, feeds = runner(model), feeds_for("piper", inference)[2]
    # Noise this strong leaves the splines' interval, and the length scale keeps the speech short.
    runs = [run(feeds | {"scales": np.float32(s)}) for s in ([0, 1, 0], [0, 1e-6, 6], [0, 2, 0])]
    varying = dynamic_values([{k: v.shape for k, v in r.items()} for r in runs], inference.inputs)
    values = inference.graph.values
    fresh = {name for name in values if any(map(inference.symbols.is_fresh, values[name].shape))}
    assert fresh == set(varying)


@pytest.mark.parametrize("name", SIZES)
def test_the_filled_file_is_valid_and_computes_the_same(name, tmp_path):
    source, path = fetch(name), tmp_path / "filled.onnx"
    options = dict.fromkeys(["inplace_info", "release_info", "peak_memory", "shape_tag"], True)
    filled = fill_shapes(source, path, **options)
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=name != "kokoro")  # its own STFT fails that
    feeds = feeds_for(name, filled.inference)[0]
    if name == "piper":
        feeds["scales"] *= [0, 1, 0]  # no noise
    expected = session(onnx.load(source)).run(None, feeds)
    for before, after in zip(expected, session(model).run(None, feeds), strict=True):
        np.testing.assert_allclose(after, before, atol=1e-5)
    path.unlink()


def test_constraints_show_the_limits_of_real_models():
    minilm = infer_shapes(erased("minilm"))
    assert minilm.ranges["sequence_length"][1] == 512
    silero = infer_shapes(erased("silero-vad"))
    within_branches = [value for graph in silero.graph.walk() for value in graph.values.values()]
    assert all(value.shape is not None for value in within_branches)
    assert silero.describe(silero.graph.values["stateN"]) == "float[2, input_dim_0, 128]"
