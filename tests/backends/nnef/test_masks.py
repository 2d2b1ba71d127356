"""Attention masks, and the sums that count them."""

import numpy as np
import onnx
import pytest
import tract

from tests.backends.nnef.running import exported

BAND = """<ir_version: 10, opset_import: ["": 20]>
g (float[PAST] past, float[SEQ] x) => (float[SEQ, ?] y)
<int64 zero = {0}, int64 one = {1}, int64 three = {3}, int64[1] last = {1}, float none = {0}> {
    all = Concat<axis = 0>(past, x)
    seen = Size(past) total = Size(all)
    keys = Range(zero, total, one)
    places = Range(seen, total, one)
    queries = Unsqueeze(places, last)
    edge = Sub(queries, three)
    near = %s(keys, edge)
    y = Where(near, all, none)
}"""


@pytest.mark.parametrize("relation", ["Greater", "GreaterOrEqual", "Less", "LessOrEqual"])
def test_a_sliding_window_over_a_cache(tmp_path, relation):
    result = exported(onnx.parser.parse_model(BAND % relation), tmp_path)
    assert len(result.verification.sizes) > 3


def test_a_sum_of_integers_keeps_all_64_bits(tmp_path):
    text = '<ir_version: 10, opset_import: ["": 20]> g (int64[N] x) => (int64[1] y)'
    result = exported(onnx.parser.parse_model(text + "{ y = ReduceSum(x) }"), tmp_path)
    runnable = tract.nnef().load(result.path).into_runnable()
    for values in ([2**31, 5], [-(2**61) - 1, 7, -(2**44)], [2**62 + 1, -3]):
        assert runnable.run([np.int64(values)])[0].to_numpy().tolist() == [sum(values)]
