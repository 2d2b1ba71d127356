"""`check` and `export` ask one search whether the assertions leave any size."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import remodeler as rm
from remodeler.appliers.binding import bind
from remodeler.contracts.allowed_sizes import default_sizes
from remodeler.contracts.contract import Contract
from tests.support import signature

MODEL = [signature("x: [T, S]")]


def rules(*assertions, **keys):
    return {"net": {"extensions": [f"tract_assert {each}" for each in assertions], **keys}}


def codes(registry):
    return [found.code for found in rm.check(registry, MODEL)]


def export_sizes(registry):
    plan = rm.plan_from_registry(rm.Registry.model_validate(registry))
    return default_sizes(Contract(bind(plan, MODEL)["net"].final), {"T": 7, "S": 64})


@pytest.mark.parametrize(
    ("registry", "said"),
    [
        (rules("T%2==1", symbols={"T": {"multiple_of": 2}}), "in steps of 2"),
        (rules("S<=99", "T>S", "S>T", "T<=99"), "together with `tract_assert T>S`"),
        (rules("T%4==1", "T%2==0"), "together with"),
        (rules("T+S==9", "T==S", enumerated_sizes=[{"T": 4}, {"T": 5}]), "enumerated"),
    ],
)
def test_a_contradiction_is_one_error(registry, said):
    (found,) = rm.check(registry, MODEL)
    assert found.code == "false-assertion" and said in found.message


@pytest.mark.parametrize("assertion", ["T>=100*S", "T+S>=5000", "T%4096==0"])
def test_an_export_finds_far_sizes(assertion):
    assert codes(rules(assertion)) == []
    assert eval(assertion, export_sizes(rules(assertion)))


def test_it_says_where_it_cannot_decide(monkeypatch):
    monkeypatch.setattr("remodeler.contracts.allowed_sizes.EFFORT", 500)
    hard = "(T+1)*(S+1)==1000003*1000033"
    assert codes(rules(hard)) == ["undecided-assertions"]
    told = rules(hard, symbols={"T": {"default": 1000002}, "S": {"default": 1000032}})
    assert (codes(told), export_sizes(told)) == ([], {"T": 1000002, "S": 1000032})


def test_long_lists():
    odd = {"T": {"values": list(range(1, 80_000, 2))}}
    assert codes(rules("T%2==0", symbols=odd)) == ["false-assertion"]
    rows = [{"T": size} for size in range(1, 1000)]
    many = rules(*(f"T+S<={9000 + i}" for i in range(1000)), enumerated_sizes=rows)
    assert codes(many) == ["limit-exceeded"]


TERMS = st.sampled_from(["T", "S", "T+S", "2*T", "T%4", "S%3", "T//2", "T*S", "3", "8", "S+5"])
ASSERTIONS = st.tuples(TERMS, st.sampled_from(["<=", "==", ">"]), TERMS).map("".join)


@settings(max_examples=150)
@given(st.lists(ASSERTIONS, min_size=1, max_size=3, unique=True), st.integers(1, 3))
def test_check_passes_just_where_sizes_exist(assertions, step):
    registry = rules(*assertions, symbols={"T": {"max": 12, "multiple_of": step}, "S": {"max": 9}})
    every = ({"T": t, "S": s} for t, s in product(range(step, 13, step), range(1, 10)))
    kept = [sizes for sizes in every if all(eval(each, dict(sizes)) for each in assertions)]
    assert (codes(registry) == []) == bool(kept)
    if kept:
        assert export_sizes(registry) in kept
