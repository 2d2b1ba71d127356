import pytest

from tests.backends.nnef.backend_cases import outcome
from tests.ir.backend_cases import cases

pytestmark = pytest.mark.models  # each form takes most of a minute


@pytest.mark.parametrize(("form", "least"), [("static", 1460), ("dynamic", 1453), ("fed", 1302)])
def test_each_node_case_passes_or_is_refused(form, least):
    outcomes, wrong = [], {}
    for case in cases():
        try:
            outcomes.append(outcome(case, form))
        except Exception as error:
            wrong[case.name] = error
    print(form, {kind: outcomes.count(kind) for kind in sorted(set(outcomes))})
    assert wrong == {}
    assert outcomes.count("passed") >= least
