"""The manual's own examples, run as they stand."""

import re
import shutil

import numpy as np
import onnx.parser
import pytest
import yaml

import remodeler as rm
from tests.providers.onnx.graphs import run
from tests.support import FIXTURES, ROOT, cli
from tests.walkthrough import run_commands

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("C*.md")), *sorted(ROOT.glob("docs/*.md"))]


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def readme_jobs():
    pattern = r"```yaml\n# (\w+).shapes.yaml\n(.*?)```"
    return dict(re.findall(pattern, PAGES[0].read_text(), re.DOTALL))


def test_the_readme_has_the_registries_and_models_of_the_pages_that_tests_follow():
    for job, page, key in [("camera", "images.md", "inputs"), ("static", "variants.md", None)]:
        registry = yaml.safe_load(readme_jobs()[job])
        command = f"$ remodeler export {registry['$build']['model']} -c shapes.yaml --to onnx"
        ours, theirs = registry["model"], yaml.safe_load(block(f"docs/{page}", "yaml"))["model"]
        assert ours[key] == theirs[key] if key else ours == theirs
        assert command in (ROOT / "docs" / page).read_text()


def test_the_page_on_builds_has_a_valid_block():
    assert rm.check(block("docs/build.md", "yaml")) == []


def test_the_readmes_dynamic_batch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = "g (float[1,2,3] x) => (float[1,6] y) <int64[2] s = {1,6}> { y = Reshape (x, s) }"
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), "model.onnx"
    )
    (tmp_path / "batch.shapes.yaml").write_text(readme_jobs()["batch"])
    assert "batched  built   verified" in cli("build").stdout
    assert run("build/batched/model.onnx", np.ones((5, 2, 3), "float32"))[0].shape == (5, 6)


def test_the_readmes_first_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shapes.yaml").write_text(block("README.md", "yaml"))
    shutil.copy(ROOT / "examples/speech/shapes.lock.json", tmp_path)
    assert cli("check").output.startswith(block("README.md", "console").partition("\n")[2])


def test_the_registry_page_has_a_valid_registry_and_contract(tmp_path):
    assert rm.check(block("docs/registry.md", "yaml"), FIXTURES / "asr.lock.json") == []
    (tmp_path / "contract.json").write_text(block("docs/registry.md", "json"))
    assert [s.name for s in rm.load_signatures(tmp_path / "contract.json")] == ["encoder"]


@pytest.mark.tools
def test_the_pages_on_export_and_python(tmp_path):
    *_, exported = run_commands("docs/export.md", tmp_path).values()
    assert "encoder.onnx: verified at TIME" in exported
    remodeled, tested = run_commands("docs/python.md", tmp_path).values()
    assert "['audio'] ['features']" in remodeled
    assert "1 passed" in tested


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)$", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles}


def test_the_paths_in_the_contributors_guide_exist():
    paths = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "CONTRIBUTING.md").read_text())
    assert len(paths) > 20
    assert [
        p for p in paths if not ((ROOT / p).exists() or (ROOT / "remodeler" / p).exists())
    ] == []
