"""Whatever is edited, a build leaves the artifact of what is there now."""

import os
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.pipeline.building.repository import ACTIVATIONS, State, build, files_in, statuses

VALUES = {
    **dict.fromkeys(("seed", "scale", "gain", "shift"), (1, 2, 3)),
    "activation": tuple(ACTIVATIONS),
    "input": ("x", "wave", "weight"),
    "output": ("y", "scores", "z"),
    **dict.fromkeys(("collapsed", "transposed", "halved", "softmax", "only_y"), (True, False)),
    "opset": (16, 17),
}
EDITS = [(name, value) for name, values in VALUES.items() for value in values]
MISHAPS = ("comment", "tamper", "delete", "evidence", "cache")


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.routes
@settings(max_examples=10)
@given(
    st.lists(
        st.tuples(st.sampled_from(EDITS), st.sampled_from((None, None, *MISHAPS))),
        min_size=5,
        max_size=7,
    )
)
def test_no_edit_leaves_a_stale_artifact(steps):
    with chdir(mkdtemp(dir=".")):
        (state := State()).write()
        build()
        for turn, ((name, value), mishap) in enumerate(steps):
            before, state = state, replace(state, **{name: value})
            state.write(comment="\n#" * turn if mishap == "comment" else "")
            if mishap == "tamper":
                flip_a_byte(Path("build/a/model.onnx"))
            elif mishap == "delete":
                Path("build/a/model.onnx").unlink()
            elif mishap == "evidence":
                Path("build/a/verification.json").write_text("{")
            elif mishap == "cache":
                for file in Path(os.environ["REMODELER_CACHE"]).glob("*/files/*"):
                    flip_a_byte(file)
            is_stale = state != before or mishap in ("tamper", "delete", "evidence")
            assert statuses("--check", status=is_stale) == {
                "a": "stale" if is_stale else "unchanged"
            }
            assert statuses() == {"a": "built" if is_stale else "unchanged"}
            state.assert_is_built()
        last = files_in("build")
        build("--force")
        assert files_in("build") == last


def test_an_edit_of_the_boundary_traces_nothing_and_gives_a_first_builds_bytes():
    (state := State()).write()
    assert "with TorchScript" in build()[1]
    state.write(comment="\n# only a comment")
    assert statuses() == {"a": "unchanged"}

    (state := replace(state, transposed=True, softmax=True, only_y=True)).write()
    log = build()[1]
    assert "with a kept trace" in log and "verifying" in log and "with TorchScript" not in log
    state.assert_is_built()

    (state := replace(state, input="wave", output="x")).write()
    rows, log = build()
    assert rows["a"]["reasons"] == ["the registry's names have changed"]
    assert "renaming model.onnx" in log and "exporting" not in log
    state.assert_is_built()

    renamed = files_in("build")
    shutil.copytree(".", "../elsewhere", ignore=shutil.ignore_patterns("build"))
    assert "kept" not in build("../elsewhere", "--force")[1]
    assert files_in("../elsewhere/build") == renamed
    assert not list(Path("..").rglob("__pycache__"))


@pytest.mark.routes
def test_a_kept_trace_that_is_wrong_is_traced_again(monkeypatch):
    from remodeler.pipeline.build.model import Traces

    monkeypatch.setattr(Traces, "key", lambda *_: "0" * 64)
    State().write()
    build()
    (state := State(seed=1)).write()
    log = build()[1]
    assert log.index("with a kept trace") < log.index("with TorchScript")
    state.assert_is_built()


@pytest.mark.routes
@pytest.mark.parametrize("bound", ["0", "file"])
def test_a_cache_that_holds_nothing_costs_only_time(monkeypatch, bound):
    cache = Path(os.environ["REMODELER_CACHE"])
    if bound == "file":
        cache.write_text("in the way")
    else:
        monkeypatch.setenv("REMODELER_CACHE_MIB", bound)
    for state in (State(), State(input="wave")):
        state.write()
        assert "with TorchScript" in build()[1]
        state.assert_is_built()
    assert not list(cache.glob("*"))


def test_the_cache_drops_what_was_used_longest_ago_and_nothing_else():
    from remodeler.pipeline.build.cache import Cache

    cache, keys = Cache(Path("cache"), 2500), [letter * 64 for letter in "abc"]
    anothers = cache.folder / ("d" * 64)
    for age, key in enumerate(keys):
        Path("new").mkdir()
        Path("new/file").write_bytes(bytes(1000))
        cache.keep(key, Path("new"))
        os.utime(cache.place_of(key), (age, age))
        anothers.write_bytes(bytes(9000))
        assert cache.find(keys[0])
    assert set(cache.folder.iterdir()) == {*map(cache.place_of, keys[::2]), anothers}


@pytest.mark.routes
def test_targets_share_one_load_and_one_trace():
    State().write()
    targets = "{a: {to: onnx}, b: {to: nnef}, c: {to: ir}, d: {to: pt2}}"
    Path("shapes.yaml").write_text(f"$build: {{model: model.py:build, targets: {targets}}}")
    rows, log = build()
    assert {row["verdict"] for row in rows.values()} == {"verified"}
    assert log.count("loading") == log.count("discovering") == 1
    assert (log.count("with torch.export"), log.count("with a kept trace")) == (2, 2)
    for file in Path("build").glob("*/model.*"):
        assert b'{"model":"model.py:build",' in file.read_bytes(), file
