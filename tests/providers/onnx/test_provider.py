import numpy as np
import onnx
import pytest

import remodeler as rm
from remodeler.testing import check_provider
from tests.providers.onnx.graphs import remodeled, saved
from tests.support import cli, shapes

PROVIDER = rm.OnnxProvider()
ADD = "(float[N, 3] x) => (float[N, 3] y) { y = Add(x, x) }"


def test_dims_become_symbols_and_none_fall_together(tmp_path):
    path = saved(
        tmp_path,
        "(float[a, b, c, d] x, float[a, b, c, d] z, int64[a] n) => (float[7] y) { y = Relu(x) }",
    )
    model = onnx.load(path)
    spellings = ["batch size", "Batch-Size", "?", -1, None, "BATCH_SIZE", "?", "X__DIM2", -1]
    dims = [dim for info in model.graph.input for dim in info.type.tensor_type.shape.dim]
    for dim, spelling in zip(dims, spellings, strict=True):
        dim.Clear()
        if spelling is not None:
            setattr(dim, "dim_value" if spelling == -1 else "dim_param", spelling)
    onnx.save(model, path)
    (signature,) = PROVIDER.discover_signatures(path)
    x = ["BATCH_SIZE_2", "BATCH_SIZE_3", "X___DIM2", "X__DIM3"]
    assert shapes(signature.inputs) == {
        "x": x,
        "z": ["Z__BATCH", "BATCH_SIZE", "Z__DIM2", "X__DIM2"],
        "n": ["N__BATCH"],
    }
    assert shapes(signature.outputs) == {"y": x}  # and not what the file claims


def test_a_size_that_depends_on_data_is_unknown(tmp_path):
    path = saved(tmp_path, "(float[N] x) => (int64[1, N] y) { y = NonZero(x) }")
    assert shapes(PROVIDER.discover_signatures(path)[0].outputs) == {"y": [1, None]}


def test_an_input_that_is_an_initializer_is_no_part_of_the_boundary_and_is_kept(tmp_path):
    path = saved(
        tmp_path,
        "(float[3] w, float[N, 3] x) => (float[N, 3] y) { y = Add(x, w) }",
        w=np.ones(3, "f"),
    )
    result, model = remodeled(path, "model: {inputs: {x: {rename: w}}}")
    assert shapes(result.signature.inputs) == {"w": ["N", 3]}
    assert [info.name for info in model.graph.input] == ["w", model.graph.initializer[0].name]


def test_a_folder_has_a_subnet_for_each_file(tmp_path):
    saved(tmp_path, ADD, name="decoder")
    saved(tmp_path, ADD, name="encoder.int8")
    assert cli("init", tmp_path, "-o", tmp_path / "shapes.yaml").exit_code == 0
    assert [s.name for s in rm.load_signatures(tmp_path / "shapes.lock.json")] == [
        "decoder",
        "encoder_int8",
    ]
    check_provider(PROVIDER, tmp_path)


def test_a_slip_in_the_arguments_is_understood_or_named(tmp_path):
    path, where = saved(tmp_path, ADD), {"to": "onnx", "output": tmp_path / "out"}
    (result,) = rm.export(path, {"model": {"symbols": {"N": {"max": 8}}}}, subnets="model", **where)
    assert str(result.signature.symbols["N"]) == "1 to 8"
    with pytest.raises(rm.RegistryError, match="did you mean `symbols`"):
        rm.export(path, {"model": {"symbol": {}}}, **where)
    with pytest.raises(rm.RemodelerError, match="`tolerance` must lie between 0 and 1"):
        rm.export(path, tolerance=-1, **where)
    with pytest.raises(TypeError, match="expected a Plan, not a Registry"):
        PROVIDER.apply(path, rm.Registry())


def test_an_exported_file_brings_its_ranges_back(tmp_path):
    result, _ = remodeled(saved(tmp_path, ADD), "model: {symbols: {N: {max: 8}}}")
    assert str(PROVIDER.discover_signatures(result.path)[0].symbols["N"]) == "1 to 8"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(float[] x) => (float[] y) { y = Relu(x) }", "`x` is declared without a shape"),
        (
            "(float[2] x) => (sparse_tensor(float[2]) y) { y = Identity(x) }",
            "`y` is a sparse_tensor",
        ),
        ("(float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }", "Add node"),
    ],
)
def test_what_has_no_signature_is_named(tmp_path, text, cause):
    result = cli("inspect", saved(tmp_path, text))
    assert (result.exit_code, cause in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("spelling", "dim"),
    [("past + seq", "PAST + SEQ"), ("total", "TOTAL"), ("past + 1", "PAST___1")],
)
def test_a_mask_over_a_cache_and_a_query_verifies_and_is_probed(tmp_path, spelling, dim):
    text = f"""(float[1, seq] x, float[1, past] cache, float[1, "{spelling}"] mask)
      => (float[1, ?] y) {{ joined = Concat<axis = 1>(cache, x) y = Mul(joined, mask) }}"""
    path = saved(tmp_path, text)
    result, _ = remodeled(path)
    assert str(result.signature.inputs[2].shape[1]) == dim
    assert len({(sizes["SEQ"], sizes["PAST"]) for sizes in result.verification.sizes}) > 3
    probed = cli("probe", path, "--seconds", "2").stdout
    assert "frozen" not in probed and "SEQ: {min: 1}" in probed


def test_a_loaded_model_is_named_by_its_type_and_not_printed(tmp_path):
    with pytest.raises(rm.RemodelerError, match=r"^a ModelProto is no `\.onnx` file"):
        PROVIDER.load(onnx.load(saved(tmp_path, ADD)))
