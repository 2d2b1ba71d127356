"""A hub model is known by its commit, and a checkpoint's folder by its files."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pipeline.building.repository import build, statuses
from tests.providers.transformers.small import CONFIGS
from tests.test_docs import readme_jobs

pytestmark = pytest.mark.models

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SCRIPT = """
import sys, remodeler as rm
print(rm.build()[0].status, "torch" in sys.modules)
"""


def test_a_revision_is_resolved_and_then_needs_no_torch():
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    commit = get_hf_file_metadata(hf_hub_url(MINILM, "config.json")).commit_hash
    block = f"$build: {{model: 'hf:{MINILM}@main', targets: {{a: {{to: onnx, opset: 17}}}}}}\n"
    Path("shapes.yaml").write_text(block)
    build()
    (record,) = json.loads(Path("build/a/verification.json").read_text())["artifacts"]
    assert (record["origin"]["model"], record["origin"]["revision"]) == (
        f"hf:{MINILM}@main",
        commit,
    )
    assert subprocess.check_output([sys.executable, "-c", SCRIPT]) == b"unchanged False\n"
    Path("shapes.yaml").write_text(block + "model: {inputs: {input_ids: {rename: ids}}}")
    assert subprocess.check_output([sys.executable, "-c", SCRIPT]) == b"built False\n"
    Path("shapes.yaml").write_text(block.replace("@main", "@no-such-branch"))
    assert statuses(status=2) == {"a": "failed"}


def test_a_registry_may_lie_in_its_checkpoint():
    import transformers

    def save():
        config = transformers.BertConfig(**CONFIGS["BertModel"])
        transformers.BertModel(config).save_pretrained(".")

    save()
    Path("shapes.yaml").write_text("$build: {model: ., targets: {a: {to: onnx, opset: 17}}}")
    assert (statuses(), statuses()) == ({"a": "built"}, {"a": "unchanged"})
    save()
    assert build("--check", status=1)[0]["a"]["reasons"] == ["the model's weights have changed"]


def test_the_readmes_language_model_and_a_bundle_are_built_once():
    import transformers

    sizes = CONFIGS["LlamaForCausalLM"] | {"max_position_embeddings": 512}
    transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes)).save_pretrained("llama")
    Path("static.shapes.yaml").write_text(re.sub(r"hf:\S+", "llama", readme_jobs()["static"]))
    bundle = "{js: {to: onnx, bundle: transformers.js, precision: float16}}"
    Path("shapes.yaml").write_text(f"$build: {{model: llama, targets: {bundle}}}")
    rows, log = build()
    assert [row["verdict"] for row in rows.values()] == ["measured", "verified"]
    assert (log.count("exporting"), "TorchScript" in log) == (3, False)
    assert set(statuses().values()) == {"unchanged"}
    Path("build/js/onnx/model_fp16.onnx").write_bytes(b"")
    rows, log = build()
    assert rows["js"]["status"] == "built" and "with a kept trace" in log
