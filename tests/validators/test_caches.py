import pytest

import remodeler as rm
from remodeler.schema.signature_file import signatures_text
from tests.support import cli

SLIDES = 'outputs: {present: {select: {1: "SEQ:"}}}'
STATIC = f"eval_symbols: {{PAST: 7}}, states: {{past: present}}, {SLIDES}"
NEW_ONLY = 'outputs: {present: {select: {1: "PAST:"}}}'
GIVEN = "source: {position_ids: true}"


def decoder(positions, *, masked=True):
    inputs = {"ids": ["BATCH", "SEQ"], "past": ["BATCH", "PAST", 4]}
    if masked:
        inputs["mask"] = ["BATCH", "PAST + SEQ"]
    if positions == "input":
        inputs["position_ids"] = ["BATCH", "SEQ"]
    return rm.SubnetSignature(
        name="lm",
        source={"position_ids": True} if positions == "input" else None,
        cache={"length": "PAST", "positions": positions},
        inputs=[{"name": n, "dtype": "float32", "shape": shape} for n, shape in inputs.items()],
        outputs=[{"name": "present", "dtype": "float32", "shape": ["BATCH", "PAST + SEQ", 4]}],
        symbols={"PAST": {"min": 0}},
    )


@pytest.mark.parametrize(
    ("model", "keys", "advice"),
    [
        (decoder("mask"), STATIC, GIVEN),
        (decoder("mask"), SLIDES, GIVEN),
        (decoder("mask"), 'outputs: {present: {select: {-2: "-16:"}}}', GIVEN),
        (decoder("mask"), f"states: {{past: present}}, {NEW_ONLY}", GIVEN),
        (decoder("mask"), f"eval_symbols: {{PAST: 7}}, {NEW_ONLY}", GIVEN),
        (decoder("length"), "eval_symbols: {PAST: 7}", GIVEN),
        (decoder("none", masked=False), STATIC, GIVEN),
        (decoder("none"), f"{STATIC}, inputs: {{mask: {{constant: 1}}}}", "leave `mask`"),
        (
            decoder("input"),
            f"{GIVEN}, {STATIC}, inputs: {{position_ids: {{constant: 0}}}}",
            "leave",
        ),
    ],
)
def test_a_cache_that_no_longer_tells_the_position(model, keys, advice):
    [found] = rm.check(f"lm: {{{keys}}}", [model])
    assert (found.code, found.severity) == ("sliding-cache", "error") and advice in found.help


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        (decoder("input"), f"{GIVEN}, {STATIC}"),
        (decoder("none"), STATIC),
        (decoder("mask"), "states: {past: present}"),
        (decoder("mask"), NEW_ONLY),
        (decoder("mask"), f"eval_symbols: {{SEQ: 1}}, {NEW_ONLY}"),
        (decoder("mask"), f"eval_symbols: {{PAST: 0, SEQ: 8}}, {NEW_ONLY}"),
        (decoder("mask"), "eval_symbols: {PAST: 7}"),
        (decoder("mask"), 'outputs: {present: {select: {2: "1:"}}}'),
    ],
)
def test_a_cache_that_does(model, keys):
    assert rm.check(f"lm: {{{keys}}}", [model]) == []


def test_the_select_that_is_offered_comes_with_the_positions():
    [found] = rm.check("lm: {eval_symbols: {PAST: 7}, states: {past: present}}", [decoder("mask")])
    assert "select" in found.help and GIVEN in found.help


def test_the_lock_keeps_it_and_diff_sees_the_new_input(tmp_path):
    old, new, registry = (tmp_path / name for name in ("a.lock.json", "b.lock.json", "a.yaml"))
    old.write_text(signatures_text([decoder("mask")]))
    new.write_text(signatures_text([decoder("input")]))
    registry.write_text(f"lm: {{{STATIC}}}")
    assert [each.code for each in rm.check(registry)] == ["sliding-cache"]
    result = cli("diff", old, new)
    assert result.exit_code == 1 and "position_ids" in result.output
