import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import remodeler as rm
from remodeler.schema.signature_file import signatures_text
from tests.support import FIXTURES, ROOT, cli, signature

TYPO = "encoder:\n  inputs:\n    audio_signal:\n      collapse_dims: [AUDIO_SIGNAL__BACTH]\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FIXTURES / "asr.lock.json", "shapes.lock.json")


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def test_an_error_shows_its_line_its_span_and_a_guess():
    write("shapes.yaml", TYPO)
    result = cli("check", "shapes.yaml")
    assert result.exit_code == 1
    assert result.stdout == (
        "error[unknown-symbol]: input `audio_signal` has no dynamic axis `AUDIO_SIGNAL__BACTH`\n"
        " --> shapes.yaml:4:23\n"
        "  |\n"
        "4 |       collapse_dims: [AUDIO_SIGNAL__BACTH]\n"
        "  |                       ^^^^^^^^^^^^^^^^^^^\n"
        "  = help: did you mean `AUDIO_SIGNAL__BATCH`?\n"
        "\n"
        "1 file checked: 1 error; `--fix` may correct 1\n"
    )


def test_strict_fails_on_a_warning():
    write("shapes.yaml", "encoder: {outputs_keep: []}")
    assert (cli("check").exit_code, cli("check", "--strict").exit_code) == (0, 1)


def test_what_cannot_be_checked_exits_2():
    assert cli("check", "missing.yaml").exit_code == 2
    assert "no registry lies below" in cli("check").stderr
    write("shapes.yaml", "encoder: {}")
    write("shapes.lock.json", "{")
    assert cli("check").exit_code == 2


def test_registries_are_found_by_name_or_by_their_lock():
    for name in (
        "a/shapes.yml",
        "a/tts.shapes.json",
        "b/asr.yaml",
        "b/ci.yaml",
        "b/pkg.json",
        ".git/shapes.yaml",
        "env/shapes.yaml",
    ):
        write(name, '{"net": 1}')
    write("env/pyvenv.cfg", "")
    write("b/pkg.lock.json", '{"version": 1, "dependencies": {}}')
    shutil.copy("shapes.lock.json", "b/asr.lock.json")
    found = json.loads(cli("check", "--format", "json").stdout)["diagnostics"]
    assert [each["file"] for each in found] == ["a/shapes.yml", "a/tts.shapes.json", "b/asr.yaml"]
    hook = cli(
        "check",
        "--only-registries",
        "b/ci.yaml",
        "b/pkg.lock.json",
        "b/asr.lock.json",
        "b/asr.yaml",
    )
    assert hook.stdout.count("--> b/asr.yaml") == hook.stdout.count("-->") == 1


def test_names_stay_text_in_every_format():
    name = "[bold]a,b:%0A\n::error::\x1b[31m"
    write("x,y.shapes.json", json.dumps({"net": {"outputs_keep": [name, name]}}))
    text = cli("check").stdout
    assert "`[bold]a,b:%0A\\n::error::\\x1b[31m` is kept twice" in text and "\x1b" not in text
    error, notice = cli("check", "--format", "github").stdout.splitlines()
    assert error == (
        f"::error file={Path.cwd()}/x%2Cy.shapes.json,line=1,col=65,title=duplicate-entry::output "
        "`[bold]a,b:%250A\\n::error::\\x1b[31m` is kept twice%0Ahelp: remove one"
    )
    assert notice.startswith(f"::notice file={Path.cwd()}/x%2Cy.shapes.json,title=no lock::")

    tensor = rm.TensorSignature(name=name, dtype="float32", shape=[1])
    write(
        "a.json",
        signatures_text([signature("", name="[red]").model_copy(update={"inputs": (tensor,)})]),
    )
    table = cli("inspect", "a.json").stdout
    assert "[red] (raw)" in table and "[bold]a,b:%0A\\n::error::\\x1b[31m" in table


def test_explain():
    assert "collapse_dims: [BACTH]" in cli("check", "--explain", "unknown-symbol").stdout
    result = cli("check", "--explain", "unknwon-key")
    assert (result.exit_code, "did you mean `unknown-key`" in result.stderr) == (2, True)


MESSY = """# é: audio_signl stays in a comment
encodr:   # the encoder
  inputs:
    'Audio_Signal': {colapse_dims: [ audio_signal__bacth ]}
    length: {bind_scalar_to_dim_size: "encoder.audio_signl.AUDIO_SIGNAL__TIEM"}
  extensions: [tract_assert AUDIO_SIGNAL_TIME<=99]
"""
MENDED = """# é: audio_signl stays in a comment
encoder:   # the encoder
  inputs:
    'audio_signal': {collapse_dims: [ audio_signal__batch ]}
    length: {bind_scalar_to_dim_size: "encoder.audio_signal.AUDIO_SIGNAL__TIME"}
  extensions: [tract_assert AUDIO_SIGNAL__TIME<=99]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_fix_changes_the_wrong_words_and_no_other_byte(encoding):
    Path("shapes.yaml").write_bytes(MESSY.replace("\n", "\r\n").encode(encoding))
    assert cli("check", "--fix").exit_code == 0
    assert Path("shapes.yaml").read_bytes() == MENDED.replace("\n", "\r\n").encode(encoding)


@pytest.mark.parametrize(
    "text",
    [
        "decoder: {inputs: {states_2: {}}}",
        "decoder: {inputs: {states_: {}}}",
        "decoder: {inputs: {targets: {}, target: {rename: t}}}",
        "decoder: {outputs_keep: [outputs, output]}",
        "decoder: {inputs: {targets: {collapse_dims: [STATES_0__BATCH]}}}",
        "encoder: {inputs: {audio: {}}}",
        "encoder: {inputs: {length: {rename:n}}}",
        "encoder: {symbols: {LENGTH__BATCH: {default=4}}}",
        "encoder: {inputs: {length: {rename: a, renmae: b}}}",
        "encoder: {outputs_keep: &k [encoded_length]}\ndecoder: {outputs_keep: *k}",
    ],
)
def test_fix_leaves_what_is_ambiguous(text):
    write("shapes.yaml", text)
    assert cli("check", "--fix").exit_code == 1
    assert Path("shapes.yaml").read_text() == text


def test_a_teams_schema_sees_the_long_form_and_points_at_the_line():
    write("range.json", '{"required": ["max"], "description": "every range has a max"}')
    write(
        "team.yaml",
        "additionalProperties: {properties: {symbols: {additionalProperties: {$ref: range.json}}}}",
    )
    write(
        "shapes.yaml",
        "encoder:\n  symbols:\n    length__batch: {max: '4'}\n    AUDIO_SIGNAL__TIME: {min: 9}",
    )
    (found,) = json.loads(cli("check", "--schema", "team.yaml", "--format", "json").stdout)[
        "diagnostics"
    ]
    assert (found["code"], found["line"], found["help"]) == (
        "team-schema",
        4,
        "every range has a max",
    )


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ('{"type": 3}', "is no JSON Schema"),
        ("{", "cut short"),
        ('{"$ref": "urn:other"}', "cannot be followed"),
    ],
)
def test_a_bad_team_schema_is_named(schema, cause):
    write("team.json", schema)
    write("shapes.yaml", "encoder: {}")
    result = cli("check", "--schema", "team.json")
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_programs_check_a_path_text_or_a_mapping():
    write("shapes.yaml", TYPO)
    mapping = {"encoder": {"inputs": {"audio_signal": {"collapse_dims": ["AUDIO_SIGNAL__BACTH"]}}}}
    lock = rm.load_signatures("shapes.lock.json")
    results = (
        rm.check("shapes.yaml"),
        rm.check(Path("shapes.yaml")),
        rm.check(TYPO, "shapes.lock.json"),
        rm.check(mapping, lock),
    )
    assert [(found.code, found.line) for (found,) in results] == [
        ("unknown-symbol", n) for n in (4, 4, 4, None)
    ]
    assert [[d.code for d in rm.check(bad)] for bad in ("no.yaml", [1], "\ud800")] == [
        ["unreadable-file"],
        ["invalid-value"],
        ["encoding"],
    ]


def test_check_imports_only_what_it_uses():
    write("shapes.yaml", TYPO)
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "remodeler", "check"],
        capture_output=True,
        text=True,
    )
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in ran.stderr.splitlines()
    }
    assert ran.returncode == 1 and "pydantic" in imported
    assert imported.isdisjoint({"torch", "numpy", "onnx", "rich", "jsonschema", "sympy"})


_CENSUS = """
import json, sys
from pydantic import TypeAdapter
from remodeler.__main__ import run

adapters, make = [], TypeAdapter.__init__
TypeAdapter.__init__ = lambda self, *args: adapters.append(self) or make(self, *args)
try:
    run()
except SystemExit as end:
    assert not end.code

def below(kind):
    return [each for sub in kind.__subclasses__() for each in (sub, *below(sub))]

def models_in(schema):
    if isinstance(schema, dict):
        own = [schema["cls"].__name__] if schema.get("type") == "model" else []
        return own + models_in(list(schema.values()))
    return [name for each in schema for name in models_in(each)] if type(schema) is list else []

models = below(sys.modules["pydantic"].BaseModel)
print(json.dumps({
    "modules": list(sys.modules),
    "fields": sum(len(each.model_fields) for each in models),
    "whole": [each.__name__ for each in models if each.__pydantic_complete__],
    "built": models_in([each.core_schema for each in adapters]),
}))
"""


def test_the_cost_of_check_follows_the_keys_in_use():
    demo = ROOT / "examples/speech"
    write("demo.yaml", (demo / "shapes.yaml").read_text().partition("$build")[0])
    write("demo.lock.json", (demo / "shapes.lock.json").read_text())
    command = [sys.executable, "-c", _CENSUS, "check", "demo.yaml"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    found = json.loads(ran.stdout.splitlines()[-1])
    assert found["whole"] == []
    assert set(found["built"]) == {
        *("SignatureFile", "SubnetSignature", "TensorSignature"),
        *("SubnetRules", "InputRules", "OutputRules", "SymbolRange"),
    }
    ours = [name.split(".") for name in found["modules"] if name.startswith("remodeler.")]
    assert {name[1] for name in ours} == {
        *("__main__", "cli", "checking", "providers", "validators", "resolve"),
        *("schema", "contracts", "model", "dims"),
    }
    assert "importlib.metadata" not in found["modules"]
    # A module or a field that is only defined costs under a thousandth of the time each. These
    # limits keep `check` within 0.7x of check-jsonschema; past them, import where a key is used.
    assert len(ours) <= 95 and found["fields"] <= 180


def test_a_name_is_no_command_to_github_and_no_placeholder_in_sarif():
    write("shapes.yaml", 'encoder: {outputs_keep: ["##[error]{0}"]}')
    annotation = cli("check", "--format", "github").stdout
    assert "[error]{0}" in annotation and "##[" not in annotation
    (result,) = json.loads(cli("check", "--format", "sarif").stdout)["runs"][0]["results"]
    assert "`##[error]{0}`" in result["message"]["text"].format()
