import json

import jsonschema
import pytest
import yaml

import remodeler as rm
from remodeler.checking.plans import PendingPlan
from remodeler.contracts.changes import changes_between
from remodeler.schema.json_schema import json_schema
from remodeler.schema.pairing import likely_states
from remodeler.schema.signature_file import signatures_text
from tests.support import cli


def tensors(**shapes):
    return [{"name": name, "dtype": "float32", "shape": shape} for name, shape in shapes.items()]


LM = rm.SubnetSignature(
    name="lm",
    inputs=tensors(x=["BATCH", "SEQ"], past_0=["BATCH", "PAST", 4], past_1=["BATCH", "PAST", 4]),
    outputs=tensors(
        logits=["BATCH", "SEQ", 9],
        present_0=["BATCH", "PAST + SEQ", 4],
        present_1=["BATCH", "PAST + SEQ", 4],
    ),
    symbols={"PAST": {"min": 0}},
)
SLIDING = """\
lm:
  collapse_dims: [BATCH]
  eval_symbols: {PAST: 7}
  states: {past_*: present_*}
  outputs:
    logits: {select: {1: -1}, rename: scores}
    present_*: {select: {1: "SEQ:"}, rename: next_*}
  variants:
    prefill: {eval_symbols: {SEQ: 4}}
    decode:
      eval_symbols: {SEQ: 1}
      outputs: {logits: {postprocess: argmax}}
"""


def finals(text, **options):
    plans = PendingPlan(yaml.safe_load(text), **options).bind([LM])
    return {name: plan.final for name, plan in plans.items()}


def findings(text, signatures=(LM,), **options):
    return [(d.line, d.code, d.message) for d in rm.check(text, signatures, **options)]


def test_mappings_merge_key_by_key():
    prefill, decode = finals(SLIDING).values()
    assert (prefill.name, decode.name) == ("lm.prefill", "lm.decode")
    assert [f"{s.outputs[0].name} {s.outputs[0]}" for s in (prefill, decode)] == [
        "scores float32 [9]",
        "scores int64 []",
    ]
    assert decode.states == {"past_0": "next_0", "past_1": "next_1"}


def test_lists_and_scalars_replace():
    own = "{collapse_dims: [], eval_symbols: {PAST: 0}}"
    text = f"lm: {{collapse_dims: [BATCH], eval_symbols: {{PAST: 7}}, variants: {{a: , b: {own}}}}}"
    shapes = [final.inputs[1].shape_text for final in finals(text).values()]
    assert shapes == ["[7, 4]", "[BATCH, 0, 4]"]


def test_a_shared_fault_is_told_once():
    assert findings(SLIDING.replace("logits: {select", "logit: {select")) == [
        (6, "unknown-output", "subnet `lm` has no output `logit`")
    ]
    [(line, code, _)] = findings(SLIDING.replace('select: {1: "SEQ:"}, ', ""))
    assert (line, code) == (4, "unfit-state")


def test_a_fault_of_one_variant_names_it():
    [(line, _, message)] = findings(SLIDING.replace("{SEQ: 1}", "{SEK: 1}"))
    assert line == 11 and message.startswith("in `lm.decode`, ")
    [(line, _, message)] = findings(SLIDING.replace("{1: -1}", "{1: 2}"))
    assert line == 6 and message.startswith("in `lm.decode`, ")


def test_a_targets_rules_see_each_variant():
    text = (
        "lm:\n  eval_symbols: {BATCH: 1, PAST: 2}\n  variants: {a: {eval_symbols: {SEQ: 1}}, b: }"
    )
    [(_, code, message)] = findings(text, target="tensorrt")
    assert code == "unbounded-size" and message.startswith("in `lm.b`, ")


@pytest.mark.parametrize(
    ("variants", "code"),
    [
        ("{a.b: {}}", "invalid-value"),
        ("{a: {source: {dynamic_batch: true}}}", "unknown-key"),
        ("{a: {variants: {b: {}}}}", "unknown-key"),
        ("{a: {eval_symbols: {SEQ: many}}}", "invalid-value"),
        ("{a: {eval_symbols: {SEQ: 9}}}", "outside-range"),
        ("{a: {eval_symbols: {SEQ: 9}, symbols: {SEQ: {max: 9}}}}", "outside-range"),
    ],
)
def test_a_wrong_variant_gets_one_error(variants, code):
    text = f"lm:\n  symbols: {{SEQ: {{max: 8}}}}\n  variants: {variants}"
    assert [each[:2] for each in findings(text)] == [(3, code)]


def test_the_offered_select_mends_a_growing_cache():
    text = "lm:\n  eval_symbols: {PAST: 7}\n  states: {past_*: present_*}\n"
    [found] = rm.check(text, [LM])
    assert not findings(f"{text}  outputs:\n    {found.help.split('`')[1]}")


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ("outputs_keep: [logits]", "is dropped"),
        ("inputs: {past_0: {constant: 0}}", "leaves the boundary"),
        ("inputs: {past_*: {dtype: float16}}", "float16"),
        ("outputs: {present_*: {select: {1: -1}}}", "[BATCH, 4]"),
        ('outputs: {present_1: {select: {1: "SEQ:"}}}', "`present_0` makes it"),
        ("symbols: {PAST: {values: [4, 8]}, SEQ: {max: 3}}", "must be"),
    ],
)
def test_a_pair_that_cannot_be_fed_back(keys, told):
    [(line, code, message)] = findings(f"lm:\n  states: {{past_*: present_*}}\n  {keys}")
    assert (line, code) == (2, "unfit-state") and told in message


@pytest.mark.parametrize(
    ("pair", "code", "told"),
    [
        ("present_0: past_0", "unknown-input", "input: output"),
        ("psat_*: present_*", "unknown-input", "past_*"),
        ("past_*: presnet_*", "unknown-output", "present_*"),
        ("past_0: presnet_0", "unknown-output", "present_0"),
    ],
)
def test_a_pair_with_a_wrong_name(pair, code, told):
    [found] = rm.check(f"lm: {{states: {{{pair}}}}}", [LM])
    assert found.code == code and told in found.help


@pytest.mark.parametrize(
    ("shape", "keys"),
    [
        ([3, None], ""),
        ([3, 3], ", inputs: {h: {layout: ab -> ba}}"),
        ([3, 3], ', outputs: {"*": {postprocess: softmax}}'),
    ],
)
def test_a_doubtful_pair(shape, keys):
    net = rm.SubnetSignature(name="n", inputs=tensors(h=[3, 3]), outputs=tensors(hn=shape))
    [(_, code, _)] = findings(f"n: {{states: {{h: hn}}{keys}}}", [net])
    assert code == "doubtful-state"


def test_with_no_lock_nothing_is_held_against_them():
    assert findings(SLIDING, None) == []


def test_diff_judges_the_pairs():
    def changes(old, new):
        a, b = (finals(f"lm: {{states: {{{pair}}}}}").values() for pair in (old, new))
        return [(change.code, change.breaking) for change in changes_between(a, b)]

    assert changes("", "past_0: present_0") == [("state-added", False)]
    assert changes("past_0: present_0", "") == [("state-removed", True)]
    assert changes("past_0: present_0", "past_0: present_1") == [("state-changed", True)]


def test_static_gives_a_variant_for_each_allowed_size():
    text = """
    lm:
      symbols: {SEQ: {values: [1, 4]}}
      enumerated_sizes: [{BATCH: 1, PAST: 8}, {BATCH: 2, PAST: 2}]
      extensions: [tract_assert SEQ <= PAST]
    """
    found = {name: final.inputs[0].shape for name, final in finals(text, static=True).items()}
    assert found == {
        "lm.BATCH_1-SEQ_1-PAST_8": (1, 1),
        "lm.BATCH_1-SEQ_4-PAST_8": (1, 4),
        "lm.BATCH_2-SEQ_1-PAST_2": (2, 1),
    }
    assert list(finals(SLIDING, static=True)) == ["lm.prefill", "lm.decode"]
    with pytest.raises(rm.RemodelerError, match="has none for `PAST`"):
        finals("lm: {eval_symbols: {BATCH: 1}, symbols: {SEQ: {values: [1]}}}", static=True)


def test_subnet_names_a_variant_or_all_of_them(tmp_path):
    lock, registry, contract = (tmp_path / n for n in ("a.lock.json", "a.yaml", "contract.json"))
    lock.write_text(signatures_text([LM]))
    registry.write_text(SLIDING)
    contract.write_text(signatures_text(list(finals(SLIDING).values())))

    def inspect(*words):
        return cli("inspect", *words, "--format", "json")

    for given in ([lock, "-c", registry], [contract]):
        for name, names in (("lm", ["lm.prefill", "lm.decode"]), ("lm.decode", ["lm.decode"])):
            shown = json.loads(inspect(*given, "--subnet", name).stdout)["subnets"]
            assert [each["name"] for each in shown] == names
        assert "did you mean `lm.decode`" in inspect(*given, "--subnet", "lm.decod").output


def test_the_schemas_take_them():
    for schema in (json_schema(), json_schema([LM])):
        jsonschema.validate(yaml.safe_load(SLIDING), schema)
        assert not jsonschema.Draft7Validator(schema).is_valid({"lm": {"variants": {"a b": {}}}})


def test_the_starter_proposes_pairs():
    assert likely_states(LM) == {"past_*": "present_*"}
    ins, outs = tensors(x=[1], state=[2], h=[2]), tensors(stateN=[2], h_next=[3])
    assert likely_states(rm.SubnetSignature(name="n", inputs=ins, outputs=outs)) == {
        "state": "stateN"
    }
