import sys

import pytest

from remodeler.schema.signature_file import signatures_text
from tests.support import cli

# Without this package, OpenVINO falls back on a stub that sends nothing.
sys.modules["openvino_telemetry"] = None


@pytest.fixture
def profile(tmp_path):
    """Runs `profile` on a lock of these signatures, with this registry."""

    def run(tool, signatures, registry, *more):
        lock, config = tmp_path / "shapes.lock.json", tmp_path / "shapes.yaml"
        lock.write_text(signatures_text(signatures), encoding="utf-8")
        config.write_text(registry, encoding="utf-8")
        return cli("profile", lock, "-c", config, "--for", tool, *more)

    return run
