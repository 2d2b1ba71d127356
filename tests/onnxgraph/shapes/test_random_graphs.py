from contextlib import suppress

from hypothesis import given, note, settings
from hypothesis import strategies as st
from onnx import printer

from corpus.oracle import RUN_ERRORS, breaks_an_assumption, mistakes, random_feeds, runner
from remodeler.onnxgraph.shapes.infer import infer_shapes
from remodeler.onnxgraph.shapes.write import write_shapes
from tests.onnxgraph.shapes.random_graphs import SYMBOLS, graphs

other_sizes = st.lists(
    st.fixed_dictionaries(dict.fromkeys(SYMBOLS, st.integers(0, 12))), min_size=6, max_size=6
)


@settings(max_examples=max(300, settings.default.max_examples))
@given(graphs(), other_sizes)
def test_inferred_shapes_are_onnxruntimes(graph, other_sizes):
    model, witness = graph
    note(printer.to_text(model))
    inference = infer_shapes(model)
    write_shapes(model, inference)
    run = runner(model)
    truths = [run(random_feeds(inference, witness))]
    for sizes in other_sizes:
        with suppress(*RUN_ERRORS):
            truths.append(run(random_feeds(inference, sizes)))
    assert not [warning for warning in inference.warnings if "rule failed" in warning]
    for truth in truths:
        if not breaks_an_assumption(inference, truth):
            assert mistakes(inference, truth) == []
