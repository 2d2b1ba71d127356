"""Follows a page of the docs as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"# (\S+\.(?:ya?ml|py))\n")


def run_commands(page, folder):
    """Returns what each command printed, by the command as the page has it.

    A block that opens with `# NAME.yaml` or `# NAME.py` is saved under that name. In a `console`
    block, each line after `$ ` is run and must succeed; installs are passed over.
    """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = {}
    for language, text in _BLOCK.findall((ROOT / page).read_text()):
        if named := _FILE_NAME.match(text):
            (folder / named[1]).write_text(text)
        elif language == "console":
            for command in re.findall(r"^\$ (?!pip )(.*)$", text.replace("\\\n", ""), re.MULTILINE):
                result = subprocess.run(
                    command,
                    shell=True,
                    cwd=folder,
                    env=os.environ | {"PATH": path},
                    capture_output=True,
                    text=True,
                )
                assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
                printed[command] = result.stdout
    assert printed, f"{page} has no command"
    return printed
