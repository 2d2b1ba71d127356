import pytest
import torch
import tract

import remodeler as rm
from examples.speech.model import build
from tests.backends.nnef.running import graph_text
from tests.ir.running import assert_same, noise
from tests.support import registry

REGISTRY = """
encoder:
  inputs:
    audio: {original_shape: [BATCH, 80, TIME], collapse_dims: [BATCH]}
    length: {original_shape: [BATCH], bind_scalar_to_dim_size: audio.TIME}
  renamed_symbols: {S: [TIME]}
  outputs_keep: [features]
  extensions: [tract_assert TIME <= 3000]
"""


@pytest.mark.tools
def test_it_exports_a_wrapped_module(tmp_path):
    from corpus.nnef_peer import export_with_torch_to_nnef  # slow, and not for every collection

    model, plan = {"encoder": build()["encoder"]}, rm.plan_from_registry(registry(REGISTRY))
    wrapped = rm.TorchProvider().apply(model, plan)["encoder"]
    path = export_with_torch_to_nnef(wrapped, tmp_path / "encoder.nnef.tgz")
    assert "extension tract_assert S <= 3000;" in graph_text(path)
    loaded = tract.nnef().load(path)
    assert [str(dim) for dim in loaded.input_fact(0).dims()] == ["80", "S"]
    runnable = loaded.into_runnable()
    for length in (9, 50, 131):
        audio = noise(80, length)
        whole, _ = model["encoder"].module(torch.tensor(audio[None]), torch.tensor([length]))
        assert_same([runnable.run([audio])[0].to_numpy()], [whole[0].detach().numpy()], 1e-3)
