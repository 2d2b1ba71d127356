"""A folded graph gives what onnxruntime gives for the graph as it was."""

from contextlib import suppress

import numpy as np
import onnx
from hypothesis import given, note
from hypothesis import strategies as st

from corpus.oracle import RUN_ERRORS, breaks_an_assumption, random_feeds, runner, session
from remodeler.dims import substitute
from remodeler.onnxgraph.folding.fold import fold
from remodeler.onnxgraph.shapes.infer import infer_shapes
from tests.onnxgraph.shapes.random_graphs import SYMBOLS, graphs

some_sizes = st.fixed_dictionaries(dict.fromkeys(SYMBOLS, st.integers(1, 12)))
OF_THE_DATA = {"NonZero", "If", "Loop", "SplitToSequence"}


@given(
    graphs(),
    st.just(SYMBOLS) | st.sets(st.sampled_from(SYMBOLS)),
    st.lists(some_sizes, min_size=3, max_size=3),
)
def test_folding_changes_no_result(graph, pinned, other_sizes):
    model, witness = graph
    pins = {name: witness[name] for name in pinned}
    inference = infer_shapes(model)
    shapes = {n: [substitute(dim, pins) for dim in v.shape] for n, v in inference.inputs.items()}
    # More outputs than the last, since most random nodes lead nowhere.
    last = model.graph.output[0].name
    for name, value in inference.graph.values.items():
        is_made = any(name in node.output for node in model.graph.node)
        if is_made and name != last and value.dtype == 1 and getattr(value, "length", 0) == 0:
            model.graph.output.append(onnx.helper.make_tensor_value_info(name, 1, None))
    folded = onnx.ModelProto.FromString(model.SerializeToString())
    fold(folded, shapes, dict.fromkeys(SYMBOLS, (1, 12)))
    note(f"{onnx.printer.to_text(model)}\n{pins}\n{onnx.printer.to_text(folded)}")
    has_loop = any(node.op_type == "Loop" for node in model.graph.node)
    before, after = runner(model), session(folded)
    for sizes in (witness, *other_sizes):
        feeds = random_feeds(inference, sizes | pins)
        truth = None
        with suppress(*RUN_ERRORS):
            truth = before(feeds)
        if truth is not None and not breaks_an_assumption(inference, truth):
            for info, got in zip(model.graph.output, after.run(None, feeds), strict=True):
                # onnxruntime guesses the rank of what a Loop of no trips stacks.
                if got.size or truth[info.name].size or not has_loop:
                    np.testing.assert_array_equal(got, truth[info.name], strict=True)
    left = {node.op_type for node in folded.graph.node}
    if len(pins) == len(SYMBOLS) and OF_THE_DATA.isdisjoint(n.op_type for n in model.graph.node):
        assert left.isdisjoint({"Shape", "Size", "Range", "ConstantOfShape"})
