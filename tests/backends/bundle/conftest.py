import json
import shutil
import subprocess
from pathlib import Path

import pytest

LIBRARY = "@huggingface/transformers@4.3.2"


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    """Runs JavaScript, which has the real transformers.js as `lib` and the keywords as `given`."""
    folder = tmp_path_factory.mktemp("node")
    # The scripts would only fetch GPU libraries.
    flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    subprocess.run(["npm", "install", *flags, "--prefix", folder, LIBRARY], check=True)
    driver = shutil.copy(Path(__file__).with_name("driver.mjs"), folder)

    def run(body, **given):
        job = json.dumps({"body": body, "given": given}, default=str)
        done = subprocess.run(["node", driver], input=job, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        *said, result = done.stdout.splitlines()
        assert not said and not done.stderr, (said, done.stderr)  # such as an unknown class
        return json.loads(result)

    return run
