import copy
import pickle
from math import inf

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from remodeler.dims import (
    DimSyntaxError,
    bounds,
    evaluate,
    never_below,
    parse_dim,
    solve,
    substitute,
    symbol,
)

NAMES = ["A", "B", "T"]
texts = st.recursive(
    st.sampled_from(NAMES) | st.integers(0, 9).map(str),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "//", "%"]), inner),
        st.builds("{} {} {}".format, inner, st.sampled_from(["//", "%"]), st.integers(2, 8)),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
        st.builds("-{}".format, inner),
    ),
    max_leaves=8,
)
sizes = st.fixed_dictionaries(dict.fromkeys(NAMES, st.integers(0, 40)))


def python_value(text, sizes):
    try:
        return eval(text, {"min": min, "max": max}, dict(sizes))
    except ZeroDivisionError:
        assume(False)


@given(texts, sizes)
def test_the_algebra_agrees_with_integer_arithmetic(text, sizes):
    expected = python_value(text, sizes)
    dim = parse_dim(text)
    assert evaluate(dim, sizes) == expected
    assert substitute(dim, sizes) == expected
    assert python_value(str(dim), sizes) == expected


@given(texts, sizes)
def test_printing_and_parsing_give_the_same_dim(text, sizes):
    python_value(text, sizes)
    dim = parse_dim(text)
    assert parse_dim(str(dim)) == dim


@given(texts, sizes, st.integers(0, 5), st.sampled_from([0, 1, 7, inf]))
def test_bounds_hold_every_value(text, sizes, below, above):
    value = python_value(text, sizes)
    ranges = {name: (max(size - below, 0), size + above) for name, size in sizes.items()}
    low, high = bounds(parse_dim(text), ranges)
    assert low <= value <= high
    assert evaluate(substitute(parse_dim(text), {}, ranges), sizes) == value


@given(texts, texts, sizes)
def test_substitution_is_composition(text, inner, sizes):
    size = python_value(inner, sizes)
    assume(size >= 0)
    expected = python_value(text, {**sizes, "T": size})
    assert evaluate(substitute(parse_dim(text), {"T": parse_dim(inner)}), sizes) == expected


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("(((T-1)//2+1-1)//2+1-1)//2+1", "(T + 7)//8"),
        ("T//160+1", "T//160 + 1"),
        ("B*T*768//(B*64)", "12*T"),
        ("B*T//(2*B)", "T//2"),
        ("(A*T+B*T)//(A+B)", "T"),
        ("T%8", "T%8"),
        ("T//8*8+T%8", "T"),
        ("(T+(8-T%8)%8)//8", "(T + 7)//8"),
        ("min(T, T//2, T+1)", "T//2"),
        ("max(T, 0)", "T"),
        ("max(max(T-1, 0)-1, 0)", "max(T - 2, 0)"),
        ("max(max(T//2, 1)//2, 1)", "max(T//4, 1)"),
        ("MAX(B, max(A, 1))", "max(A, B, 1)"),
        ("512-T", "512 - T"),
        ("-(T//2)", "-(T//2)"),
        ("010", "10"),
    ],
)
def test_normal_forms(text, normal):
    assert str(parse_dim(text)) == normal


def test_bounds_see_terms_that_move_together():
    assert bounds(parse_dim("T%8")) == (0, 7)
    assert never_below(parse_dim("T"), parse_dim("min(T, 512)"))
    assert never_below(parse_dim("B*T"), parse_dim("T"), {"B": (1, inf)})
    assert not never_below(parse_dim("B*T"), parse_dim("T"))


def test_solving_needs_a_linear_dim():
    assert solve(parse_dim("2*T + A"), "T", symbol("N")) == parse_dim("(N - A)//2")
    assert solve(parse_dim("T//2"), "T", 4) is None
    assert solve(parse_dim("T + T//2"), "T", 4) is None


def test_dims_survive_copying():
    dim = parse_dim("min((T + 7)//8, A)")
    for clone in (copy.deepcopy(dim), pickle.loads(pickle.dumps(dim))):
        assert evaluate(clone, {"T": 17, "A": 9}) == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "found the end"),
        ("T +", "found the end"),
        ("T / 2", "division is `//`"),
        ("T ** 2", "found `*`"),
        ("abs(T)", "no function"),
        ("min(T)", "2 to 16 arguments"),
        ("T // 0", "divides by zero"),
        ("(T", "expected `)`"),
        ("²", "a number or a symbol"),
        ("(" * 100 + "T" + ")" * 100, "limit of 16 levels"),
        ("T+" * 600 + "T", "limit of 1000 characters"),
        ("*".join(f"(A{i}+B{i})" for i in range(40)), "limit of 64 terms"),
        ("9" * 30, "limit of 64 bits"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_text_names_its_cause(text, cause):
    with pytest.raises(DimSyntaxError) as raised:
        parse_dim(text)
    assert cause in str(raised.value)
