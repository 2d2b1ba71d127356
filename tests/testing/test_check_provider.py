from types import SimpleNamespace

import pytest

import remodeler as rm
from remodeler.testing import check_provider
from tests.support import FIXTURES


class LockProvider:
    """A provider written against the public API alone."""

    def accepts(self, model):
        return isinstance(model, dict)

    def load(self, model):
        return model

    def discover_signatures(self, model, stage=rm.Stage.RAW, *, plan=None):
        return rm.remodel_signatures(model.values(), stage, plan)

    def apply(self, model, plan):
        return {
            s.name: SimpleNamespace(
                input_names=[t.name for t in s.inputs], output_names=[t.name for t in s.outputs]
            )
            for s in rm.remodel_signatures(model.values(), rm.Stage.FINAL, plan)
        }


class IgnoresTheStage(LockProvider):
    def discover_signatures(self, model, stage=rm.Stage.RAW, *, plan=None):
        return list(model.values())


class IgnoresThePlan(LockProvider):
    def apply(self, model, plan):
        return super().apply(model, None)


def model(name):
    return {each.name: each for each in rm.load_signatures(FIXTURES / name)}


@pytest.mark.parametrize("lock", ["asr.lock.json", "mixed.lock.json", "v1/shapes.lock.json"])
def test_a_good_provider_passes(lock):
    check_provider(LockProvider(), model(lock))


@pytest.mark.routes
@pytest.mark.parametrize(
    ("provider", "breach"),
    [(IgnoresTheStage, "stage collapsed"), (IgnoresThePlan, "_names"), (object, "lacks a method")],
)
def test_a_bad_provider_fails(provider, breach):
    with pytest.raises((AssertionError, ExceptionGroup)) as raised:
        check_provider(provider(), model("v1/shapes.lock.json"))
    assert breach in str(raised.value)
