import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import remodeler as rm
from tests.modules import Lambda, randn
from tests.support import registry, shapes

AXES = {"x": {0: "BATCH", 1: "T"}}


def exported(folder, subnet, text="", **options):
    (result,) = rm.export(subnet, registry(text), to="onnx", output=folder / "out", **options)
    return result


def run(path, **inputs):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {name: np.asarray(x) for name, x in inputs.items()})


def test_an_example_with_batch_one_exports_with_a_dynamic_batch(tmp_path):
    module = Lambda(lambda m, x: m.linear(x).reshape(x.shape[0], -1), linear=nn.Linear(3, 2))
    result = exported(tmp_path, rm.Subnet(module, randn(1, 5, 3), AXES))
    x = randn(6, 11, 3)
    np.testing.assert_allclose(run(result.path, x=x)[0], module(x).detach(), atol=1e-5)

    seen = result.verification.sizes
    assert {"BATCH": 1, "T": 1} in seen and {"BATCH": 1, "T": 5} in seen
    assert any(s["T"] > 250 for s in seen) and any(
        s["T"] % 2 and 1 < s["BATCH"] != s["T"] for s in seen
    )
    model = onnx.load(result.path)
    onnx.checker.check_model(model, full_check=True)
    assert [d.dim_param for d in model.graph.output[0].type.tensor_type.shape.dim] == [
        "BATCH",
        "2*T",
    ]
    stored = {entry.key: entry.value for entry in model.metadata_props}["remodeler.contract"]
    assert stored == (tmp_path / "out/contract.json").read_text()
    assert __file__.encode() not in result.path.read_bytes()


def test_what_neither_exporter_can_follow_is_caught_and_leaves_nothing(tmp_path):
    module = Lambda(lambda x: x if x.shape[1] < 1000 else -x)
    with pytest.raises(rm.VerificationError, match="T=1000, output `output` differs"):
        exported(tmp_path, rm.Subnet(module, randn(2, 5, 3), AXES))
    assert list(tmp_path.iterdir()) == []


def test_a_branch_on_a_switch_is_caught_unless_it_is_constant(tmp_path):
    module = Lambda(lambda x, flag: x * 2 if flag else x - 1)
    subnet = rm.Subnet(module, (randn(2, 5), torch.tensor(True)), AXES)
    with pytest.raises(rm.VerificationError, match="with other values of `flag`, at BATCH=2"):
        exported(tmp_path, subnet)
    result = exported(tmp_path, subnet, "model: {inputs: {flag: {constant: false}}}")
    assert run(result.path, x=np.float32([[3]]))[0] == 2


def test_a_branch_on_a_whole_number_is_caught(tmp_path):
    module = Lambda(lambda x, speaker: x * 2 if speaker == 3 else x)
    with pytest.raises(rm.VerificationError, match="with other values of `speaker`"):
        exported(tmp_path, rm.Subnet(module, (randn(2, 5), torch.tensor([3])), AXES))


def test_made_inputs_have_no_ties_for_runtimes_to_sort_differently(tmp_path):
    result = exported(tmp_path, rm.Subnet(Lambda(lambda x: x.argsort(-1)), randn(2, 20), AXES))
    assert max(sizes["T"] for sizes in result.verification.sizes) > 250


def test_an_axis_that_is_empty_in_the_example_may_be_empty(tmp_path):
    module = Lambda(lambda past, x: torch.cat([past, x], 1))
    result = exported(tmp_path, rm.Subnet(module, (randn(2, 0), randn(2, 3)), {"past": {1: "P"}}))
    assert result.signature.symbols["P"].min == 0 and {"P": 0} in result.verification.sizes


def test_a_complex_boundary_is_refused_by_name(tmp_path):
    with pytest.raises(rm.RemodelerError, match="`output` of `model` is complex64"):
        exported(tmp_path, rm.Subnet(Lambda(lambda x: torch.fft.rfft(x)), randn(2, 8), {}))


def test_a_shape_that_follows_the_longest_length_is_not_taken_for_the_axis():
    module = Lambda(lambda x, lengths: x[:, : int(lengths.max())])
    axes = {"x": {1: "T"}}
    subnet = rm.Subnet(module, (randn(2, 9), torch.tensor([9, 5])), axes)
    (signature,) = rm.TorchProvider().discover_signatures(subnet)
    assert signature.outputs[0].shape == (2, None)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_torchs_transformer_encoder_exports_with_a_padding_mask(tmp_path):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 1)
    module = Lambda(lambda m, x, pad: m.encoder(x, src_key_padding_mask=pad), encoder=encoder)
    x, pad = randn(2, 5, 8), torch.arange(5) >= torch.tensor([[5], [3]])
    result = exported(tmp_path, rm.Subnet(module.eval(), (x, pad), AXES | {"pad": AXES["x"]}))
    with torch.no_grad():  # fused again
        expected = module(x, pad)
    assert not expected[pad].any()
    np.testing.assert_allclose(run(result.path, x=x, pad=pad)[0][~pad], expected[~pad], atol=1e-5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("compiled", [torch.jit.script, torch.compile])
def test_a_compiled_module_exports_and_keeps_its_mode(tmp_path, compiled):
    module = nn.Sequential(nn.Linear(3, 2), nn.Dropout())
    source = compiled(module)
    rules = "model: {inputs: {input: {collapse_dims: [BATCH]}}}"
    result = exported(tmp_path, rm.Subnet(source, randn(1, 5, 3), {"input": AXES["x"]}), rules)
    assert all(each.training for each in source.modules())
    x = randn(9, 3)
    np.testing.assert_allclose(run(result.path, input=x)[0], module[0](x).detach(), atol=1e-6)


def test_a_type_that_onnxruntime_cannot_run_says_what_to_do(tmp_path):
    subnet = rm.Subnet(nn.Conv1d(1, 1, 1).double(), randn(1, 1, 5).double(), {})
    with pytest.raises(rm.VerificationError, match=r"no CPU kernel for its Conv .*--no-verify"):
        exported(tmp_path, subnet)


def test_an_lstm_keeps_its_length_dynamic(tmp_path):
    module = Lambda(lambda m, x: m.lstm(x)[0], lstm=nn.LSTM(3, 4, batch_first=True))
    result = exported(
        tmp_path,
        rm.Subnet(module, randn(1, 5, 3), AXES),
        "model: {inputs: {x: {collapse_dims: [BATCH]}}}",
    )
    x = randn(23, 3)
    np.testing.assert_allclose(run(result.path, x=x)[0], module(x[None])[0].detach(), atol=1e-5)


@pytest.mark.parametrize(
    "recurrent", [{}, {"lstm": nn.LSTM(1, 1)}], ids=["torch.export", "TorchScript"]
)
def test_ignored_inputs_repeated_outputs_and_weights_names_keep_the_contract(tmp_path, recurrent):
    module = Lambda(
        lambda m, unused, x: (x, y := x * m.gain, y), gain=nn.Parameter(randn(3)), **recurrent
    )
    subnet = rm.Subnet(module, (randn(4), randn(2, 5, 3)), AXES, outputs=["x", "y", "model.gain"])
    result = exported(tmp_path, subnet)
    assert list(shapes(result.signature.outputs)) == ["x_out", "y", "model.gain"]
    x = randn(3, 2, 3)
    expected = [x, *[module(None, x)[1].detach()] * 2]
    np.testing.assert_allclose(run(result.path, unused=randn(4), x=x), expected)


def test_a_route_that_fails_prints_nothing(tmp_path, capfd):
    # The LSTM puts TorchScript first, which cannot export a complex STFT.
    module = Lambda(
        lambda m, x: torch.view_as_real(x.stft(4, window=torch.ones(4), return_complex=True)),
        lstm=nn.LSTM(1, 1),
    )
    assert exported(tmp_path, rm.Subnet(module, randn(2, 16), {})).verification
    assert capfd.readouterr().out == ""


def test_an_axis_that_runs_at_one_size_only_fails(tmp_path):
    subnet = rm.Subnet(Lambda(lambda m, x: m.linear(x), linear=nn.Linear(5, 2)), randn(2, 5), AXES)
    with pytest.raises(rm.VerificationError, match="`T` could be compared at one size only"):
        exported(tmp_path, subnet)


def test_symbols_that_must_be_equal_move_together(tmp_path):
    module = Lambda(lambda a, b: torch.cat([a, b], 1))
    axes = {"a": {0: "A__BATCH", 1: "S"}, "b": {0: "B__BATCH", 1: "T"}}
    seen = exported(
        tmp_path, rm.Subnet(module, (randn(1, 4), randn(1, 4)), axes)
    ).verification.sizes
    assert any(s["A__BATCH"] > 2 and s["S"] != s["T"] for s in seen)


def test_ids_stay_in_range_and_lengths_within_their_axis(tmp_path):
    def forward(m, ids, lengths):
        return m.embed(ids).cumsum(1)[torch.arange(ids.shape[0]), lengths - 1]

    example = torch.tensor([[1, 6, 3, 2, 5]]), torch.tensor([5])
    axes = {"ids": {0: "BATCH", 1: "T"}, "lengths": {0: "BATCH"}}
    result = exported(tmp_path, rm.Subnet(Lambda(forward, embed=nn.Embedding(7, 2)), example, axes))
    assert result.verification.notes == ()


def test_inputs_can_be_supplied_as_a_function_of_the_sizes(tmp_path):
    asked = []

    def permutation(sizes):
        asked.append(sizes["N"])
        return {"x": randn(sizes["N"]), "order": torch.arange(sizes["N"]).flip(0)}

    axes = {"x": {0: "N"}, "order": {0: "N"}}
    subnet = rm.Subnet(
        Lambda(lambda x, order: x[order]), permutation({"N": 9}), axes, make_inputs=permutation
    )
    verification = exported(tmp_path, subnet).verification
    assert verification.notes == () and {s["N"] for s in verification.sizes} <= set(asked)


def test_every_key_reaches_the_artifact(tmp_path):
    def forward(x, n, mask, scales, h):
        return (x * mask[..., None] * scales).sum(1) / n[:, None], h.sum(1), n

    example = (
        randn(2, 6, 3),
        torch.tensor([6, 6]),
        torch.ones(2, 6, dtype=torch.bool),
        randn(3),
        randn(2, 4),
    )
    axes = AXES | {"n": {0: "N__BATCH"}, "mask": {0: "BATCH", 1: "T"}, "h": {0: "P", 1: "Q"}}
    text = """model:
      inputs:
        x: {rename: "in:0", dtype: float16}
        n: {bind_scalar_to_dim_size: x.T}
        mask: {constant: true}
        scales: {constant: [1, 2, 3]}
        h: {eval_symbols: {P: 1}, dtype: bfloat16}
      outputs: {output_1: {collapse_dims: [0], dtype: bfloat16}, output_2: {dtype: int32}}
      outputs_keep: [output_2, output_1, output_0]
      symbols: {T: {values: [4, 16]}}
      enumerated_sizes: [{BATCH: 2, Q: 3}, {BATCH: 5, Q: 1}]"""
    seen = exported(tmp_path, rm.Subnet(Lambda(forward), example, axes), text).verification.sizes
    assert {(s["BATCH"], s["Q"]) for s in seen} == {(2, 3), (5, 1)}
    assert {s["T"] for s in seen} == {4, 16}


def test_a_collapsed_axis_of_unknown_size_is_held_to_one(tmp_path):
    subnet = rm.Subnet(Lambda(lambda x: x[x > 0]), randn(2, 5), AXES)
    with pytest.raises(rm.VerificationError, match="so axis 0 cannot be collapsed"):
        exported(tmp_path, subnet, "model: {outputs: {output: {collapse_dims: [0]}}}")


def test_a_failure_keeps_the_earlier_export_and_one_subnet_keeps_the_others_contract(tmp_path):
    good = rm.Subnet(Lambda(lambda x: x + 1), randn(2, 5), AXES)
    bad = rm.Subnet(Lambda(lambda x: -x if len(x) > 3 else x), randn(2, 5), AXES)
    rm.export({"a": good, "b": good}, to="onnx", output=tmp_path, verify=False)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    renamed = registry("a: {inputs: {x: {rename: z}}}\nb: {}")
    with pytest.raises(rm.VerificationError):
        rm.export({"a": good, "b": bad}, renamed, to="onnx", output=tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before

    rm.export({"a": good, "b": bad}, renamed, to="onnx", output=tmp_path, subnets=["a"])
    subnets = json.loads((tmp_path / "contract.json").read_text())["subnets"]
    assert [(s["name"], s["inputs"][0]["name"]) for s in subnets] == [("a", "z"), ("b", "x")]


def test_a_meta_model_is_not_exported(tmp_path):
    with pytest.raises(rm.RemodelerError, match="meta device and has no weights"):
        exported(tmp_path, rm.Subnet(nn.Linear(2, 2, device="meta"), randn(2), {}))
