import difflib
import shutil
from pathlib import Path

import remodeler as rm
from remodeler.schema.json_schema import schema_text
from remodeler.schema.signature_file import parse_signatures
from remodeler.schema.source import Source
from tests.providers.onnx.graphs import saved
from tests.support import FIXTURES, cli

LOCK = (FIXTURES / "deploy.lock.json").read_text()


def text_for(lock):
    return schema_text(rm.json_schema(parse_signatures(Source(lock))))


def test_a_models_schema_adds_little_to_the_general_one():
    assert len(text_for(LOCK)) - len(schema_text(rm.json_schema())) <= 20_000


def test_a_small_change_to_the_model_is_a_small_diff():
    line = '{"name": "prior", "dtype": "float32", "shape": ["BATCH", 1, "H", "W"]},'
    for new in ("", line.replace("prior", "hint"), line.replace(" 1,", " 2,")):
        sides = (text_for(lock).splitlines() for lock in (LOCK, LOCK.replace(line, new)))
        changed = [each for each in difflib.unified_diff(*sides, n=0) if each[0] in "+-"]
        assert 2 < len(changed) <= 40


def test_an_earlier_releases_schema_is_no_drift_unless_the_model_changed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for width, status, told in ((4, 0, "another release wrote it"), (5, 1, "schema is stale")):
        model = saved(tmp_path, f"(float[N, {width}] x) => (float[N, {width}] y) {{y = Relu(x)}}")
        cli("lock", model)
        assert cli("lock", model, "--check").stdout == "shapes.lock.json is current\n"
        shutil.copy(FIXTURES / "relu.schema.v1.json", "shapes.schema.json")
        run = cli("lock", model, "--check")
        assert (run.exit_code, told in run.stdout) == (status, True)
    Path("shapes.schema.json").write_text("[]")
    assert cli("lock", model, "--check").exit_code == 1
