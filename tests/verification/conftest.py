from functools import partial

import pytest

from tests.verification import nets


@pytest.fixture(params=["torchscript", pytest.param("default", marks=pytest.mark.routes)])
def export(request, tmp_path, monkeypatch):
    """Users get torch.export first. It is slow, so most such cases wait for `make test-routes`."""
    if request.param == "torchscript":
        nets.torchscript_only(monkeypatch)
    return partial(nets.export, tmp_path)
