"""Checkpoints that transformers would load as another model than the one that was saved."""

import json
import os

import pytest
import torch

import remodeler as rm
from tests.providers.transformers.small import CONFIGS, build, saved
from tests.providers.transformers.test_small import boundary, edit_config
from tests.support import cli

pytestmark = pytest.mark.models
NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"


def add_weights(folder, *names):
    from safetensors.torch import load_file, save_file

    path = folder / "model.safetensors"
    weights = {key: value.clone() for key, value in load_file(path).items()}
    save_file(weights | {name: torch.ones(2) for name in names}, path, {"format": "pt"})


@pytest.mark.parametrize("has_base", [True, False])
def test_an_adapter_is_refused(tmp_path, has_base):
    if has_base:
        saved("BertModel", tmp_path)
    (tmp_path / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA"}))
    result = cli("inspect", tmp_path)
    assert result.exit_code == 2 and "merge_and_unload" in result.stderr


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda folder: edit_config(folder, num_hidden_layers=1), "layer.1"),
        (lambda folder: edit_config(folder, architectures=["RobertaModel"]), "classifier"),
        (lambda folder: add_weights(folder, "linear.weight"), "linear.weight"),
        (lambda folder: add_weights(folder, "classifier.dense.lora_A.weight"), "lora_A"),
    ],
)
def test_weights_that_the_class_does_not_use_are_refused(tmp_path, change, name):
    change(saved("RobertaForSequenceClassification", tmp_path))
    with pytest.raises(rm.RemodelerError, match=f"does not use.*{name}"):
        boundary(tmp_path)


@pytest.mark.parametrize("architecture", ["BertForMaskedLM", "BertModel"])
def test_what_pretraining_and_old_releases_leave_behind_is_not(tmp_path, architecture):
    saved("BertForPreTraining", tmp_path, **CONFIGS["BertModel"])
    add_weights(tmp_path, "bert.embeddings.position_ids", "bert.embeddings.token_type_ids")
    edit_config(tmp_path, architectures=[architecture])
    assert "input_ids" in boundary(tmp_path)["model"]


@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "dslim/bert-base-NER"])
def test_a_published_checkpoint_with_leftovers_loads(name):
    assert rm.TransformersProvider().load(f"hf:{name}")["model"].module.outputs == ["logits"]


@pytest.mark.parametrize("before", [None, "0"])
def test_no_name_goes_to_the_conversion_service(tmp_path, monkeypatch, before):
    """The hub is a folder here, with only `.bin` weights."""
    from transformers import modeling_utils
    from transformers.utils import hub

    from remodeler.providers.transformers.checkpoint import load_checkpoint

    model = build("BertModel")
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    cached_files, threads = hub.cached_files, []

    class Thread:
        def __init__(self, **given):
            self.start = lambda: threads.append(given["args"])

    def from_folder(path_or_repo_id, **given):
        return cached_files(tmp_path, **given)

    monkeypatch.setattr(hub, "cached_files", from_folder)
    monkeypatch.setattr(modeling_utils, "has_file", lambda *_, **__: False)
    monkeypatch.setattr(modeling_utils, "Thread", Thread)
    monkeypatch.delenv(NO_CONVERSION, raising=False)
    if before:
        monkeypatch.setenv(NO_CONVERSION, before)
    load_checkpoint("someone/private")
    assert not threads and os.environ.get(NO_CONVERSION) == before
    type(model).from_pretrained("someone/private")
    assert threads == [("someone/private",)]
