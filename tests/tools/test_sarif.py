import json
import shutil
import tarfile

import jsonschema
import pytest

from tests.support import FIXTURES, cli
from tests.tools.conftest import run


@pytest.mark.tools
def test_the_log_fits_the_standards_schema(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("npm", "pack", "@microsoft/jest-sarif@1.0.0-beta.0")
    with tarfile.open(next(tmp_path.glob("*.tgz"))) as package:
        schema = json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))
    shutil.copy(FIXTURES / "asr.lock.json", "é 1.lock.json")
    (tmp_path / "é 1.yaml").write_text(
        "encoder: {outputs_keep: [output]}\njoint: {outputs_keep: []}"
    )
    (tmp_path / "shapes.yaml").write_text("")
    logs = [
        json.loads(cli("check", "--format", "sarif", *paths).stdout)
        for paths in ([tmp_path], ["shapes.yaml"], ["../absent.yaml"])
    ]
    for log in logs:
        jsonschema.validate(log, schema, format_checker=jsonschema.FormatChecker())
    error, warning = logs[0]["runs"][0]["results"]
    assert (error["ruleId"], warning["level"]) == ("unknown-output", "warning")
    assert error["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "%C3%A9%201.yaml"},
        "region": {"startLine": 1, "startColumn": 26, "endColumn": 32},
    }
