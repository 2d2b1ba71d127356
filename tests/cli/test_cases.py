import json
import shutil

import pytest
import yaml

from remodeler.dims import parse_dim
from tests.support import FIXTURES, cli, marked

CASES = yaml.safe_load((FIXTURES / "cases.yaml").read_bytes())
SAVED_AS = {
    "utf-8": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-8-bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def dims(shape):
    return [parse_dim(str(dim)) for dim in shape]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, tmp_path):
    registry, lock = tmp_path / case.get("file", "shapes.yaml"), tmp_path / "shapes.lock.json"
    registry.write_bytes(SAVED_AS[case.get("saved", "utf-8")](case["registry"]))
    if case["model"]:
        shutil.copy(FIXTURES / f"{case['model']}.lock.json", lock)

    result = cli("check", registry, "--format", "json")
    found = json.loads(result.stdout)["diagnostics"]
    assert result.exit_code == int(case.get("anywhere") or "#~ error" in case["registry"])
    if not case.get("anywhere"):
        due = marked(case["registry"])
        reported = [(d["line"], d["severity"]) for d in found]
        assert [each for each in reported if each in due or each[1] == "error"] == due
    said = " ".join(f"{d['message']} {d['help']}" for d in found)
    assert [word for word in case.get("mentions", []) if str(word) not in said] == []

    for name, due in case.get("final", {}).items():
        stage = case.get("stage", "final")
        shown = cli(
            "inspect", lock, "-c", registry, "--stage", stage, "--subnet", name, "--format", "json"
        )
        (subnet,) = json.loads(shown.stdout)["subnets"]
        for side in due.keys() & {"inputs", "outputs"}:
            for tensor, (key, shape) in zip(subnet[side], due[side].items(), strict=True):
                assert key in (tensor["name"], f"{tensor['name']}:{tensor['dtype']}")
                assert dims(tensor["shape"]) == dims(shape)
        if "extensions" in due:
            assert subnet.get("extensions", []) == due["extensions"]
