import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import remodeler as rm
from remodeler.contracts.changes import changes_between
from remodeler.schema.signature_file import parse_signatures, signatures_text
from remodeler.schema.source import Source
from tests.support import FIXTURES, registry, signature
from tests.validators.test_properties import models_with_registries

CLEAN = "net:\n  inputs:\n    é:\n      collapse_dims: [B]\n      eval_symbols: {T: 10}\n"


@given(models_with_registries, st.sampled_from(["shapes.yaml", "shapes.json"]))
def test_save_then_load_is_the_identity(tmp_path_factory, pair, name):
    model, saved = pair
    path = tmp_path_factory.getbasetemp() / name
    rm.save_config(path, saved)
    assert rm.load_axis_symbol_registry(path) == saved
    finals = rm.remodel_signatures(model, rm.Stage.FINAL, rm.plan_from_registry(saved))
    for each in (model, finals):
        assert parse_signatures(Source(signatures_text(each))) == each


@given(
    st.text(min_size=1),
    st.floats(allow_nan=False) | st.integers(-(2**63), 2**64),
    st.sampled_from(["yaml", "json"]),
)
def test_any_name_and_constant_survive_saving(tmp_path_factory, name, constant, suffix):
    saved = rm.Registry(
        subnets={"net": {"inputs": {name: {"rename": name, "constant": [constant]}}}}
    )
    path = tmp_path_factory.getbasetemp() / f"any.{suffix}"
    rm.save_config(path, saved)
    assert rm.load_axis_symbol_registry(path) == saved


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        CLEAN.rstrip().encode(),
        f"%YAML 1.2\n---\n# note\n{CLEAN}\t\n\t# note\n...\n".encode(),
        CLEAN.replace("[B]", "[' b ']\t# note").replace("T: 10", '"t": "010"').encode(),
        f"$schema: x.json\n{CLEAN}      rename:\n      dtype: ~\n".encode(),
        CLEAN.replace(
            "collapse_dims: [B]", "<<: [{collapse_dims: [B]}, {collapse_dims: [X]}]"
        ).encode(),
    ],
)
def test_variants_read_as_the_clean_file(tmp_path, content):
    (tmp_path / "shapes.yaml").write_bytes(content)
    assert rm.load_axis_symbol_registry(tmp_path / "shapes.yaml") == registry(CLEAN)


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("a.yaml", CLEAN.replace("    é", "\té").encode(), 3, "indented with a tab"),
        ("a.yaml", f"```yaml\n{CLEAN}```\n".encode(), 1, "Markdown fence"),
        ("a.json", b"```json\n{}\n```\n", 1, "Markdown fence"),
        ("a.yaml", CLEAN.replace("    é", "\xa0 \xa0 é").encode(), 3, "special space U+00A0"),
        ("a.json", b'{"version": 1, "subnets": []}', 1, "a lock or a contract"),
        ("a.yaml", CLEAN.encode("latin-1"), 3, "0xE9 is not UTF-8"),
        ("a.yaml", CLEAN.encode("utf-16-le"), 1, "no byte order mark"),
        ("a.yaml", f"{CLEAN}---\nother: {{}}".encode(), 6, "second YAML document"),
        ("a.yaml", f"{CLEAN}\x1a".encode(), 6, "U+001A"),
        ("a.yaml", f"<<<<<<< HEAD\n{CLEAN}=======\n>>>>>>> b\n".encode(), 1, "merge conflict"),
        ("a.yaml", b"net: &a {inputs: *a}", 1, "contains itself"),
        ("a.yaml", b"net: *a", 1, "no anchor"),
        ("a.yaml", b"? [a]\n: b", 1, "key must be text"),
        ("a.yaml", b"- net", 1, "expected a mapping"),
        ("a.yaml", b"a.b: {inputs: {}}", 1, "holds a dot"),
        ("a.yaml", b"net.x: [1]\nnet:\n  inputs: {x: [1]}", 3, "given twice"),
        ("a.yaml", b"net:\n  inputs: {x: [-1, 3]}", 2, "a dynamic axis has a name"),
        ("a.json", b'{"net": {},\n}', 2, "no comma before"),
        ("a.json", b'{\n// note\n"net": {}}', 2, "no comments"),
        ("a.json", b'{"net": {', 1, "cut short"),
        ("a.json", b'{"net": {},\n"net": {}}', 2, "given twice"),
        ("a.json", b'{"net": {"inputs": {"\\ud800": {}}}}', 1, "surrogate"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, name, content, line, cause):
    (tmp_path / name).write_bytes(content)
    (found,) = rm.check(tmp_path / name)
    assert found.line == line
    assert cause in found.message


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("net:\n  inputs:\n    '😀': {colapse_dims: []}", (3, 11)),
        ("net:\r\n  inputs:\r\n    x:\r\n      dtype: flaot", (4, 14)),
        ('{\n\t"net": {"inputs": {"\\ud83d\\ude00":\n\t\t{"dtype": 3}}}}', (3, 13)),
        ("net:\n  inputs:\n    s:\n      '0': {original_shape: [B], collapse_dims: [C]}", (4, 50)),
    ],
)
def test_positions_count_characters_from_one(text, place):
    (found,) = rm.check(text)
    assert (found.line, found.column) == place


def test_names_are_the_text_as_typed():
    block = registry(
        "010:\n  outputs_keep: [010, on, 1e3, null, 2001-01-01]\n  inputs: {~: [NO, null]}"
    )
    assert block.subnets["010"].outputs_keep == ("010", "on", "1e3", "null", "2001-01-01")
    assert list(map(str, block.subnets["010"].inputs["~"].original_shape)) == ["NO", "NULL"]


def test_values_are_frozen_all_the_way_down():
    frozen = registry(CLEAN)
    assert hash(frozen) == hash(registry(CLEAN))
    with pytest.raises(TypeError, match="frozen"):
        frozen.subnets["net"].inputs["é"].eval_symbols["T"] = 1
    with pytest.raises(ValueError, match="frozen"):
        frozen.subnets = {}


LOCK = signatures_text([signature("x: [B]", "y: [B]")])


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [
        (LOCK[:60], "damaged-lock", "cut short"),
        ("", "damaged-lock", "empty"),
        ("[]", "damaged-lock", "dictionary"),
        (f"<<<<<<< HEAD\n{LOCK}", "damaged-lock", "merge conflict"),
        (LOCK.replace('"version": 1', '"version": 2, "more": 1'), "newer-lock", "version 2"),
        (LOCK.replace('"B"', '"B +"', 1), "damaged-lock", "inputs.0.shape.0"),
        (LOCK.replace('"B"', '"C"', 1), "damaged-lock", "no input of `net` has `B`"),
        (
            LOCK.replace('"inputs"', '"stage": "final", "inputs"'),
            "damaged-lock",
            "as in a contract",
        ),
    ],
)
def test_a_bad_lock_says_which_and_what_to_do(tmp_path, text, code, cause):
    (tmp_path / "shapes.yaml").write_text("net: {}")
    (tmp_path / "shapes.lock.json").write_text(text)
    (found,) = rm.check(tmp_path / "shapes.yaml")
    assert (found.code, found.file) == (code, str(tmp_path / "shapes.lock.json"))
    assert cause in found.message
    assert ("upgrade" if code == "newer-lock" else "remodeler lock") in found.help


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_variants_of_a_lock_read_as_the_clean_one(tmp_path, encoding):
    text = json.dumps(json.loads(LOCK.replace('"B"', '" b"')), indent="\t", sort_keys=True)
    (tmp_path / "a.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert rm.load_signatures(tmp_path / "a.json") == [signature("x: [B]", "y: [B]")]


def test_files_of_format_version_1_open_whole():
    lock, contract = (
        rm.load_signatures(FIXTURES / "v1" / n) for n in ("shapes.lock.json", "contract.json")
    )
    stored = rm.load_axis_symbol_registry(FIXTURES / "v1/shapes.yaml")
    final = rm.remodel_signatures(lock, rm.Stage.FINAL, rm.plan_from_registry(stored))
    assert final == contract
    assert changes_between(contract, final) == changes_between(final, contract) == []
    assert signatures_text(lock) == (FIXTURES / "v1/shapes.lock.json").read_text()
    assert signatures_text(contract) == (FIXTURES / "v1/contract.json").read_text()


@pytest.mark.parametrize("odd", ["\xa0", "\u202f", "\u3000", "\u200b", "\u2060", "\xad"])
@pytest.mark.parametrize(
    "text",
    [
        "net:~\n  # a remark\n  inputs: {}",
        "net:\n  outputs_keep:~[y]",
        "net:\n  outputs_keep:~[y]\n  inputs: {}",
        "net:\n  outputs_keep~: [y]",
        "net:\n  outputs_keep: [y,~z]~",
        "net:\n  outputs_keep:\n  -~y",
        "net:\n  outputs_keep: [y]~# a remark",
        "net:\n  inputs:\n    x:\n      rename: z~",
        "net: {inputs: {x: {rename:~z}}}",
        "net: {}\n~\n",
        '{"net":~{}}',
    ],
)
def test_a_character_that_cannot_be_seen_is_named_in_its_place(text, odd):
    (found,) = rm.check(text.replace("~", odd) + "\n")
    before = text.partition("~")[0].split("\n")
    assert (found.line, found.column) == (len(before), len(before[-1]) + 1)
    assert f"U+{ord(odd):04X}" in found.message


def test_one_may_stand_in_a_comment_in_quotes_or_within_a_text():
    text = "net:  # a:\xa0b\n  metadata:\n    a: 10\xa0ms\n    b: 'x\u200b'\n    c: می\u200cرود"
    found = registry(text).subnets["net"].metadata
    assert found == {"a": "10\xa0ms", "b": "x\u200b", "c": "می\u200cرود"}
