import shutil
import sys

import pytest

from tests.support import FIXTURES
from tests.tools.conftest import run


@pytest.mark.tools
def test_the_hook_in_a_real_repository(clone, tmp_path):
    work, home = tmp_path / "work", tmp_path / "cache"
    work.mkdir()
    revision = run("git", "rev-parse", "HEAD", cwd=clone).stdout.strip()
    config = f"repos:\n- repo: {clone}\n  rev: {revision}\n  hooks: [{{id: remodeler-check}}]\n"
    run("git", "init", "-q", cwd=work)
    run(sys.executable, "-m", "pre_commit", "install", cwd=work, PRE_COMMIT_HOME=str(home))

    def commit(files):
        for name, text in files.items():
            (work / name).write_text(text)
        run("git", "add", ".", cwd=work)
        return run(
            "git", "commit", "-m", "change", cwd=work, check=False, PRE_COMMIT_HOME=str(home)
        )

    shutil.copy(FIXTURES / "asr.lock.json", work)
    lock = (work / "asr.lock.json").read_text()
    bad = commit(
        {".pre-commit-config.yaml": config, "asr.yaml": "encoder: {outputs_keep: [output]}"}
    )
    assert bad.returncode == 1 and "did you mean `outputs`?" in bad.stdout
    assert (
        commit(
            {"asr.yaml": "encoder: {outputs_keep: [outputs]}", "other.yaml": "- no registry"}
        ).returncode
        == 0
    )

    only_the_lock = commit({"asr.lock.json": lock.replace('"outputs", "dtype"', '"y", "dtype"')})
    assert only_the_lock.returncode == 1 and "asr.yaml:1:26" in only_the_lock.stdout
    unlocked = commit({"asr.lock.json": lock, "shapes.yaml": "net: {}"})
    assert unlocked.returncode == 0 and "shapes.yaml has no lock" in unlocked.stdout

    both = config.replace("}]", "}, {id: remodeler-diff}]")
    wider = commit({".pre-commit-config.yaml": both, "asr.yaml": "encoder: {}"})
    assert wider.returncode == 0 and "compatible[output-added]" in wider.stdout
    (work / "asr.yaml").unlink()
    deleted = commit({})
    assert deleted.returncode == 1 and "breaking[subnet-removed]" in deleted.stdout

    (packages,) = home.glob("repo*/py_env-*/lib/*/site-packages")
    installed = {path.name for path in packages.iterdir()}
    assert "remodeler" in installed and installed.isdisjoint({"torch", "numpy", "onnx"})
