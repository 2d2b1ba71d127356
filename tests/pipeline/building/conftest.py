import pytest


@pytest.fixture(autouse=True)
def place(tmp_path, monkeypatch):
    """An empty repository as the current folder, with a cache of its own beside it."""
    (tmp_path / "repo").mkdir()
    monkeypatch.chdir(tmp_path / "repo")
    monkeypatch.setenv("REMODELER_CACHE", str(tmp_path / "cache"))
