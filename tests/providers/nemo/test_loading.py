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


def test_weights_that_are_taken_one_at_a_time_are_those_saved(tmp_path, monkeypatch):
    monkeypatch.setattr("remodeler.providers.nemo.loader.LEAST_SPILLED", 0)
    model = building.ctc()
    model.save_to(path := str(tmp_path / "a.nemo"))
    loaded = rm.NemoProvider().load(path)["encoder"].module
    torch.testing.assert_close(
        *(list(m.parameters()) for m in (loaded, model.encoder)), rtol=0, atol=0
    )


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


def test_a_weight_that_the_class_does_not_use_is_refused(tmp_path):
    model = building.ctc()
    more = model.state_dict() | {"encoder.more.weight": torch.ones(2)}
    model.state_dict = lambda: more
    model.save_to(str(tmp_path / "a.nemo"))
    with pytest.raises(rm.RemodelerError, match=r"encoder\.more\.weight"):
        rm.NemoProvider().load(tmp_path / "a.nemo")


def test_a_forward_of_its_own_is_refused():
    model = building.ctc()
    model.__class__ = type("Own", (type(model),), {"forward": lambda self, signal: signal})
    with pytest.raises(rm.RemodelerError, match="`forward` is not NeMo's"):
        rm.NemoProvider().load(model)


@torch.no_grad()
def test_an_adapter_is_applied():
    from nemo.collections.common.parts.adapter_modules import LinearAdapterConfig

    model = building.ctc().eval()
    inputs = {
        "audio_signal": torch.randn(1, model.encoder._feat_in, 40),
        "length": torch.tensor([40]),
    }
    without = model.encoder(**inputs)[0]
    model.replace_adapter_compatible_modules()
    model.add_adapter("a", LinearAdapterConfig(in_features=model.encoder.d_model, dim=4))
    for name, weight in model.named_parameters():
        if "adapter" in name:
            weight.normal_()
    due = model.eval().encoder(**inputs)[0]
    got = rm.NemoProvider().load(model)["encoder"].run([t.numpy() for t in inputs.values()])[0]
    torch.testing.assert_close(torch.tensor(got), due)
    assert (due - without).abs().max() > 0.1
