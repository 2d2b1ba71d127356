from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remodeler.dims import parse_dim
from remodeler.dims.conditions import Comparison, all_of, any_of, holds, negated
from remodeler.dims.search import Undecided, find_sizes, first_passing
from remodeler.model.sizes import SymbolRange

FORMS = ["A", "B", "A*B", "A%3", "(A+1)//2", "(B+3)//4", "min(A, 9)", "A//B", "(A+B)%4", "2*A"]
JOINS = st.sampled_from([all_of, all_of, any_of])
dims = st.builds(
    lambda a, b, k, c: parse_dim(f"{a} - {k}*({b}) - {c}"),
    *[st.sampled_from(FORMS)] * 2,
    st.integers(-2, 2),
    st.integers(-3, 20),
)
conditions = st.recursive(
    st.builds(Comparison, dims, st.sampled_from([">=", "==", "!="])),
    lambda inner: st.builds(lambda join, parts: join(parts), JOINS, st.lists(inner, max_size=3)),
    max_leaves=6,
)
ranges = st.one_of(
    st.builds(
        SymbolRange, min=st.integers(1, 6), max=st.integers(9, 30), multiple_of=st.integers(1, 3)
    ),
    st.builds(SymbolRange, values=st.lists(st.integers(1, 30), min_size=1, max_size=4)),
)


@given(st.lists(conditions, max_size=3).map(all_of), ranges, ranges, st.integers(0, 40))
def test_it_agrees_with_trying_every_size(condition, a, b, near):
    allowed = [{"A": x, "B": y} for x, y in product(range(31), repeat=2)]
    allowed = [sizes for sizes in allowed if a.allows(sizes["A"]) and b.allows(sizes["B"])]
    good = [sizes for sizes in allowed if holds(condition, sizes)]
    found = find_sizes(condition, {"A": a, "B": b}, {"A": near})
    assert found in good if good else found is None
    assert not any(holds(negated(condition), sizes) for sizes in good)


def search(*texts, **ranges):
    split = (text.rpartition(" ") for text in texts)
    condition = all_of(Comparison(parse_dim(dim), relation) for dim, _, relation in split)
    own = {name: SymbolRange(**ranges.get(name, {})) for name in "ST"}
    return find_sizes(condition, own, {"S": 50, "T": 50})


def test_it_finds_sizes_far_from_the_wish():
    assert search("T - 100*S >=") == {"S": 50, "T": 5000}
    assert search("T%4096 ==") == {"S": 50, "T": 4096}
    assert search("T - 10000000 >=", "S - T ==") == {"S": 10**7, "T": 10**7}
    assert search("T*T - 1000000 >=")["T"] == 1000
    assert search("T - 39999 >=", T={"values": range(1, 40001)})["T"] == 39999


@pytest.mark.parametrize(
    "texts",
    [
        ["T%2 - 1 ==", "T%4 =="],
        ["T - S >=", "S - T - 1 >="],
        ["T - 2*S >=", "S - T >="],
        ["T%32 ==", "2*((T+31)//32) - (T+15)//16 !="],
        ["T - S ==", "(T+1)//2 - (S+1)//2 !="],
        ["2*T - 2*S - 1 =="],
        ["T - S >=", "S - T >=", "S - T !="],
    ],
)
def test_it_rules_out_all_of_an_endless_range(texts):
    assert search(*texts) is None


def test_it_says_where_it_cannot_decide():
    with pytest.raises(Undecided):
        search("T*T - 2*S*S ==")


def test_bisection_runs_either_way():
    assert first_passing(lambda n: n >= 9, 1, 64) == 9
    assert first_passing(lambda n: n <= 512, 4000, 64) == 512


def test_cases_that_exhaust_each_other_leave_no_sizes_whatever_their_arithmetic():
    area = Comparison(parse_dim("(A//14)*(B//14) - 1369"), "==")
    square = Comparison(parse_dim("A - B"), "==")
    large = Comparison(parse_dim("16*(A//14)*(B//14) - 17"))
    paths = [negated(area), all_of([area, square]), all_of([area, negated(square), large])]
    sides = dict.fromkeys("AB", SymbolRange(min=14))
    assert find_sizes(all_of(map(negated, paths)), sides, effort=100) is None
