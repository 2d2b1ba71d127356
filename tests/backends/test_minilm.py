import numpy as np
import onnxruntime
import pytest
import torch

import remodeler as rm
from tests.support import ROOT, cli

EXAMPLE = ROOT / "examples/minilm"


@pytest.mark.models
def test_minilm_as_one_unbatched_int32_input(tmp_path):
    from examples.minilm.model import Embedder

    model, registry = f"{EXAMPLE}/model.py:build", EXAMPLE / "shapes.yaml"
    assert cli("lock", model, "-c", registry, "--check").exit_code == 0
    (result,) = rm.export(model, registry, to="onnx", output=tmp_path)
    session, source = onnxruntime.InferenceSession(result.path), Embedder().eval()
    assert [(i.name, i.type, i.shape) for i in session.get_inputs()] == [
        ("token_ids", "tensor(int32)", ["SEQ"])
    ]
    for length in (3, 200):
        ids = torch.randint(1000, 30000, (1, length), generator=torch.Generator().manual_seed(0))
        expected = source(ids, torch.ones_like(ids), torch.zeros_like(ids))["embedding"][0]
        (got,) = session.run(None, {"token_ids": ids[0].int().numpy()})
        np.testing.assert_allclose(got, expected.detach(), atol=1e-5)
