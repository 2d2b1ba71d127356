import json

from hypothesis import assume, given
from hypothesis import strategies as st

import remodeler as rm
from remodeler.model.postprocess import FUNCTIONS
from remodeler.model.signature import symbols_in
from remodeler.schema.signature_file import parse_signatures, signatures_text
from remodeler.schema.source import Source
from remodeler.schema.starter import starter_text
from remodeler.schema.writer import block_lines
from remodeler.testing import registries, signatures
from tests.support import registry as parsed


def _pairs(**options):
    return signatures().flatmap(lambda s: st.tuples(st.just(s), registries(s, **options)))


models_with_registries = _pairs()


@given(signatures(), st.booleans())
def test_the_starter_validates_and_changes_nothing(model, as_json):
    text = starter_text(model, "shapes.schema.json", as_json=as_json)
    assert rm.check(text, model) == rm.check(text) == []
    starter = rm.dump_registry_from_signatures(model)
    assert (
        rm.Registry(subnets=dict(list(json.loads(text).items())[1:])) if as_json else parsed(text)
    ) == starter
    finals = rm.remodel_signatures(model, rm.Stage.FINAL, rm.plan_from_registry(starter))
    for raw, final in zip(model, finals, strict=True):
        assert final.inputs == raw.inputs
        taken = {tensor.name for tensor in raw.inputs}
        due = [(t.name + "_out" * (t.name in taken), t.dtype, t.shape) for t in raw.outputs]
        assert [(t.name, t.dtype, t.shape) for t in final.outputs] == due


@given(models_with_registries)
def test_a_registry_that_is_valid_by_construction_gets_no_error(pair):
    model, registry = pair
    assert [d for d in rm.check(registry, model) + rm.check(registry) if d.is_error] == []


@st.composite
def arbitrary_blocks(draw, subnet):
    """Real names in any combination, so that many are invalid in ways that no one thought of."""
    symbols = st.sampled_from([*subnet.input_symbols, "NEW"])
    inputs, outputs = (
        st.sampled_from([t.name for t in side]) for side in (subnet.inputs, subnet.outputs)
    )
    size = st.integers(0, 4)

    def some(**keys):
        return st.lists(st.sampled_from(list(keys)), max_size=2, unique=True).flatmap(
            lambda chosen: st.fixed_dictionaries({key: keys[key] for key in chosen})
        )

    def few(keys, values):
        return st.dictionaries(keys, values, max_size=2)

    comparison = st.builds(
        "tract_assert {}{}{}".format,
        symbols,
        st.sampled_from(["<=", "==", ">", "%2=="]),
        size | symbols,
    )
    layouts = st.from_regex(r"[ncht]{0,4}(->[ncht1]{0,4})?", fullmatch=True).filter(bool)
    ends = st.integers(-2, 2) | symbols
    input = some(
        layout=layouts,
        color=st.sampled_from(["rgb -> bgr", "gray"]),
        normalize=some(mean=size | st.lists(size, min_size=1, max_size=3), std=size),
        collapse_dims=st.lists(symbols, max_size=2),
        eval_symbols=few(symbols, size),
        bind_scalar_to_dim_size=st.builds("{}.{}".format, inputs, symbols),
        constant=size,
        rename=inputs | outputs,
    )
    output = some(
        collapse_dims=st.lists(st.integers(-2, 2), max_size=2),
        rename=inputs | outputs,
        layout=layouts,
        select=few(st.integers(-2, 2), ends | st.builds("{}:{}".format, ends, ends)),
        postprocess=st.builds(lambda f, axis: {f: axis}, st.sampled_from(FUNCTIONS), size),
    )
    inputs, outputs = (side | st.sampled_from(["*", "*a*"]) for side in (inputs, outputs))
    extras = some(
        outputs=few(outputs, output),
        inputs_order=st.lists(inputs, max_size=2),
        collapse_dims=st.lists(symbols, max_size=2),
        eval_symbols=few(symbols, size),
        outputs_keep=st.lists(outputs, max_size=2),
        renamed_symbols=few(symbols, st.lists(symbols, max_size=2)),
        symbols=few(
            symbols, some(min=size, max=size, default=size, multiple_of=size, values=st.lists(size))
        ),
        enumerated_sizes=st.lists(few(symbols, size), max_size=2),
        extensions=st.lists(comparison, max_size=2),
        states=few(inputs, outputs),
    )
    return {"inputs": draw(few(inputs, input)), **draw(extras)}


@given(signatures(max_subnets=1), st.data())
def test_whatever_validates_also_applies(model, data):
    registry = rm.Registry(subnets={model[0].name: data.draw(arbitrary_blocks(model[0]))})
    is_valid = not any(d.is_error for d in rm.check(registry, model))
    rm.check(registry)
    rm.check(registry, model, target="coreml")
    assume(is_valid)
    for stage in rm.Stage:
        (found,) = rm.remodel_signatures(model, stage, rm.plan_from_registry(registry))
        assert set(symbols_in(t.shape for t in found.outputs)) <= set(found.input_symbols)
    names = [tensor.name for tensor in (*found.inputs, *found.outputs)]
    assert len(set(names)) == len(names)
    assert parse_signatures(Source(signatures_text([found]))) == [found]


MARK = "ZZ9"
FAULTS = {
    "unknown-input": lambda block, s: block["inputs"].update({MARK: {}}),
    "unknown-output": lambda block, s: block["outputs"].update({MARK: {}}),
    "unknown-key": lambda block, s: block["inputs"][s.inputs[0].name].update({MARK: 1}),
    "unknown-symbol": lambda block, s: block["inputs"][s.inputs[-1].name].update(
        collapse_dims=[*block["inputs"][s.inputs[-1].name].get("collapse_dims", []), MARK]
    ),
    "invalid-value": lambda block, s: block["inputs"][s.inputs[0].name].update(
        eval_symbols={MARK: 1.5}
    ),
    "stale-shape": lambda block, s: block["inputs"][s.inputs[0].name].update(
        original_shape=[MARK] * 5
    ),
    "malformed-assertion": lambda block, s: block.update(extensions=[f"tract_assert {MARK} <"]),
}


@given(_pairs(variants=False), st.sampled_from(list(FAULTS)))
def test_one_injected_fault_gives_its_diagnostic_on_its_line(pair, code):
    model, registry = pair
    data = registry.to_dict()
    FAULTS[code](data[model[-1].name], model[-1])
    lines = list(block_lines(data))
    (line,) = [number for number, text in enumerate(lines, 1) if MARK in text]
    errors = [(d.code, d.line) for d in rm.check("\n".join(lines), model) if d.is_error]
    assert errors == [(code, line)]
