import sys

import pytest

from tests.support import FIXTURES, ROOT
from tests.tools.conftest import run

pytestmark = pytest.mark.tools
EXAMPLES = sorted(ROOT.glob("examples/*/shapes.yaml"))
GENERAL = ROOT / "schemas/registry.schema.json"


def status(*arguments):
    return run(sys.executable, "-m", "check_jsonschema", *arguments, check=False).returncode


def test_it_accepts_the_schemas():
    schemas = [*ROOT.glob("schemas/*.json"), *ROOT.glob("examples/*/shapes.schema.json")]
    assert status("--check-metaschema", *schemas) == 0


def test_it_accepts_the_examples_and_refuses_a_misspelt_key(tmp_path):
    assert status("--schemafile", GENERAL, *EXAMPLES, FIXTURES / "v1/shapes.yaml") == 0
    for example in EXAMPLES:
        assert status("--schemafile", example.with_name("shapes.schema.json"), example) == 0
    (tmp_path / "bad.yaml").write_text("net: {imputs: {}}")
    assert status("--schemafile", GENERAL, tmp_path / "bad.yaml") == 1
