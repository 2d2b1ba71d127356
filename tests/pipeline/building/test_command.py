"""`remodeler build` on ONNX files, which need no torch."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import remodeler as rm
from remodeler.pipeline.build.run import building
from tests.pipeline.building.repository import build, files_in, statuses
from tests.providers.onnx.graphs import run, saved
from tests.support import cli

GRAPH = "(float[N, 2] x) => (float[N, 2] y) {y = Mul(x, w)}"


def write(targets="{a: {to: onnx}}", rest="", folder=".", weight=2, name="shapes.yaml"):
    Path(folder).mkdir(exist_ok=True)
    saved(Path(folder), GRAPH, w=np.float32([weight, weight]))
    Path(folder, name).write_text(f"$build: {{model: source.onnx, targets: {targets}}}\n{rest}")


def reasons():
    before = files_in("..")
    rows, _ = build("--check", status=1)
    assert files_in("..") == before
    return rows["a"]["reasons"]


def test_check_says_why_and_writes_nothing():
    write()
    assert reasons() == ["it has not been built"] and not Path("build").exists()
    build()
    write(rest="# a comment\nmodel:\n")
    assert statuses("--check") == statuses() == {"a": "unchanged"}
    assert "inferring" not in build()[1]
    assert statuses("--force") == {"a": "built"}
    write(weight=3)
    assert reasons() == ["the model's weights have changed"]
    write(rest="model: {collapse_dims: [N]}")
    assert reasons() == ["the registry has changed"]
    write(rest="# remodeler: ignore[noise]")
    assert reasons() == ["the registry has changed"]
    write("{a: {to: onnx, fold: false}}")
    assert reasons() == ["the target's options have changed"]
    write()
    Path("build/a/contract.json").write_text("{}")
    assert reasons() == ["contract.json or verification.json has changed since it was built"]
    assert statuses() == {"a": "built"}
    assert cli("verify", "build/a").exit_code == 0


def test_external_weights_and_real_inputs_count():
    write("{a: {to: onnx, inputs: {x: x.npy}}}")
    np.save("x.npy", np.ones((3, 2), "float32"))
    onnx.save(
        onnx.load("source.onnx"),
        "source.onnx",
        save_as_external_data=True,
        location="w.bin",
        size_threshold=0,
    )
    build()
    np.save("x.npy", np.ones((4, 2), "float32"))
    Path("w.bin").write_bytes(np.float32([5, 5]).tobytes())
    assert reasons() == ["the model's weights have changed", "its data or labels have changed"]
    build()
    assert run("build/a/model.onnx", np.ones((1, 2), "float32"))[0].tolist() == [[5, 5]]


@pytest.mark.parametrize("in_target", [False, True])
def test_the_files_of_data_count_and_lie_beside_the_registry(in_target):
    data = "data: calls/*.npz"
    given = (
        (f"{{a: {{to: onnx, {data}}}}}", "")
        if in_target
        else ("{a: {to: onnx}}", f"model: {{{data}}}")
    )
    write(*given, folder="m[1]")
    Path("m[1]/calls").mkdir()
    np.savez("m[1]/calls/1.npz", x=np.ones((3, 2), "float32"))
    assert rm.build()[0].records[0].data_samples == 1
    np.savez("m[1]/calls/1.npz", x=np.zeros((3, 2), "float32"))
    assert reasons() == ["its data or labels have changed"]


def test_one_failure_stops_no_other_target_or_registry():
    write("{a: {to: pt2}, b: {to: onxx}, c: {to: onnx, output: ../dist}}", folder="one")
    write("{d: {to: ir, verify: false}}", folder="two")
    Path("shapes.yaml").write_text("model: {}")
    rows, log = build(status=2)
    assert [row["status"] for row in rows.values()] == ["failed", "failed", "built", "built"]
    assert "needs a torch model" in rows["a"]["error"] and "did you mean `onnx`" in log
    assert rows["c"]["size"] == Path("dist/model.onnx").stat().st_size
    assert statuses("--target", "b", "--target", "c", status=1) == {"b": "failed", "c": "unchanged"}
    header, row = cli("build", "two").stdout.splitlines()
    assert header.split() == ["registry", "target", "status", "verdict", "size", "time", "why"]
    assert "d       unchanged  not verified" in row
    assert "did you mean `d`" in cli("build", "two", "--target", "D").stderr
    assert "names no model" in build("shapes.yaml", status=2)[1]
    (result,) = rm.build("one", targets=["a"])
    assert isinstance(result.error, rm.RemodelerError)


def test_what_a_target_no_longer_makes_is_removed_and_no_other_file():
    write(rest="model: {variants: {one: {eval_symbols: {N: 1}}, two: {eval_symbols: {N: 2}}}}")
    build()
    Path("build/a/notes.txt").write_text("mine")
    Path("build/a/model.two.onnx").write_text("mine, by now")
    write("{a: {to: ir}}")
    build()
    assert [*files_in("build/a")] == [
        "contract.json",
        "model.rir",
        "model.two.onnx",
        "notes.txt",
        "verification.json",
    ]


@pytest.mark.parametrize("other", ["file", "export", "registry", "source"])
def test_no_folder_is_taken_from_another(other):
    write()
    if other == "file":
        Path("build/a").mkdir(parents=True)
        Path("build/a/model.onnx").write_text("mine")
    elif other == "export":
        rm.export("source.onnx", to="ir", output="build/a")
    elif other == "registry":
        write(name="other.yaml")
        build("other.yaml")
    else:
        Path("source.onnx").rename("model.onnx")
        Path("shapes.yaml").write_text(
            "$build: {model: model.onnx, targets: {a: {to: onnx, output: .}}}"
        )
    before = files_in(".")
    assert statuses(status=2) == {"a": "failed"}
    assert files_in(".") == before
    assert cli("build", "--force").exit_code == (2 if other == "source" else 0)


def test_a_registry_that_is_edited_during_its_build_stamps_nothing():
    write()
    Path("edit.py").write_text(
        "def build():\n    open('shapes.yaml', 'a').write('model: {collapse_dims: [N]}')\n"
        "    return 'source.onnx'"
    )
    Path("shapes.yaml").write_text("$build: {model: edit.py:build, targets: {a: {to: onnx}}}\n")
    assert "changed during the build" in build(status=2)[1]


def test_a_later_target_is_not_stamped_with_a_registry_that_its_model_never_saw():
    targets = "{a: {to: onnx}, b: {to: onnx}}"
    write(targets, rest="model: {source: {add_outputs: [h]}}")
    saved(Path(), "(float[N] x) => (float[N] y) {h = Neg(x) y = Exp(h)}")
    results = building([], (), force=False, check=False)
    assert next(results).status == "built"
    Path("shapes.yaml").write_text(f"$build: {{model: source.onnx, targets: {targets}}}")
    assert "changed during the build" in str(next(results).error)


def test_no_secret_argument_enters_an_artifact():
    write()
    Path("make.py").write_text("def build(url, auth, size):\n    return 'source.onnx'")
    args = {"url": "https://me:pw@example.com/w.pt?sig=pw", "auth": "pw", "size": "small"}
    rm.export("make.py:build", to="onnx", output="out", args=args)
    (record,) = json.loads(Path("out/verification.json").read_text())["artifacts"]
    assert record["origin"]["args"] == args | {"url": "https://example.com/w.pt", "auth": "…"}


def test_two_models_may_have_modules_of_one_name():
    for folder, weight in (("a", 2), ("b", 3)):
        write(f"{{{folder}: {{to: onnx}}}}", folder=folder, weight=weight)
        Path(folder, "source.onnx").rename(f"{folder}/{weight}.onnx")
        Path(folder, "settings.py").write_text(f"STEM = {weight}")
        Path(folder, "make.py").write_text(
            "import settings\ndef build(end: str, n: list[int]):\n    assert n == [1, 2]\n"
            "    return f'{settings.STEM}.{end}'"
        )
        registry = Path(folder, "shapes.yaml")
        named = "make.py:build, args: {end: onnx, n: [1, 2]}"
        registry.write_text(registry.read_text().replace("source.onnx", named))
    build()
    ones = np.ones((1, 2), "float32")
    assert [run(f"{n}/build/{n}/model.onnx", ones)[0][0, 0] for n in "ab"] == [2, 3]
    assert cli("check", "--model").exit_code == 0


def test_an_artifact_says_where_it_came_from():
    write()
    rm.export(Path("source.onnx").absolute(), to="onnx", output="out")
    (record,) = json.loads(Path("out/verification.json").read_text())["artifacts"]
    origin = record["origin"]
    own = {entry.key: entry.value for entry in onnx.load("out/model.onnx").metadata_props}
    assert json.loads(own["remodeler.origin"]) == origin
    assert (origin["model"], origin["tools"]["onnx"]) == ("source.onnx", onnx.__version__)
    assert origin["weights_sha256"] == hashlib.sha256(Path("source.onnx").read_bytes()).hexdigest()
    assert "origin" not in Path("out/contract.json").read_text()
    assert not any(os.fsencode(Path.cwd()) in content for content in files_in("out").values())


def test_init_names_the_model_for_the_other_commands():
    write()
    init = "init", "source.onnx", "-o", "sub/shapes.yaml", "--to", "ir", "--to", "onnx"
    assert cli(*init).exit_code == cli(*init[:4]).exit_code == cli(*init).exit_code == 0
    assert statuses("sub") == {"ir": "built", "onnx": "built"}
    registry = "-c", "sub/shapes.yaml"
    assert "is current" in cli("lock", "--check", *registry).stdout
    assert "verified at N" in cli("export", *registry, "--to", "onnx", "-o", "out").stdout
    assert "Found in" in cli("probe", *registry).stdout
    saved(Path(), GRAPH.replace("N,", "M,"), w=np.float32([1, 1]))
    assert "stale-lock" in cli("check", "--model", "sub/shapes.yaml").stdout
    with Path("sub/shapes.yaml").open("a") as stream:
        stream.write("# mine")
    assert "was edited" in cli(*init).stderr


def test_a_file_is_built_and_skipped_with_no_torch():
    write()
    code = (
        "import sys, remodeler as rm\n"
        "print(*(rm.build()[0].status for _ in 'ab'), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"built unchanged False\n"
