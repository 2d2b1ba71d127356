import onnx
import pytest
from hypothesis import assume, given, note, reject, settings
from hypothesis import strategies as st
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from corpus.oracle import RUN_ERRORS
from remodeler.backends.nnef.document import compose
from remodeler.ir.passes.pipeline import optimise
from tests.backends.nnef.families import FAMILIES, Case
from tests.backends.nnef.running import document_of, loaded
from tests.ir.random_graphs import models
from tests.ir.running import assert_same, noise, reference, session_of


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
@settings(max_examples=settings.default.max_examples // 4)
@given(st.randoms(use_true_random=True))
def test_tract_gives_what_onnxruntime_gives(family, random):
    family(case := Case(random))
    model, feeds = case.model(), list(case.feeds())
    note(onnx.printer.to_text(model))
    try:
        peer = reference(model)
        expected = [peer.run(None, inputs) for inputs in feeds]
    except (NoKernel, *RUN_ERRORS):  # it has no kernel for many dtypes
        reject()
    document = document_of(model)
    note(document.text)
    with loaded(document) as run:
        for inputs, outputs in zip(feeds, expected, strict=True):
            is_coarse = any(array.dtype == "float16" for array in inputs.values())
            assert_same(run(*inputs.values()), outputs, 1e-2 if is_coarse else 1e-4)


@settings(max_examples=settings.default.max_examples // 4)
@given(models("float32"))
def test_tract_gives_what_the_ir_gives_for_a_whole_graph(model):
    """tract's optimiser moves and merges ops, so each may be right alone and wrong in company."""
    assume(not any(node.op.subgraphs for node in model.graph.nodes))
    optimise(model, skip=("layout",))
    session, document = session_of(model), compose(model)
    note(document.text)
    with loaded(document) as run:
        for x in (noise(1, 4, 3, 4), noise(2, 4, 6, 4)):
            assert_same(run(x), session.run({"x": x}).values(), 1e-3)
