import os
import shutil
import subprocess

import pytest

from tests.support import ROOT


def run(*command, cwd=None, check=True, **variables):
    """In an environment that cannot see the checkout, with the versions that it pins."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "PYTHONPATH"))}
    identity = {
        f"GIT_{who}_{key}": value
        for who in ("AUTHOR", "COMMITTER")
        for key, value in (("NAME", "test"), ("EMAIL", "test@example.org"))
    }
    env = {**kept, **identity, "PIP_CONSTRAINT": str(ROOT / "constraints.txt"), **variables}
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=env,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert not check or done.returncode == 0, done.stdout
    return done


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """The package as it is in the work tree, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(
        ROOT / "remodeler", folder / "remodeler", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, folder)
    (folder / "scripts").mkdir()
    shutil.copy(ROOT / "scripts/action.sh", folder / "scripts")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "package"]):
        run("git", *command, cwd=folder)
    return folder
