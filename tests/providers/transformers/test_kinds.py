"""Models of several parts, with any cache, or with lengths that were only guessed."""

import random

import numpy as np
import pytest
import torch
import yaml

import remodeler as rm
from tests.support import cli

pytestmark = pytest.mark.models


def small(architecture, **changes):
    from corpus.survey.cases import CASES
    from corpus.survey.shrinking import build

    return build(architecture, CASES.get(architecture, {}) | changes)


def inputs(model):
    subnets = rm.TransformersProvider().load(model)
    return {name: source.call.names for name, source in subnets.items()}


@pytest.mark.parametrize("turn", range(4))
def test_a_seeded_part_of_the_survey_is_verified_and_right(turn, tmp_path):
    from corpus.survey.cases import CASES
    from corpus.survey.trial import trial

    outcome = trial(random.Random(28).sample(sorted(CASES), 4)[turn], tmp_path)
    assert outcome["status"] == "verified", outcome["why"]


@pytest.mark.parametrize(
    ("architecture", "expected"),
    [
        ("CLIPModel", {"text": "input_ids attention_mask", "image": "pixel_values"}),
        (
            "SamModel",
            {"encoder": "pixel_values", "decoder": "input_points input_labels image_embeddings"},
        ),
        (
            "LlavaForConditionalGeneration",
            {
                "vision": "pixel_values",
                "embedding": "input_ids",
                "decoder": "inputs_embeds attention_mask past_0_key past_0_value",
            },
        ),
        ("MambaForCausalLM", {"model": "input_ids attention_mask past_0_conv past_0_recurrent"}),
        ("OwlViTForObjectDetection", {"model": "input_ids attention_mask pixel_values"}),
    ],
)
def test_the_subnets_of_each_kind(architecture, expected):
    found = {name: set(names) for name, names in inputs(small(architecture)).items()}
    assert found == {name: set(names.split()) for name, names in expected.items()}


@pytest.mark.parametrize(
    ("architecture", "reason"),
    [
        ("LlavaNextForConditionalGeneration", "needs `image_sizes` beside the pixels"),
        ("SpeechT5ForTextToSpeech", "generates audio step by step"),
    ],
)
def test_a_kind_that_is_not_divided_is_refused_in_plain_words(architecture, reason):
    with pytest.raises(rm.RemodelerError, match=reason):
        inputs(small(architecture))


def test_a_draw_that_only_training_reads_is_not_made():
    model = small("VitsModel")
    source = rm.TransformersProvider().load(model)["model"]
    example, results, states = source.subnet.example, [], []
    for each in (source.module, model):
        torch.manual_seed(0)
        np.random.seed(0)
        results.append(each(**example)["waveform"])
        states.append(np.random.rand())
    torch.testing.assert_close(*results)
    assert states[0] == np.random.RandomState(0).rand() != states[1]


def test_the_least_size_of_a_model_that_takes_only_multiples():
    source = rm.TransformersProvider().load(small("Swin2SRForImageSuperResolution"))["model"]
    assert source.declared.symbols["HEIGHT"].least == 4


def test_the_starter_pairs_a_hybrids_caches(tmp_path):
    small("Lfm2ForCausalLM").save_pretrained(tmp_path / "model")
    assert cli("init", tmp_path / "model", "-o", tmp_path / "shapes.yaml").exit_code == 0
    (line,) = (s for s in (tmp_path / "shapes.yaml").read_text().splitlines() if "  # states:" in s)
    assert yaml.safe_load(line.removeprefix("  # ")) == {"states": {"past_*": "present_*"}}


@pytest.mark.parametrize(
    "architecture",
    ["CLIPModel", "SamModel", "LlavaForConditionalGeneration", "T5ForConditionalGeneration"],
)
def test_a_cut_that_misses_a_part_of_forward_is_refused(architecture):
    def doubled_if_whole(module, args, named, result):
        if named.get("pixel_values", named.get("input_ids")) is not None:
            for name in result.keys() & {"logits", "text_embeds", "pred_masks"}:
                result[name] = 2 * result[name]

    model = small(architecture)
    model.register_forward_hook(doubled_if_whole, with_kwargs=True)
    with pytest.raises(rm.RemodelerError, match=r"not supported, since its .*(change|are not)"):
        inputs(model)


def test_experts_export_as_loaded_and_stay_so(tmp_path):
    from corpus.survey.judge import judge

    model = small("MixtralForCausalLM")
    before = model.config._experts_implementation
    (result,) = rm.export(model, to="onnx", output=tmp_path)
    assert result.verification.status == "verified"
    assert model.config._experts_implementation == before != "batched_mm"
    judge(tmp_path, model)


def test_a_guessed_length_is_narrowed_and_a_stated_one_is_not(tmp_path):
    from corpus.survey.judge import judge

    def pad_by_cases(module, args):
        (x,) = args
        for axis in (2, 3):
            if x.shape[axis] % 4:
                x = torch.cat([x, x.narrow(axis, 0, 1) + 1], axis)
        return (x,)

    model = small("ResNetForImageClassification", hidden_sizes=[8], depths=[1])
    model.resnet.embedder.register_forward_pre_hook(pad_by_cases)
    (result,) = rm.export(model, to="onnx", output=tmp_path)
    assert result.verification.status == "verified"
    (warning,) = result.warnings
    pasted = yaml.safe_load(warning.partition("\n")[2])
    sizes = {"min": 4, "multiple_of": 4}
    assert pasted == {"model": {"symbols": {"HEIGHT": sizes, "WIDTH": sizes}}}
    judge(tmp_path, model)
    stated = {"model": {"symbols": {"HEIGHT": {"max": 300}}, "eval_symbols": {"WIDTH": 32}}}
    with pytest.raises(rm.VerificationError):
        rm.export(model, stated, to="onnx", output=tmp_path / "stated")
