import json

import pytest
from hypothesis import given

import remodeler as rm
from remodeler.contracts.changes import changes_between
from remodeler.schema.signature_file import parse_signatures, signatures_text
from remodeler.schema.source import Source
from remodeler.testing import signatures
from tests.support import cli, plan, signature

IN, OUT = "x: [B, T], y: [B, S, 3]", "a: [B, T + S], b: [B]"
RANGE = {"symbols": {"T": {"min": 4, "max": 100}}}


def ranged(**sizes):
    return signature(IN, OUT, symbols={"T": sizes})


def rows(*pairs):
    return signature(IN, OUT, enumerated_sizes=[{"T": t, "S": s} for t, s in pairs])


OLD = signature(IN, OUT, **RANGE)
CASES = [
    ("output-removed", True, OLD, signature(IN, "a: [B, T + S]", **RANGE)),
    ("input-renamed", True, OLD, signature("z: [B, T], y: [B, S, 3]", OUT, **RANGE)),
    ("inputs-reordered", True, OLD, signature("y: [B, S, 3], x: [B, T]", OUT, **RANGE)),
    ("input-added", True, OLD, signature(f"{IN}, z: [1]", OUT, **RANGE)),
    ("output-added", True, OLD, signature(IN, f"c: [1], {OUT}", **RANGE)),
    ("output-added", False, OLD, signature(IN, f"{OUT}, c: [1]", **RANGE)),
    ("rank-changed", True, OLD, signature(IN, "a: [B, T + S], b: [B, 1]", **RANGE)),
    ("dtype-changed", True, OLD, signature(IN, "a: [B, T + S], b:int32: [B]", **RANGE)),
    ("dim-changed", True, OLD, signature(IN, "a: [B, T], b: [B]", **RANGE)),
    ("dim-changed", True, OLD, signature(IN, "a: [B, null], b: [B]", **RANGE)),
    ("dim-changed", True, OLD, signature("x: [B, T], y: [B, S, 4]", OUT, **RANGE)),
    ("axis-static", True, signature("x: [T]"), signature("x: [5]")),
    ("axis-dynamic", False, signature("x: [5]", "y: [10]"), signature("x: [T]", "y: [2*T]")),
    ("symbols-merged", True, signature("x: [A], z: [B]"), signature("x: [A], z: [A]")),
    ("symbols-split", False, signature("x: [A], z: [A]"), signature("x: [A], z: [B]")),
    (
        "symbol-renamed",
        False,
        OLD,
        signature("x: [N, T], y: [N, S, 3]", "a: [N, S + T], b: [N]", **RANGE),
    ),
    ("range-narrowed", True, OLD, ranged(min=4, max=99)),
    ("range-narrowed", True, OLD, ranged(min=5)),
    ("range-narrowed", True, OLD, ranged(min=4, max=100, multiple_of=2)),
    ("range-narrowed", True, OLD, ranged(values=[4, 100])),
    ("range-widened", False, OLD, ranged(min=1, max=100)),
    ("range-widened", False, ranged(values=[4, 8]), ranged(multiple_of=4)),
    ("default-changed", False, OLD, ranged(min=4, max=100, default=9)),
    ("enumeration-changed", True, rows((1, 1), (2, 2)), rows((1, 2), (2, 1))),
    ("enumeration-changed", False, rows((1, 1), (2, 2)), rows((1, 1), (2, 2), (1, 2))),
    ("assertion-added", True, OLD, signature(IN, OUT, extensions=["tract_assert S<=T"], **RANGE)),
    (
        "extension-changed",
        False,
        OLD,
        signature(IN, OUT, extensions=["tract_assert T<=100"], **RANGE),
    ),
]


@pytest.mark.parametrize(("code", "breaking", "old", "new"), CASES, ids=[case[0] for case in CASES])
def test_a_change(tmp_path, code, breaking, old, new):
    paths = tmp_path / "old.json", tmp_path / "new.json"
    for path, each in zip(paths, (old, new), strict=True):
        path.write_text(signatures_text([each]))
    result = cli("diff", *paths, "--format", "json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["breaking"]) == (breaking, breaking)
    assert (code, breaking) in [
        (change["code"], change["breaking"]) for change in report["changes"]
    ]
    assert (
        f"{'breaking' if breaking else 'compatible'}[{code}]: net: " in cli("diff", *paths).stdout
    )


@given(signatures())
def test_nothing_differs_from_itself_and_a_lost_subnet_breaks(model):
    assert changes_between(model, model) == []
    assert [(c.code, c.breaking) for c in changes_between(model, model[1:])] == [
        ("subnet-removed", True)
    ]
    assert not any(change.breaking for change in changes_between(model[1:], model))


def test_a_registry_in_place_of_a_contract_is_told_apart_from_a_damaged_file():
    result = cli("schema", "--for", "shapes.yaml")
    assert result.exit_code == 2
    assert "is a registry" in result.stderr and "inspect shapes.lock.json -c" in result.stderr


def asserting(text):
    return signature(IN, OUT, extensions=[f"tract_assert {text}"])


@pytest.mark.parametrize(
    ("old", "new", "breaking"),
    [
        (ranged(multiple_of=8), asserting("T%4==0"), False),
        (ranged(multiple_of=4), asserting("T%8==0"), True),
        (asserting("T%8==0"), ranged(multiple_of=4), False),
        (asserting("T%4==0"), ranged(multiple_of=8), True),
        (asserting("T%8==1"), ranged(multiple_of=8), True),
        (asserting("T%8==0"), asserting("T%4==0"), False),
        (ranged(values=[8, 24]), asserting("T%8==0"), False),
        (ranged(values=[8, 12]), asserting("T%8==0"), True),
        (rows((2, 1), (3, 2)), asserting("S<T"), False),
        (rows((2, 1), (3, 3)), asserting("S<T"), True),
    ],
)
def test_the_same_sizes_in_another_spelling_break_nothing(old, new, breaking):
    assert any(change.breaking for change in changes_between([old], [new])) == breaking


def test_a_symbol_that_keeps_its_name_and_not_its_meaning_is_told_so():
    old, new = signature("x: [A, B]", "y: [B]"), signature("x: [B, B]", "y: [B]")
    told = [change.message for change in changes_between([old], [new])]
    assert "axis 0 of output `y` was `B` and is now the old `A`" in told


MODEL = [signature("x: [B, T], z: [B, T], n:int64: [B], k: [2]", "a: [B], b: [B]")]


def contract(block):
    return rm.remodel_signatures(MODEL, rm.Stage.FINAL, plan(f"net: {block}"))


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        (
            "{outputs_keep: [a], outputs: {a: {rename: y}}}",
            "{outputs_keep: [b], outputs: {b: {rename: y}}}",
            [("tensor-changed", True)],
        ),
        (
            "{inputs: {k: {constant: [1, 2]}}}",
            "{inputs: {k: {constant: [1, 3]}}}",
            [("fill-changed", False)],
        ),
        (
            "{inputs: {n: {bind_scalar_to_dim_size: x.T}}}",
            "{inputs: {n: {bind_scalar_to_dim_size: x.B}}}",
            [("fill-changed", False)],
        ),
        (
            "{inputs: {n: {constant: 5}}}",
            "{inputs: {n: {bind_scalar_to_dim_size: x.T}}}",
            [("fill-changed", False)],
        ),
        ("{inputs: {k: {constant: 1}}}", "{inputs: {k: {constant: 1.0}}}", []),
        (
            "{inputs: {n: {bind_scalar_to_dim_size: x.T}}}",
            "{inputs: {n: {bind_scalar_to_dim_size: z.T}}, renamed_symbols: {S: [T]}}",
            [("symbol-renamed", False)],
        ),
    ],
)
def test_what_a_contract_records_of_the_model(old, new, found):
    old, new = (parse_signatures(Source(signatures_text(contract(b)))) for b in (old, new))
    assert [(change.code, change.breaking) for change in changes_between(old, new)] == found
    unrecorded = [old[0].model_copy(update={"model_names": None, "removed_inputs": {}})]
    for pair in (unrecorded, new), (new, unrecorded):
        assert {change.code for change in changes_between(*pair)} <= {"symbol-renamed"}


def test_a_contract_always_shows_that_it_records_names_and_a_lock_never():
    assert '"model_names"' in signatures_text(contract("{}"))
    assert signatures_text([contract("{}")[0].as_raw()]) == signatures_text(MODEL)


def test_an_artifact_name_that_moves_breaks():
    def spelt(*names):
        inputs = [
            t.model_copy(update={"artifact_name": n})
            for t, n in zip(OLD.inputs, names, strict=True)
        ]
        return [OLD.model_copy(update={"inputs": tuple(inputs)})]

    found = changes_between(spelt("x_1", None), spelt("x_2", None))
    assert [(change.code, change.breaking) for change in found] == [("artifact-name-changed", True)]


IMAGES = [signature("x: [3, N, N], z: [3, 1, 4]", "y: [N, 4, 4]")]


@pytest.mark.parametrize(
    ("side", "old", "new", "found"),
    [
        ("x", "", "layout: chw", [("layout-changed", False)]),
        ("x", "layout: chw", "layout: abc", [("layout-changed", False)]),
        ("x", "", "layout: chw -> cwh", [("layout-changed", True)]),
        ("x", "layout: chw", "layout: cwh", [("layout-changed", True)]),
        ("x", "layout: CHW->HWC", "layout: c h w -> h w c", []),
        ("x", "", "color: rgb", [("color-changed", False)]),
        ("x", "", "color: rgb -> bgr", [("color-changed", True)]),
        ("x", "color: rgb", "color: bgr", [("color-changed", True)]),
        ("x", "", "normalize: {divide_by: 255}", [("normalize-changed", True)]),
        (
            "x",
            "normalize: {mean: [1, 2, 3]}",
            "normalize: {mean: [1, 3, 2]}",
            [("normalize-changed", True)],
        ),
        (
            "x",
            "normalize: {divide_by: 255}",
            "normalize: {std: 255}",
            [("normalize-changed", False)],
        ),
        ("y", "postprocess: softmax", "postprocess: log_softmax", [("postprocess-changed", True)]),
        ("y", "postprocess: softmax", "postprocess: {softmax: 1}", [("postprocess-changed", True)]),
        ("y", "postprocess: softmax", "postprocess: {softmax: 2}", []),
        ("y", "select: {1: 0}", "select: {2: 0}", [("select-changed", True)]),
        ("y", "select: {0: 0}", "select: {0: -1}", [("select-changed", True)]),
        ("y", "select: {1: 3}", "select: {-2: -1}", []),
        ("y", "select: {1: ':2'}", "select: {1: '0:2'}", []),
        ("y", "", "select: {1: ':'}", []),
    ],
)
def test_other_values_in_the_same_shape(side, old, new, found):
    def stored(keys):
        block = f"{'inputs' if side == 'x' else 'outputs'}: {{{side}: {{{keys}}}}}"
        final = rm.remodel_signatures(IMAGES, rm.Stage.FINAL, plan(f"net: {{{block}}}"))
        return parse_signatures(Source(signatures_text(final)))

    assert [(c.code, c.breaking) for c in changes_between(stored(old), stored(new))] == found


def test_only_metadata_that_is_removed_breaks():
    old, new = contract("{metadata: {a: 1, b: 2}}"), contract("{metadata: {a: 2, c: 3}}")
    assert [change.breaking for change in changes_between(old, new)] == [False, True, False]
