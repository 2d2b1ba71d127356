"""Names, shapes and defaults, as registries written for torch_to_nnef expect them."""

import re

import numpy as np
import pytest

import remodeler as rm
from corpus import nemo_models as building
from remodeler.schema.starter import starter_text
from remodeler.testing import check_provider
from tests.backends.nnef.running import graph_text
from tests.ir.running import noise
from tests.providers.nemo.running import runners
from tests.support import FIXTURES, plan, registry, shapes

pytestmark = pytest.mark.models
SPLIT = rm.NemoProvider(split_joint_decoder=True)
LIMIT = "tract_assert AUDIO_SIGNAL__TIME<={}"

# Only what torch_to_nnef has: its keys, its short forms and its ways to name an axis.
FOREIGN = """
preprocessor.input_signal: [INPUT_SIGNAL__BATCH, INPUT_SIGNAL__TIME]
encoder:
  extensions: ["tract_assert AUDIO_SIGNAL__TIME<=3000"]
  inputs:
    audio_signal:
      original_shape: [AUDIO_SIGNAL__BATCH, AUDIO_SIGNAL__CHANNEL, AUDIO_SIGNAL__TIME]
      collapse_dims: [AUDIO_SIGNAL__BATCH]
    length:
      original_shape: [LENGTH__BATCH]
      collapse_dims: [LENGTH__BATCH]
      bind_scalar_to_dim_size: encoder.audio_signal.AUDIO_SIGNAL__TIME
  outputs: {outputs: {collapse_dims: [0]}}
  outputs_keep: [outputs]
decoder:
  renamed_symbols:
    - BATCH: [TARGETS__BATCH, TARGET_LENGTH__BATCH, STATES_0__BATCH, STATES_1__BATCH]
  inputs:
    targets: {collapse_dims: [], eval_symbols: {targets__time: 1}}
    target_length: {bind_scalar_to_dim_size: targets.TARGETS__TIME}
    states:
      "0": {original_shape: [2, STATES_0__BATCH, 640]}
      "1": {original_shape: [2, STATES_1__BATCH, 640]}
  outputs: {outputs: {collapse_dims: [2]}}
  outputs_keep: [outputs, states_0, states_1]
joint:
  inputs:
    encoder_outputs:
      original_shape: [ENCODER_OUTPUTS__BATCH, 1024, ENCODER_OUTPUTS__TIME]
      collapse_dims: [ENCODER_OUTPUTS__BATCH, ENCODER_OUTPUTS__TIME]
    decoder_outputs: {collapse_dims: [DECODER_OUTPUTS__TIME]}
"""


@pytest.fixture(scope="module")
def parakeet():
    """One narrow layer, with the real sizes at every boundary."""
    encoder = building.conformer(feat_in=128, n_layers=1, feat_out=1024)
    model = building.transducer(
        preprocessor=building.mel(features=128), encoder=encoder, hidden=640, vocabulary=8192
    )
    return SPLIT.load(model)


def test_the_signatures_are_those_of_parakeet(parakeet):
    expected = rm.load_signatures(FIXTURES / "asr.lock.json")
    assert [(s.name, s.inputs, s.outputs) for s in SPLIT.discover_signatures(parakeet)] == [
        (s.name, s.inputs, s.outputs) for s in expected
    ]


def test_a_registry_written_for_torch_to_nnef_exports_unchanged(parakeet, tmp_path):
    (tmp_path / "shapes.yaml").write_text(FOREIGN)
    results = rm.export(parakeet, tmp_path / "shapes.yaml", to="nnef", output=tmp_path)
    assert len(runners(results)) == 4
    _, encoder, decoder, joint = results
    assert shapes(decoder.signature.outputs)["outputs"] == ["BATCH", 640]
    assert shapes(joint.signature.inputs) == {
        "encoder_outputs": [1024],
        "decoder_outputs": ["DECODER_OUTPUTS__BATCH", 640],
    }
    header = graph_text(encoder.path)
    assert f"extension {LIMIT.format(3000)};" in header and LIMIT.format(39993) not in header


def test_what_the_starter_suggests_is_valid(parakeet):
    raw = SPLIT.discover_signatures(parakeet)
    starter = starter_text(raw, "shapes.schema.json", as_json=False)
    assert registry(starter).subnets["encoder"].extensions == (LIMIT.format(39993),)
    taken_up = re.sub(r"(?m)^( +)# (bind_scalar_to_dim_size|renamed_symbols)", r"\1\2", starter)
    final = SPLIT.discover_signatures(parakeet, rm.Stage.FINAL, plan=plan(taken_up))
    assert {s.name: [t.name for t in s.inputs] for s in final} == {
        "preprocessor": ["input_signal"],
        "encoder": ["audio_signal"],
        "decoder": ["targets", "states_0", "states_1"],
        "joint": ["encoder_outputs", "decoder_outputs"],
    }
    assert {name for s in final for name in s.input_symbols if "BATCH" in name} == {"BATCH"}


@pytest.mark.parametrize(
    ("encoder", "expected"),
    [
        (building.conformer(), 39993),
        (building.conformer(pos_emb_max_len=300, subsampling_factor=4), 1197),
        (building.conformer(**building.STREAMING), 33),
        (building.conformer(self_attention_model="rel_pos_local_attn", att_context_size=[4, 4]), 0),
        (building.convolutional(), 0),
    ],
    ids=["parakeet", "fine-tuned", "streaming", "local-attention", "convolutional"],
)
def test_the_default_extension_comes_from_the_configuration(encoder, expected):
    declared = rm.NemoProvider().load(building.ctc(encoder=encoder))["encoder"].declared
    assert list(declared.extensions) == ([LIMIT.format(expected)] if expected else [])


def test_the_limit_is_where_the_positional_table_ends(tmp_path):
    model = str(tmp_path / "model.nemo")  # loaded afresh, since a run grows the table
    building.ctc(encoder=building.conformer(pos_emb_max_len=20, n_layers=1)).save_to(model)
    (result,) = rm.export(model, to="onnx", output=tmp_path, subnets=["encoder"])
    assert max(sizes["AUDIO_SIGNAL__TIME"] for sizes in result.verification.sizes) == 153
    with pytest.raises(Exception, match="ONNXRuntimeError"):  # two encoded frames further
        runners([result])["encoder"](noise(1, building.FEATURES, 169), np.int64([169]))


@pytest.mark.parametrize(
    ("name", "expected"), [("nvidia/parakeet-tdt-0.6b-v3", 39993), ("someone/else", 71993)]
)
def test_a_name_goes_to_nemos_loader_and_to_the_table(monkeypatch, name, expected):
    from nemo.collections.asr.models import ASRModel

    published = {name: building.ctc(encoder=building.conformer(pos_emb_max_len=9000))}
    monkeypatch.setattr(
        ASRModel, "from_pretrained", lambda name, map_location, **_: published[name]
    )
    declared = rm.NemoProvider().load(f"nemo:{name}")["encoder"].declared
    assert list(declared.extensions) == [LIMIT.format(expected)]


def test_the_provider_keeps_the_protocol():
    check_provider(rm.NemoProvider(skip_preprocessor=True), building.vad(), max_examples=5)


def test_a_registry_may_cover_the_preprocessor_that_is_skipped(tmp_path):
    model, provider = building.vad(), rm.NemoProvider(skip_preprocessor=True)
    text = "{preprocessor: {outputs_keep: [processed_signal]}, encoder: {outputs_keep: [outputs]}}"
    wrapped = provider.apply(model, plan(text))
    assert {name: list(module.output_names) for name, module in wrapped.items()} == {
        "encoder": ["outputs"],
        "decoder": ["logits"],
    }
    rm.export(model, registry(text), to="onnx", output=tmp_path, skip_preprocessor=True)
    assert {path.stem for path in tmp_path.iterdir()} == {
        "encoder",
        "decoder",
        "contract",
        "verification",
    }
