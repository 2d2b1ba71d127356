import pytest

from tests.ir.backend_cases import cases, passes

pytestmark = pytest.mark.models  # each form takes a third of a minute


@pytest.mark.parametrize(("form", "least"), [("fed", 1358), ("stored", 1516), ("dynamic", 1500)])
def test_each_node_case_passes_or_is_refused(form, least):
    passed, wrong = 0, {}
    for case in cases():
        try:
            passed += passes(case, form)
        except Exception as error:
            wrong[case.name] = error
    print(f"{form}: {passed} of {len(cases())} pass")
    assert wrong == {}
    assert passed >= least
