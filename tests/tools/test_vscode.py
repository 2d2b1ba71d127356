import json
import shutil
import zipfile

import pytest

from tests.support import ROOT
from tests.tools.conftest import run


@pytest.mark.tools
def test_make_packages_the_client(tmp_path):
    ignored = shutil.ignore_patterns("node_modules", "dist")
    shutil.copytree(ROOT / "editors", tmp_path / "editors", ignore=ignored)
    run("make", "-f", ROOT / "Makefile", "vscode", cwd=tmp_path)
    with zipfile.ZipFile(tmp_path / "build/shape-remodeler.vsix") as package:
        main = json.loads(package.read("extension/package.json"))["main"]
        code = package.read(f"extension/{main.removeprefix('./')}").decode()
    assert 'args:["lsp"]' in code
    assert 'require("vscode-languageclient' not in code  # it is bundled
