"""Each feature on a text in which `|` marks the cursor."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lsprotocol import types as lsp

import remodeler as rm
from remodeler.lsp.analysis import Analysis
from remodeler.lsp.completion import completions
from remodeler.lsp.fixes import code_actions, diagnostic
from remodeler.lsp.hover import hover, inlay_hints
from remodeler.lsp.positions import Positions
from remodeler.model.registry import InputRules, SubnetRules, VariantRules
from remodeler.schema.signature_file import signatures_text
from tests.cli.test_cases import CASES
from tests.support import FIXTURES, signature

MODEL = signature(
    "ids:int64: [B, T], n:int64: [B], past_0: [B, P], past_1: [B, P], 'a b#': [2]",
    "logits: [B, T, 9], next_0: [B, P + T], next_1: [B, P + T]",
)
INPUTS = [tensor.name for tensor in MODEL.inputs]
OUTPUTS = [tensor.name for tensor in MODEL.outputs]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("lsp")
    (made / "r.lock.json").write_text(signatures_text([MODEL]))
    return made


@pytest.fixture(scope="module")
def opened(folder):
    def open_text(text, name="r.yaml"):
        clean = text.replace("|", "", 1)
        return Analysis(clean, folder / name), Positions(clean, "utf-16"), text.find("|")

    return open_text


def applied(at, edit):
    start, end = at.offset(edit.range.start), at.offset(edit.range.end)
    return at.text[:start] + edit.new_text + at.text[end:]


@pytest.mark.parametrize("case", CASES[::4], ids=lambda case: case["name"])
def test_the_diagnostics_are_those_of_check(case):
    path, text = FIXTURES / f"{case['model']}.yaml", case["registry"]
    at = Positions(text, "utf-32")
    shown = [diagnostic(fault, at) for fault in Analysis(text, path).faults]
    due = rm.check(text + "\n" * (not text.endswith("\n")), path.with_suffix(".lock.json"))
    assert [(d.code, d.range.start.line + 1, d.range.start.character + 1) for d in shown] == [
        (found.code, found.line, found.column) for found in due
    ]


@pytest.mark.parametrize(("encoding", "column"), [("utf-8", 9), ("utf-16", 4), ("utf-32", 3)])
def test_columns_count_the_clients_units(encoding, column):
    at = Positions("a\r\né😀\u2028x\n", encoding)
    assert at.position(6) == lsp.Position(1, column)
    assert at.offset(lsp.Position(1, column)) == 6
    assert at.offset(lsp.Position(1, 99)) == 7


def test_a_damaged_lock_is_shown_on_its_registry(tmp_path):
    (tmp_path / "r.lock.json").write_text("{")
    (fault,) = Analysis("", tmp_path / "r.yaml").faults
    assert fault.diagnostic.message.startswith("r.lock.json: the signature file is damaged")


@pytest.mark.parametrize(
    ("text", "due"),
    [
        ("|", ["$build", "net"]),
        ("net:\n  |", list(SubnetRules.model_fields)),
        ("net:\n  inputs:\n    ids:\n      col|", list(InputRules.model_fields)),
        ("net:\n  inputs:\n    past_*:\n      |", list(InputRules.model_fields)),
        ("net:\n  inputs:\n    ids: {}\n    pa|\n    n: {}", INPUTS[2:]),
        ("other: ]\nnet:\n  symbols: {T: {\n  inputs:\r\n    |", INPUTS),
        ("net:\n  outputs_keep: [logits, |", OUTPUTS),
        ("net:\n  outputs_keep:\n  - logits\n  - n|", OUTPUTS),
        ("net: {inputs: {n: {}, ids: {collapse_dims: [|", ["B", "T"]),
        ("net:\n  inputs:\n    past_0:\n      eval_symbols: {B: 1, |", ["B", "P"]),
        ("net:\n  enumerated_sizes:\n    - B: 1\n      |", ["T", "P"]),
        ("net:\n  renamed_symbols: {SEQ: [T]}\n  symbols:\n    |", ["B", "T", "P", "SEQ"]),
        ("net:\n  variants:\n    one:\n      |", list(VariantRules.model_fields)),
        ("net:\n  variants:\n    one: {eval_symbols: {|", ["B", "T", "P"]),
        ("net:\n  states:\n    |", INPUTS),
        ("net:\n  states:\n    past_0: |", OUTPUTS),
        ("net:\n  inputs:\n    ids:\n      rename: |", []),
        ("net:\n  outputs_keep: [] # |", []),
        ("net:|", []),
    ],
)
def test_what_is_offered(opened, text, due):
    assert sorted(item.label for item in completions(*opened(text))) == sorted(due)


@pytest.mark.parametrize(
    ("text", "label", "due"),
    [
        ("net:\n  inp|", "inputs", "net:\n  inputs: "),
        ("net:\n  in|pt: {}", "inputs", "net:\n  inputs: {}"),
        ("net:\n  inputs:\n    |", "a b#", 'net:\n  inputs:\n    "a b#": '),
        ("net:\n  collapse_dims: |", "B", "net:\n  collapse_dims: [B]"),
        ("net: {inputs: {n: {dtype: |}}}", "int32", "net: {inputs: {n: {dtype: int32}}}"),
        (
            "net: {inputs: {n: {bind_scalar_to_dim_size: ids.|",
            "ids.T",
            "net: {inputs: {n: {bind_scalar_to_dim_size: ids.T",
        ),
        (
            '{\n "net": {\n  "outputs_keep": [\n   "lo|"',
            "logits",
            '{\n "net": {\n  "outputs_keep": [\n   "logits"',
        ),
    ],
)
def test_what_is_inserted(opened, text, label, due):
    analysis, at, offset = opened(text)
    (item,) = (item for item in completions(analysis, at, offset) if item.label == label)
    assert applied(at, item.text_edit) == due


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "net: {collapse_dims: [B], inputs: {i|ds: {dtype: int32, rename: x}}}",
            "| `ids` | `int64 [B, T]` | `x: int32 [T]` |",
        ),
        ("net: {inputs: {|n: {bind_scalar_to_dim_size: ids.T}}}", "`removed, filled with T`"),
        ("net: {outputs_keep: [ne|xt_*]}", "`next_*` matches 2 outputs."),
        ("net: {outputs: {ne|xt_*: {rename: p*}}}", "| `p1: float32 [B, P + T]` |"),
        ("net: {inputs_order: [|n]}", "| `n` | `int64 [B]` | `int64 [B]` |"),
        ("net: {states: {pa|st_*: next_*}}", "matches 2 inputs"),
        ("net: {states: {past_*: ne|xt_*}}", "matches 2 outputs"),
        ("net.i|ds: [B, T]", "| `ids` |"),
        ("net: {inputs: {i|ds: {collapse_dims: [X]}}}", "not known while"),
        ("net: {symbols: {|T: {max: 9}}}", "`T` is 1 to 9."),
        ("net: {collapse_dims: [|b]}", "`B` is `1`."),
        ("net: {inputs: {ids: {ren|ame: x}}}", "name at the boundary"),
        ("n|et: {outputs_keep: [logits]}", "| output | `logits` | `float32 [B, T, 9]` |"),
    ],
)
def test_hover(opened, text, shown):
    assert shown in hover(*opened(text)).contents.value


def test_each_variant_is_shown(opened):
    text = """net:
  inputs: {i|ds: }
  variants: {long: {eval_symbols: {T: 8}}, short: {eval_symbols: {T: 1}, inputs: {ids: }}}"""
    analysis, at, offset = opened(text)
    shared = hover(analysis, at, offset).contents.value
    assert "| `long` | `short` |" in shared
    assert "| `int64 [B, 8]` | `int64 [B, 1]` |" in shared
    assert "`long`" not in hover(analysis, at, at.text.rindex("ids")).contents.value
    assert [hint.label for hint in inlay_hints(analysis, at, at.range(0, len(at.text)))] == [
        "→ long: int64 [B, 8]; short: int64 [B, 1]",
        "→ int64 [B, 1]",
    ]


def test_inlay_hints_show_the_final_shapes(opened):
    text = "net:\n  eval_symbols: {B: 1}\n  inputs:\n    past_*:\n    n: {constant: 2}\n"
    analysis, at, _ = opened(text)
    hints = inlay_hints(analysis, at, at.range(0, len(text)))
    assert [(str(hint.position), hint.label) for hint in hints] == [
        ("3:11", "→ float32 [1, P] (2 inputs)"),
        ("4:6", "→ removed, filled with 2"),
    ]


def actions(analysis, at, only=None):
    everything, context = at.range(0, len(at.text)), lsp.CodeActionContext([], only)
    params = lsp.CodeActionParams(lsp.TextDocumentIdentifier("u"), everything, context)
    return [applied(at, *each.edit.changes["u"]) for each in code_actions(analysis, at, params)]


@pytest.mark.parametrize(
    ("text", "due"),
    [
        ("net: {outputs_keep: [logitz]}", "net: {outputs_keep: [logits]}"),
        ("net: {outputs_keep: [git]}", "net: {outputs_keep: [logits]}"),  # too unsure for --fix
        ("net: {inputs: {a_b#: }}", 'net: {inputs: {"a b#": }}'),
        ("net: {outputs: {nxt_*: }}", 'net: {outputs: {"next_*": }}'),
        ("net: # remodeler: ignore[no-efect]", "net: # remodeler: ignore[no-effect]"),
    ],
)
def test_each_did_you_mean_is_a_quick_fix(opened, text, due):
    assert actions(*opened(text)[:2], ["quickfix"]) == [due]


def test_fix_all_goes_as_deep_as_check_does(opened):
    found = actions(*opened("NET: {outputs_kep: [logitz]}")[:2], ["source"])
    assert found == ["net: {outputs_keep: [logits]}"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_an_edit_on_the_first_line_counts_a_byte_order_mark(folder, encoding):
    text = "\ufeffnet: {outputs_keep: [logitz]}"
    at = Positions(text, encoding)
    codec, unit = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2)}.get(
        encoding, ("utf-32-le", 4)
    )
    asked = lsp.CodeActionParams(
        lsp.TextDocumentIdentifier("r"), at.range(0, 1), lsp.CodeActionContext([])
    )
    quick, whole = code_actions(Analysis(at.text, folder / "r.yaml"), at, asked)
    for (edit,) in (quick.edit.changes["r"], whole.edit.changes["r"]):
        start, end, data = edit.range.start, edit.range.end, text.encode(codec)
        before, after = data[: start.character * unit], data[end.character * unit :]
        edited = before.decode(codec) + edit.new_text + after.decode(codec)
        assert edited == text.replace("logitz", "logits")
        assert at.offset(end) == len(at.text) - len(after) // unit


PIECES = ["net", "inputs", "ids", "past_*", "symbols", "B", "variants", "😀", "&a ", "*a", "? "]
PIECES += [": ", ":\n  ", "\n", "\n    ", "- ", *"[]{},\"'#\t\r\0.", "\ud800"]


@given(st.lists(st.sampled_from(PIECES), max_size=14), st.integers(0, 14))
def test_no_text_and_no_place_raises(opened, pieces, place):
    analysis, at, offset = opened("".join([*pieces[:place], "|", *pieces[place:]]))
    for item in completions(analysis, at, offset):
        assert item.text_edit.range.start <= at.position(offset) <= item.text_edit.range.end
    hover(analysis, at, offset)
    actions(analysis, at)
    list(inlay_hints(analysis, at, at.range(0, len(at.text))))


def test_the_server_speaks_only_of_registries_and_needs_no_model_library(folder):
    def opening(name):
        item = {"uri": (folder / name).as_uri(), "languageId": "yaml", "version": 1, "text": "x: 1"}
        return {"method": "textDocument/didOpen", "params": {"textDocument": item}}

    messages = [
        {"id": 1, "method": "initialize", "params": {"capabilities": {}}},
        opening("other.yaml"),
        opening("r.yaml"),
    ]
    bodies = (json.dumps({"jsonrpc": "2.0", **message}) for message in messages)
    script = "import sys; sys.modules.update(numpy=None, torch=None, onnx=None); "
    done = subprocess.run(
        [sys.executable, "-c", f"{script}from remodeler.__main__ import run; run()", "lsp"],
        input="".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies).encode(),
        capture_output=True,
        timeout=60,
    )
    assert done.stdout.count(b"publishDiagnostics") == 1, done.stderr
    assert b"r.yaml" in done.stdout and b"other.yaml" not in done.stdout
