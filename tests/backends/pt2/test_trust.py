"""A `.pt2` file runs no code of its own. Each one here would make the folder `marker`."""

import io
import json
import os
import pickle
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from torch import nn

import remodeler as rm
from tests.modules import Lambda, randn
from tests.support import cli

MODEL, INPUTS = "models/model.json", "data/sample_inputs/model.pt"
WEIGHTS = "data/weights/model_weights_config.json"
CONSTANTS = "data/constants/model_constants_config.json"
CODE = "__import__('os').mkdir('marker')"
UNQUOTED = f"eval(bytes({list(CODE.encode())}))"


class Marker:
    def __reduce__(self):
        return os.mkdir, ("marker",)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.offset = nn.Parameter(torch.ones(3)), torch.ones(3)

    def forward(self, x, *, mode):
        return x * self.weight + self.offset


def saved(value):
    torch.save(value, stream := io.BytesIO())
    return stream.getvalue()


def members_of(file):
    with zipfile.ZipFile(file) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def write(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name if "version" in members else f"net/{name}", data)


@pytest.fixture(scope="module")
def sound():
    shapes = {"x": {0: torch.export.Dim("n")}, "mode": None}
    program = torch.export.export(Net(), (randn(2, 3),), {"mode": "fast"}, dynamic_shapes=shapes)
    torch.export.save(program, stream := io.BytesIO())
    return members_of(stream)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("marking.py").write_text(CODE)
    yield
    sys.modules.pop("marking", None)


def replaced(members, name, old, new):
    old, new = (json.dumps(text)[1:-1].encode() for text in (old, new))
    assert old in members[name]
    return members | {name: members[name].replace(old, new)}


def program_with(members, change):
    change(program := json.loads(members[MODEL]))
    return members | {MODEL: json.dumps(program)}


def call_with(members, **fields):
    return program_with(
        members, lambda p: p["graph_module"]["module_call_graph"][0]["signature"].update(fields)
    )


def payload(members, table, name, data):
    entry = {"path_name": name, "is_param": False, "use_pickle": True, "tensor_meta": None}
    config = json.loads(members[table])["config"] | {"more": entry}
    return members | {table: json.dumps({"config": config}), f"{Path(table).parent}/{name}": data}


def structure(kind, context):
    return json.dumps([1, {"type": kind, "context": context, "children_spec": []}])


def old_layout(members, **more):
    return {
        "version": "8.2",
        "serialized_exported_program.json": members[MODEL],
        "serialized_state_dict.pt": saved({"weight": nn.Parameter(torch.ones(3))}),
        "serialized_constants.pt": saved({"offset": torch.ones(3)}),
        "serialized_example_inputs.pt": members[INPUTS],
    } | {f"serialized_{name}.pt": data for name, data in more.items()}


FACTORY = {"default_factory_module": "marking", "default_factory_name": "x", "dict_context": []}
ENUM = json.dumps([{"__enum__": True, "fqn": "marking:E", "name": "A"}])
RUNS = {
    "inputs": lambda m: m | {INPUTS: saved(Marker())},
    "weight": lambda m: payload(m, WEIGHTS, "weight_9", saved(Marker())),
    "constant": lambda m: payload(m, CONSTANTS, "tensor_9", saved(Marker())),
    "object": lambda m: payload(m, CONSTANTS, "opaque_obj_0", pickle.dumps(Marker())),
    "old weights": lambda m: m | {"data/weights/model.pt": saved(Marker())},
    "old constants": lambda m: m | {"data/constants/model.pt": saved(Marker())},
    "old layout": lambda m: old_layout(m, state_dict=saved(Marker())),
    "second model": lambda m: (
        m
        | {name.replace("model", "other").replace("others/", "models/"): m[name] for name in m}
        | {"data/sample_inputs/other.pt": saved(Marker())}
    ),
    "size": lambda m: replaced(m, MODEL, "Symbol(", f"{CODE} or Symbol("),
    "text in a size": lambda m: replaced(m, MODEL, "Symbol(", f'Max("{CODE}", 1) * Symbol('),
    "guard": lambda m: program_with(m, lambda p: p.update(guards_code=[UNQUOTED])),
    "text input": lambda m: replaced(m, MODEL, "fast", f"' + {UNQUOTED} + '"),
    "factory": lambda m: call_with(m, out_spec=structure("collections.defaultdict", FACTORY)),
    "enum": lambda m: call_with(m, out_spec=structure("builtins.dict", ENUM)),
}
# These stop short of running: they lack a compiler, a registered class, or valid Python.
COULD_RUN = {
    "parameter": lambda m: call_with(m, forward_arg_names=["x", "mode=x"]),
    "weight's name": lambda m: m | {MODEL: m[MODEL].replace(b'"weight"', rb'"w\")"')},
    "library": lambda m: m | {"data/aotinductor/model/model.so": b""},
    "script object": lambda m: payload(m, CONSTANTS, "custom_obj_0", b""),
    "function": lambda m: replaced(m, MODEL, "torch.ops.aten.mul.Tensor", "torch.os.mkdir"),
    "file op": lambda m: replaced(m, MODEL, "aten.mul.Tensor", "aten.from_file.default"),
    "key": lambda m: m | {INPUTS: saved((({'"+x+"': randn(2, 3)},), {}))},
    "keyword": lambda m: replaced(m, MODEL, '[\\"mode\\"]', '[\\"mode=x\\"]'),
    "text for a number": lambda m: program_with(
        m, lambda p: p.update(range_constraints={"metadata": {"min_val": "x", "max_val": None}})
    ),
}


@pytest.mark.parametrize("way", [*RUNS, *COULD_RUN])
def test_a_file_with_code_is_refused_before_that_runs(sound, way):
    write("net.pt2", (RUNS | COULD_RUN)[way](sound))
    result = cli("inspect", "net.pt2")
    assert (result.exit_code, "--trust" in result.stderr) == (2, True), result.output
    assert not Path("marker").exists()
    if way in RUNS:  # torch itself shows that there was something to refuse
        with suppress(Exception):
            torch.export.load("net.pt2").module()(randn(2, 3), mode="fast")
        assert Path("marker").exists()


@pytest.mark.parametrize("layout", [dict, old_layout])
def test_a_sound_file_needs_no_trust(sound, layout):
    write("net.pt2", layout(sound))
    (found,) = rm.TorchProvider().discover_signatures("net.pt2")
    assert [tensor.name for tensor in found.inputs] == ["x"]


def test_every_way_in_asks_for_trust():
    subnet = rm.Subnet(Lambda(lambda x: x + 1), (randn(2, 3),), {})
    (result,) = rm.export(subnet, to="pt2", output="out")
    assert not result.notes and cli("verify", "out", "--strict").exit_code == 0
    Path("out/verification.json").unlink()
    write(result.path, payload(members_of(result.path), CONSTANTS, "tensor_9", saved(Marker())))
    Path("net.py").write_text(
        "import torch\nclass Net(torch.nn.Module):\n  def forward(self, x): return x + 1\n"
        "def build(): return Net(), (torch.randn(2, 3),)"
    )
    Path("net.yaml").write_text("model: {}")
    for command in (
        ("inspect", result.path, "--stage", "raw"),
        ("verify", "out"),
        ("verify", result.path, "--against", "net.py:build"),
        ("profile", result.path, "--for", "openvino", "-c", "net.yaml"),
        ("export", result.path, "--to", "pt2", "-o", "again"),
        ("init", result.path),
    ):
        refused = cli(*command)
        assert refused.exit_code and "--trust" in refused.output, refused.output
        assert not Path("marker").exists()
        cli(*command, "--trust")
        Path("marker").rmdir()
    with pytest.raises(rm.RemodelerError, match="trust=True"):
        rm.export(result.path, to="pt2", output="again")
    assert cli("diff", result.path, "out").exit_code == 0
    assert not Path("marker").exists()
    with suppress(AssertionError):  # what it unpickles is no tensor
        rm.export(result.path, to="pt2", output="again", trust=True)
    assert Path("marker").exists()
