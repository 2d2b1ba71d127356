import json

import jsonschema
import pytest
import yaml

import remodeler as rm
from remodeler.checking.editor_schema import json_schema
from remodeler.checking.plans import PendingPlan
from remodeler.contracts.changes import changes_between
from remodeler.schema.signature_file import signatures_text
from remodeler.schema.state_pairs import likely_states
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


def recurrent(before, after):
    return [rm.SubnetSignature(name="n", inputs=tensors(h=before), outputs=tensors(hn=after))]


def test_a_pair_of_unknown_size_is_doubtful():
    [(_, code, _)] = findings("n: {states: {h: hn}}", recurrent([3, 3], [3, None]))
    assert code == "doubtful-state"


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ("inputs: {h: {layout: abc -> acb}}", "layout"),
        ("outputs: {hn: {layout: abc -> acb}}", "layout"),
        ('outputs: {"*": {postprocess: softmax}}', "postprocess"),
        ("inputs: {h: {normalize: {mean: 1}}}", "normalize"),
        ("inputs: {h: {color: rgb -> bgr, layout: tcw}}", "color"),
        ("inputs: {h: {dtype: int8}}, outputs: {hn: {dtype: int8}}", "int8 of float32"),
    ],
)
@pytest.mark.parametrize("length", ["T", "T + 1"])
def test_a_state_whose_values_change_on_the_way_is_an_error(keys, told, length):
    model = recurrent(["T", 3, 3], [length, 3, 3])
    [found] = (d for d in rm.check(f"n: {{states: {{h: hn}}, {keys}}}", model) if d.is_error)
    assert found.code == "unfit-state" and told in found.message


@pytest.mark.parametrize(
    ("after", "keys"),
    [
        ([2, 3], "inputs: {h: {layout: ab -> ba}}, outputs: {hn: {layout: ab -> ba}}"),
        ([2, 3], "inputs: {h: {dtype: float16}}, outputs: {hn: {dtype: float16}}"),
        ([3, 2], "outputs: {hn: {layout: ab -> ba}}"),
        ([2, 5, 3], "outputs: {hn: {select: {1: -1}}}"),
    ],
)
def test_a_state_may_change_its_form(after, keys):
    assert findings(f"n: {{states: {{h: hn}}, {keys}}}", recurrent([2, 3], after)) == []


def test_a_lifted_buffer_is_a_state_without_being_listed():
    sides = {"inputs": tensors(h=[3]), "outputs": tensors(h_next=[3])}
    net = rm.SubnetSignature(name="n", source={"state": ["h"]}, **sides)
    text = "n: {source: {state: [h]}, outputs: {h_next: {postprocess: sigmoid}}}"
    assert [code for _, code, _ in findings(text, [net])] == ["unfit-state"]


def dropping(input, output, keys=""):
    inputs = tensors(x=["B", 5], **{input: ["B", "P", 4]})
    outputs = tensors(y=["B", 5], **{output: ["B", "P + 1", 4]})
    net = rm.SubnetSignature(name="n", inputs=inputs, outputs=outputs, symbols={"P": {"min": 0}})
    return rm.check(f"n: {{outputs_keep: [y], {keys}}}", [net])


@pytest.mark.parametrize(
    "pair",
    [
        *("past_key_values.0.key present.0.key", "past_0_key present_0_key", "past present"),
        *("past_key_values_0_0 present_key_values_0_0", "pastKey presentKey", "mems new_mems"),
        *("cache_k new_k", "cache_k cache_k_out", "kv_cache updated_kv_cache", "cache cache_next"),
        *("state_in state_out", "in_cache0 out_cache0", "state stateN", "states_0 states_0"),
        *("h0 hn", "c_0 c_n", "h hn", "hx hy", "h0 h1", "prev_tail tail", "kv_cache output_1"),
    ],
)
def test_a_cache_that_goes_in_and_not_out(pair):
    input, output = pair.split()
    [found] = dropping(input, output)
    assert (found.code, found.help) == ("dropped-state", f"keep `{output}`")
    assert dropping(input, output, "eval_symbols: {P: 0}") == []


@pytest.mark.parametrize(
    "pair", ["input output", "audio_in audio_out", "length length", "encoder_hidden_states z"]
)
def test_other_outputs_may_be_dropped(pair):
    assert dropping(*pair.split()) == []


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
