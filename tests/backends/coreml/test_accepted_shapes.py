"""What `check --target coreml` accepts, coremltools converts, to exactly the admitted shapes."""

import gc
import tempfile
from itertools import product
from pathlib import Path
from unittest.mock import patch

import coremltools as ct
import numpy as np
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import remodeler as rm
from remodeler.appliers.stages import remodel_signatures
from remodeler.backends.coreml import package
from remodeler.backends.coreml.boundary import coreml_signature
from remodeler.backends.coreml.conversion import convert
from remodeler.backends.coreml.flexibility import flexibilities
from remodeler.contracts.contract import Contract
from remodeler.dims import evaluate
from remodeler.patches import silenced
from remodeler.targets.coreml_platform import DEPLOYMENT_TARGETS, platform

_LARGEST = 9
_sizes = st.sampled_from([*range(1, _LARGEST + 1), 0])
_ranges = st.one_of(
    st.fixed_dictionaries({"max": _sizes}, optional={"min": _sizes, "default": _sizes}),
    st.fixed_dictionaries({"values": st.lists(_sizes, min_size=1, max_size=7)}),
    st.fixed_dictionaries({"max": st.just(8), "multiple_of": st.sampled_from([2, 4])}),
    st.fixed_dictionaries({}, optional={"min": _sizes}),
)


@st.composite
def cases(draw):
    dims = st.sampled_from(["A", "B", "C", "A", "2*B + 1", 3])
    dtypes = st.sampled_from(["float32", "float16", "float64", "int64", "int8", "uint8", "bool"])
    inputs = [
        {"name": name, "dtype": draw(dtypes), "shape": draw(st.lists(dims, max_size=3))}
        for name in draw(
            st.lists(st.sampled_from(["x", "a.b", "_7", "state"]), min_size=1, unique=True)
        )
    ]
    outputs = [{**tensor, "name": f"y{i}"} for i, tensor in enumerate(inputs)]
    raw = rm.SubnetSignature(name="net", inputs=inputs, outputs=outputs)
    listed = [name for name in raw.input_symbols if draw(st.integers(0, 3)) == 3]
    rules = {"symbols": {name: draw(_ranges) for name in raw.input_symbols if name not in listed}}
    if listed:
        rows = st.tuples(*[_sizes] * len(listed))
        chosen = draw(st.lists(rows, min_size=1, max_size=4, unique=True))
        rules["enumerated_sizes"] = [dict(zip(listed, row, strict=True)) for row in chosen]
    target = draw(st.sampled_from(["iOS18", "iOS26", *DEPLOYMENT_TARGETS]))
    return raw, rm.Registry(subnets={"net": rules}), target


class Doubling(torch.nn.Module):
    def forward(self, *inputs):
        return tuple(2 * tensor.float() for tensor in inputs)


@settings(max_examples=50)
@given(cases())
def test_an_accepted_registry_converts(case):
    raw, registry, target = case
    found = rm.check(registry, [raw], target="coreml", deployment_target=target)
    assume(not any(each.is_error for each in found))
    where = platform(None, target)
    (final,) = remodel_signatures([raw], rm.Stage.FINAL, rm.plan_from_registry(registry))
    real = coreml_signature(final, where)
    contract = Contract(real)
    pairs = zip(real.inputs, flexibilities(contract), strict=True)
    example = tuple(torch.from_numpy(np.ones(own.default, t.dtype)) for t, own in pairs)
    # coremltools collects garbage after each conversion, which takes most of its time.
    with tempfile.TemporaryDirectory() as folder, silenced(), patch.object(gc, "collect"):
        path = Path(folder, "net.mlpackage")
        convert(torch.jit.trace(Doubling(), example), real, where, "float32", path)
        features = ct.utils.load_spec(str(path)).description.input
    declared = list(map(package.declared_flexibility, features))
    names = real.input_symbols
    grid = (
        dict(zip(names, s, strict=True)) for s in product(range(_LARGEST + 1), repeat=len(names))
    )
    admitted = {
        tuple(tuple(evaluate(dim, sizes) for dim in t.shape) for t in real.inputs)
        for sizes in grid
        if contract.objection(sizes) is None
    }
    assert tuple(own.default for own in declared) in admitted
    if count := max(len(own.listed) for own in declared):
        assert not any(own.spans for own in declared)
        assert 2 <= count <= 128
        lists = (own.listed or [own.default] * count for own in declared)
        assert set(zip(*lists, strict=True)) == admitted
        return
    for own, shapes in zip(declared, zip(*admitted, strict=True), strict=True):
        spans = own.spans or [(size, size) for size in own.default]
        for (least, greatest), sizes in zip(spans, zip(*shapes, strict=True), strict=True):
            assert (least, greatest or max(sizes)) == (min(sizes), max(sizes))
