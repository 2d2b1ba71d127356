"""`remodeler lsp` in a real client, set up by the lines of the manual."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import FIXTURES, ROOT
from tests.tools.conftest import run


@pytest.mark.tools
def test_a_session_in_neovim(tmp_path):
    run("micromamba", "create", "-qy", "-p", tmp_path / "env", "-c", "conda-forge", "nvim=0.12")
    manual = (ROOT / "docs/editor-and-ci.md").read_text()
    (tmp_path / "init.lua").write_text(re.search(r"```lua\n(.*?)```", manual, re.DOTALL)[1])
    shutil.copy(FIXTURES / "asr.lock.json", tmp_path)
    script = Path(__file__).with_name("neovim.lua")
    run(
        *(tmp_path / "env/bin/nvim", "--headless", "-n", "-i", "NONE", "-u", "init.lua"),
        *("-l", script),
        cwd=tmp_path,
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        PYTHONPATH=str(ROOT),
        XDG_STATE_HOME=str(tmp_path),
    )
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert seen["marked"] == "audio_signl"
    assert seen["fixed"] == "encoder: {inputs: {length: {rename: é😀}, audio_signal: {}}}"
    assert seen["hint"] == "→ int32 [LENGTH__BATCH]"
    assert "| `int64 [LENGTH__BATCH]` | `int32 [LENGTH__BATCH]` |" in seen["hover"]
    assert seen["offered"] == ["AUDIO_SIGNAL__BATCH", "AUDIO_SIGNAL__TIME"]
