from functools import partial

import pytest

from tests.verification import nets


@pytest.fixture
def export(tmp_path, monkeypatch):
    nets.torchscript_only(monkeypatch)
    return partial(nets.export, tmp_path)
