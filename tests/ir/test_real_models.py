import pytest

import remodeler as rm
from remodeler.ir.conversion import convert
from remodeler.ir.file.writer import write_model
from tests.ir.models import SIZES, feeds
from tests.ir.running import assert_same, reference
from tests.real_models import fetch
from tests.support import ROOT

pytestmark = pytest.mark.models

DEMO = ROOT / "examples/speech"
# The decoder takes one token, so only its values can vary.
DEMO_SIZES = {"encoder": [(9,), (334,), (3000,)], "decoder": [()] * 3, "joint": [(1,), (8,), (97,)]}


@pytest.mark.parametrize("name", SIZES)
def test_it_matches_onnxruntime_at_three_sizes(name, tmp_path):
    source, path = fetch(name), tmp_path / "model.rir"
    write_model(convert(source).model, path)
    session, peer = rm.Session(path), reference(source)
    for sizes in SIZES[name]:
        inputs = feeds(session.contract, sizes)
        assert_same(session.run(inputs).values(), peer.run(None, inputs), 1e-3)
    path.unlink()


def test_the_demo_s_subnets_match_onnxruntime(tmp_path):
    for target in ("ir", "onnx"):
        rm.export(f"{DEMO}/model.py:build", DEMO / "shapes.yaml", to=target, output=tmp_path)
    for name, all_sizes in DEMO_SIZES.items():
        session, peer = rm.Session(tmp_path / f"{name}.rir"), reference(tmp_path / f"{name}.onnx")
        for seed, sizes in enumerate(all_sizes):
            inputs = feeds(session.contract, sizes, seed)
            assert_same(session.run(inputs).values(), peer.run(None, inputs))
