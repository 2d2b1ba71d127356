"""Each registry must get exactly the codes that its `#~` marks name, on their lines."""

import re
from textwrap import dedent

import pytest

import remodeler as rm
from remodeler.validators.codes import catalogue
from tests.support import ROOT, marked, signature

MODEL = [
    signature(
        "audio: [A__BATCH, 80, TIME], length:int64: [L__BATCH], short:int8: [], flag:bool: [], "
        "mask: [A__BATCH, TIME + PAST], past: [A__BATCH, PAST]",
        "out: [A__BATCH, TIME - 2, null], lengths:int64: [L__BATCH], past: [A__BATCH, PAST]",
        symbols={"PAST": {"min": 0, "max": 512}},
    )
]

WITH_A_LOCK = {
    "a misspelt collapse explains the output axis": """
        inputs:
          audio: {collapse_dims: [A__BACTH]}  #~ unknown-symbol
        outputs:
          out: {collapse_dims: [0]}""",
    "but not another symbol's axis": """
        inputs:
          audio: {collapse_dims: [A__BACTH]}  #~ unknown-symbol
        outputs:
          lengths: {collapse_dims: [0]}  #~ axis-not-one""",
    "a misspelt input explains the output axis": """
        inputs:
          lenght: {collapse_dims: [L__BATCH]}  #~ unknown-input
        outputs:
          lengths: {collapse_dims: [0]}""",
    "a misspelt key is read as it was meant": """
        renamed_symbls: {B: [L__BATCH]}  #~ unknown-key
        inputs:
          length: {collapse_dims: [B]}
        outputs:
          lengths: {collapse_dims: [0]}""",
    "a broken alias excuses its uses": """
        renamed_symbols: {B: [L__BACTH]}  #~ unknown-symbol
        inputs:
          length: {collapse_dims: [B], original_shape: [B]}
        symbols: {B: {max: 4}}
        extensions: ["tract_assert B<=4"]""",
    "an unreadable alias excuses its uses": """
        renamed_symbols: {B: L__BATCH}  #~ invalid-value
        inputs:
          length: {collapse_dims: [B]}""",
    "an invalid value hides no other fault": """
        inputs:
          audio:
            collapse_dims:
              - [x]  #~ invalid-value
              - TIM  #~ unknown-symbol
            dtype: float  #~ invalid-value""",
    "of two that clash the later is reported": """
        symbols: {TIME: {min: 9}}
        inputs:
          audio: {eval_symbols: {TIME: 5}}  #~ outside-range""",
    "and in the other order": """
        inputs:
          audio: {eval_symbols: {TIME: 5}}
        symbols: {TIME: {min: 9}}  #~ outside-range""",
    "an alias makes two sizes clash": """
        renamed_symbols: {B: [A__BATCH, L__BATCH]}
        inputs:
          audio: {eval_symbols: {B: 2}}
          length: {eval_symbols: {L__BATCH: 3}}  #~ size-clash""",
    "a chain of aliases": """
        renamed_symbols:
          B: [A__BATCH]
          C: [B]  #~ alias-clash""",
    "two ranges for one symbol": """
        renamed_symbols: {T: [TIME]}
        symbols:
          T: {max: 100}
          TIME: {max: 200}  #~ range-clash""",
    "symbols in two cases are one key": """
        symbols:
          time: {max: 100}
          TIME: {max: 100}  #~ duplicate-key""",
    "a part of a dim is no axis": """
        inputs:
          mask: {collapse_dims: [PAST]}  #~ unknown-symbol""",
    "but it can be pinned": """
        inputs:
          mask: {eval_symbols: {PAST: 0}}""",
    "a binding to an input that leaves": """
        inputs:
          past: {constant: 0, eval_symbols: {PAST: 4}}
          length: {bind_scalar_to_dim_size: past.PAST}  #~ invalid-binding""",
    "a bool holds no size": """
        inputs:
          flag: {bind_scalar_to_dim_size: audio.TIME}  #~ invalid-binding""",
    "an int8 holds no size of 300": """
        inputs:
          short: {bind_scalar_to_dim_size: audio.TIME}
          audio: {eval_symbols: {TIME: 300}}  #~ outside-range""",
    "a size is read from a sum": """
        inputs:
          past: {constant: 0}""",
    "constants": """
        inputs:
          short: {constant: 300}  #~ invalid-constant
          flag: {constant: [1]}  #~ invalid-constant
          audio: {constant: [[1], [1, 2]]}  #~ invalid-constant
          mask: {constant: -.inf}
          past: {eval_symbols: {PAST: 2}}
        renamed_symbols: {PAST: [TIME]}""",
    "a range past the model's": """
        symbols:
          PAST: {max: 1024}  #~ beyond-model""",
    "a pin past the model's": """
        inputs:
          past: {eval_symbols: {PAST: 1024}}  #~ outside-range""",
    "an assertion against a default": """
        symbols: {TIME: {default: 500}}
        extensions: ["tract_assert TIME<100"]  #~ outside-range""",
    "an assertion over two symbols": """
        symbols: {TIME: {min: 600}}
        extensions: ["tract_assert TIME<=PAST"]  #~ false-assertion""",
    "a label lifts an assertion": """
        symbols: {TIME: {min: 600}}
        extensions: ["tract_assert step: TIME==1", "tract_assert time/2>=3"]""",
    "enumerated sizes": """
        symbols: {TIME: {max: 100}}
        enumerated_sizes:
          - {TIME: 50, PAST: 0}
          - {TIME: 200, PAST: 0}  #~ outside-range
          - {PAST: 0, TIME: 50}  #~ duplicate-entry
          - {TIME: 60}  #~ invalid-enumeration""",
    "a pin that no combination allows": """
        enumerated_sizes: [{TIME: 50}, {TIME: 60}]
        inputs:
          audio: {eval_symbols: {TIME: 70}}  #~ outside-range""",
    "ranges that leave nothing": """
        symbols:
          TIME: {min: 33, max: 63, multiple_of: 32}  #~ invalid-range
          PAST: {values: [1], max: 3}  #~ invalid-range
          L__BATCH: {max: 0}  #~ invalid-range""",
    "names may be swapped": """
        inputs:
          audio: {rename: mask}
          mask: {rename: audio}""",
    "an output renamed onto an input": """
        outputs:
          out: {rename: audio}  #~ name-clash""",
    "an output by its new name": """
        outputs:
          out: {rename: features}
        outputs_keep: [features]  #~ unknown-output""",
    "an unknown dim is left to verification": """
        outputs:
          out: {collapse_dims: [-1, 2]}  #~ duplicate-entry""",
}

WITH_NO_LOCK = {
    "an unlisted input may have the symbol": """
        inputs: {x: [X__BATCH, TIME]}
        renamed_symbols:
          BATCH: [X__BATCH, Y__BATCH]  #~ warning""",
    "a plain typo is an error": """
        inputs: {x: [X__BATCH, X__TIME]}
        symbols:
          X__TIEM: {max: 3}  #~ error""",
    "nothing is claimed, so nothing is doubted": """
        inputs:
          x: {collapse_dims: [B]}
          n: {bind_scalar_to_dim_size: x.T}
        outputs_keep: [anything]
        symbols: {T: {max: 3}}""",
    "the registry must agree with itself": """
        inputs:
          x: {collapse_dims: [B]}
          y: {eval_symbols: {B: 2}}  #~ error""",
}


def block(text):
    return "net:" + dedent(text).replace("\n", "\n  ")


@pytest.mark.parametrize("name", WITH_A_LOCK)
def test_with_a_lock(name):
    text = block(WITH_A_LOCK[name])
    assert [(d.line, d.code) for d in rm.check(text, MODEL)] == marked(text)


@pytest.mark.parametrize("name", WITH_NO_LOCK)
def test_with_no_lock(name):
    text = block(WITH_NO_LOCK[name])
    assert [(d.line, d.severity) for d in rm.check(text)] == marked(text)


def test_a_pin_is_held_to_the_providers_assertion_until_that_is_replaced():
    model = [signature("x: [T]", extensions=["tract_assert T<=10"])]
    pinned = "net:\n  inputs: {x: {eval_symbols: {T: 20}}}\n"
    assert [(d.line, d.code) for d in rm.check(pinned, model)] == [(2, "false-assertion")]
    assert rm.check(pinned + "  extensions: []", model) == []


def test_the_raising_form_holds_every_diagnostic():
    registry = rm.Registry(subnets={"net": {"outputs_keep": ["ou", "nothing"]}, "other": {}})
    with pytest.raises(rm.RegistryError, match=r"net\.outputs_keep\.1") as raised:
        rm.validate_registry_against_signatures(MODEL, registry)
    assert [d.code for d in raised.value.diagnostics] == ["unknown-output"] * 2 + ["unknown-subnet"]


@pytest.mark.parametrize("code", [c for c, e in catalogue().items() if e.example and not e.target])
def test_each_explained_example_gets_its_code(code):
    model = signature(
        "audio: [BATCH, 80, TIME], length:int64: [BATCH]",
        "features: [BATCH, TIME - 2, 64], spectrum:complex64: [BATCH]",
    )
    entry = catalogue()[code]
    assert [(d.code, d.severity) for d in rm.check(entry.example, [model])] == [
        (code, entry.severity)
    ]


def test_every_code_in_the_source_is_explained():
    folders = ("model", "targets", "validators", "schema", "checking")
    source = "".join(p.read_text() for f in folders for p in (ROOT / "remodeler" / f).rglob("*.py"))
    source += (ROOT / "remodeler/pipeline/check_model.py").read_text()
    call = (
        r'(?:\berror|warning|unknown_word|Unreadable|_refusal|Flaw)\(\s*(?:[\w()]+, )?"([a-z-]+)"'
    )
    pattern = rf'{call}|code="([a-z-]+)"'
    found = {a or b for a, b in re.findall(pattern, source)}
    verification = "".join(p.read_text() for p in (ROOT / "remodeler/verification").glob("*.py"))
    verification += (ROOT / "remodeler/backends/audit/audit.py").read_text()
    objections = re.findall(r'(?:Objection\(code=|code, advice = )"([a-z-]+)"', verification)
    assert found | set(objections) == set(catalogue())


@pytest.mark.parametrize(
    ("block", "meant"),
    [
        ("inputs: {audio: {eval_symbols: {TIME:100}}}", "TIME: 100"),
        ("inputs: {audio: {eval_symbols: {TIME = 100}}}", "TIME: 100"),
        ("inputs: {audio: {eval_symbols: {TIME 100}}}", "TIME: 100"),
        ("inputs: {audio: {eval_symbols: TIME:100}}", "TIME: 100"),
        ("inputs: {audio: {rename:mel}}", "rename: mel"),
        ("renamed_symbols: {B:L__BATCH}, symbols: {B: {max: 4}}", "B: L__BATCH"),
        ("symbols: {TIME:9}", "TIME: 9"),
        ("symbols: {TIME: {min:9}}", "min: 9"),
        ("enumerated_sizes: [{TIME: 9, PAST:4}, {TIME: 9, PAST: 8}]", "PAST: 4"),
    ],
)
def test_a_key_run_together_with_its_value_is_not_taken_as_absent(block, meant):
    (found,) = rm.check(f"net: {{{block}}}", MODEL)
    assert found.is_error
    assert found.help.endswith(f"write `{meant}`")


@pytest.mark.parametrize(
    ("assertion", "symbols", "message"),
    [
        ("TIME%8==0", "TIME: {default: 12}", "does not hold at the default TIME=12"),
        ("TIME%8==0", "TIME: {default: 16}", None),
        ("TIME%8==0", "TIME: {values: [4, 12]}", "cannot hold where TIME is one of 4, 12"),
        ("TIME%8==0", "TIME: {values: [4, 16]}", None),
        ("PAST<=TIME", "TIME: {default: 7}, PAST: {default: 8}", "default PAST=8, TIME=7"),
        ("PAST<=TIME", "PAST: {default: 8}", None),
        ("PAST+TIME<=64", "PAST: {default: 64}", "does not hold at the default PAST=64"),
        ("TIME<=64", "TIME: {default: 65}", "makes it 0 to 64"),
    ],
)
def test_defaults_and_values_are_held_to_assertions(assertion, symbols, message):
    text = f"net:\n  extensions: [tract_assert {assertion}]\n  symbols: {{{symbols}}}"
    found = [(d.line, d.message.endswith(message)) for d in rm.check(text, MODEL)]
    assert found == ([(3, True)] if message else [])


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("outputs_keep:", "belongs under a subnet's name: the subnets are `net`"),
        ("net: {inputs: {audio: {collapse_dims: [0]}}}", "write `A__BATCH`"),
        ("net: {outputs: {out: {collapse_dims: [A__BATCH]}}}", "an output's axes go by index"),
        ("net: {symbols: {TIME: 100}}", "`eval_symbols` pins a size"),
        ("net: {inputs: {audio: {rename: mel}, mel: {}}}", "own names: write `audio`"),
        (
            "net: {inputs: {audio: {rename: mel}, length: {bind_scalar_to_dim_size: mel.TIME}}}",
            "own names: write `audio`",
        ),
    ],
)
def test_a_usual_slip_gets_the_right_form(text, advice):
    (found,) = rm.check(text, MODEL)
    assert advice in found.help
