import pytest
import torch

import remodeler as rm
from corpus import nemo_models as building

pytestmark = pytest.mark.models


def saved_without(model, path, prefix):
    whole = model.state_dict()
    assert any(key.startswith(prefix) for key in whole)
    model.state_dict = lambda: {key: v for key, v in whole.items() if not key.startswith(prefix)}
    model.save_to(str(path))
    return path


def test_only_the_weights_of_a_loss_may_be_missing(tmp_path):
    model = building.frame_vad()
    loaded = rm.NemoProvider().load(saved_without(model, tmp_path / "a.nemo", "loss."))
    assert torch.equal(*(next(m.parameters()) for m in (loaded["decoder"].module, model.decoder)))
    with pytest.raises(rm.RemodelerError, match="Missing key"):
        rm.NemoProvider().load(saved_without(building.frame_vad(), tmp_path / "b.nemo", "decoder."))


def test_a_clip_classifier_is_found_in_its_own_catalogue(tmp_path, monkeypatch):
    from nemo.core.classes import common

    building.vad().save_to(path := str(tmp_path / "vad.nemo"))
    asked = []
    monkeypatch.setattr(
        common, "maybe_download_from_cloud", lambda filename, **_: asked.append(filename) or path
    )
    subnets = rm.NemoProvider().load("nemo:vad_multilingual_marblenet")
    assert list(subnets) == ["preprocessor", "encoder", "decoder"]
    assert asked == ["vad_multilingual_marblenet.nemo"]
