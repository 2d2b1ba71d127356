"""Each applier, under random registries, against a reference that is written from the manual."""

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from onnx import helper
from onnx.reference import ReferenceEvaluator

import remodeler as rm
from remodeler.appliers.arrays import at_boundary, at_model, expected_outputs
from remodeler.appliers.binding import bind
from remodeler.appliers.examples import Examples
from remodeler.appliers.onnx.graph import remodel_graph
from remodeler.appliers.pytorch.call import Call
from remodeler.appliers.pytorch.module import wrap
from remodeler.appliers.pytorch.tensors import to_array, to_tensor
from remodeler.onnxgraph.graph.builder import element_type
from remodeler.testing import registries, signatures, sizes
from tests.appliers.reference import Reference, keys_of, real_shape

CPU = torch.device("cpu")


def drawn(random, shape, dtype, other):
    """Values of both signs and of mixed magnitudes, which a cast to `other` can hold too."""
    is_float = "float" in dtype
    decades = 3 if is_float and "float" in other else 2
    x = 10 ** random.uniform(-3 if is_float else -0.5, decades, shape)
    if not any(each.startswith("uint") for each in (dtype, other)):
        x = x * random.choice([-1, 1], shape)
    x = np.where(random.random(shape) < 0.1, 0, x)
    return np.asarray(x if is_float else np.trunc(x)).astype(dtype)


def assert_close(got, expected, dtypes, scale):
    """Within a few roundings of the narrowest float. `scale` is the size of terms that cancel."""
    floats = [ml_dtypes.finfo(dtype) for dtype in dtypes if "float" in dtype]
    rounding = 4 * max((float(each.eps) for each in floats), default=0)
    smallest = max((float(each.smallest_subnormal) for each in floats), default=0)
    np.testing.assert_allclose(
        got.astype(float), expected.astype(float), rounding, rounding * scale + smallest
    )


class Case:
    """Random values for the boundary and for the model's results, and what each must become."""

    def __init__(self, raw, data):
        registry = data.draw(registries([raw], variants=False))
        self.plan = bind(rm.plan_from_registry(registry), [raw])[raw.name]
        self.sizes = data.draw(sizes(self.plan.final))
        reference = Reference(raw, registry.to_dict()[raw.name], self.sizes)
        random = np.random.default_rng(data.draw(st.integers(0, 2**16)))

        def values(tensors, sizes, others):
            shapes = [real_shape(tensor, sizes) for tensor in tensors]
            assume(all(np.prod(shape) < 20_000 for shape in shapes))
            return [
                drawn(random, shape, t.dtype, others.get(t.name, t.dtype))
                for t, shape in zip(tensors, shapes, strict=True)
            ]

        inner = {t.outer.name: t.inner.dtype for t in self.plan.inputs if t.outer}
        outer = {t.inner.name: t.outer.dtype for _, t in self.plan.kept}
        self.reference = reference
        self.boundary = values(self.plan.final.inputs, self.sizes, inner)
        self.results = values(raw.outputs, reference.sizes, outer)
        for i, own in self.plan.derived:  # torch breaks a tie as it likes
            shape = self.results[i].shape
            order = random.permuted(np.broadcast_to(np.arange(shape[-1]), shape), axis=-1)
            is_ranked = own.outer.postprocess
            untied = order if is_ranked else random.uniform(0, 1.5, shape)
            self.results[i] = untied.astype(self.results[i].dtype)
        self.inputs = list(reference.inputs(self.boundary))
        self.outputs = list(reference.outputs(self.results))

    def judge(self, inputs, outputs, is_cast=True):
        for got, due, own in zip(inputs, self.inputs, self.plan.inputs, strict=True):
            assert (got.dtype, got.shape) == (due.dtype, due.shape)
            # `normalize` subtracts up to 4 / 0.25.
            scale = 16 if self.reference.keys[own.inner.name].get("normalize") else 0
            if own.outer and own.outer.resize:  # the libraries compute in float32
                largest = np.abs(self.boundary[own.slot].astype(float)).max(initial=7)
                slack = 2e-5 * largest * max(scale, 1) + ("int" in own.inner.dtype)
                due = np.where(np.abs(got.astype(float) - due.astype(float)) <= slack, got, due)
            assert_close(got, due, [own.inner.dtype], scale)
        for got, due, (_, own) in zip(outputs, self.outputs, self.plan.kept, strict=True):
            outer = own.outer
            assert got.shape == due.shape
            assert all(
                dim is None or size == real
                for dim, size, real in zip(
                    outer.shape, real_shape(outer, self.sizes), got.shape, strict=True
                )
            )
            assert not is_cast or got.dtype.name == outer.dtype
            # A fraction near a whole number may be cut either way.
            if not is_cast or "float" in outer.dtype or due.dtype.kind != "f":
                due = due.astype(got.dtype) if is_cast else due
                keys = keys_of(self.reference.block["outputs"], own.inner.name)
                scale = 1 if keys.get("postprocess") else 0
                if "mean" in str(keys.get("postprocess")):
                    scale = 1000  # the largest that is drawn
                if own.inner.name == "found":
                    scale = 100
                assert_close(got, due, [own.inner.dtype, got.dtype.name], scale)


cases = given(signatures(max_subnets=1), st.data())


@cases
def test_arrays(model, data):
    case = Case(model[0], data)
    inputs = at_model(case.plan, case.boundary, case.sizes)
    case.judge(inputs, expected_outputs(case.plan, case.results, case.sizes, inputs), is_cast=False)
    if any(tensor.resize for tensor in case.plan.final.inputs):
        return  # which cannot be undone
    back = at_boundary(case.plan, inputs, exact=[t.name for t in model[0].inputs])
    again = at_model(case.plan, back, case.sizes)
    case.judge(again, expected_outputs(case.plan, case.results, case.sizes, again), is_cast=False)


class Stub(torch.nn.Module):
    def forward(self, *inputs):
        self.got = list(map(to_array, inputs))
        return [to_tensor(result, CPU) for result in self.results]


@cases
def test_the_torch_module(model, data):
    case, module = Case(model[0], data), Stub()
    module.results = case.results
    call = Call(module, tuple(to_tensor(array, CPU) for array in case.inputs))
    wrapped = wrap(module, call, Examples(model[0], case.inputs), case.plan)
    outputs = wrapped(*(to_tensor(array, CPU) for array in case.boundary))
    case.judge(module.got, list(map(to_array, outputs)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning:onnx.reference.ops.op_sigmoid")
@cases
def test_the_onnx_graph(model, data):
    """The graph hands its inputs to an op that notes them, and that gives the results."""
    raw = model[0]
    assume({t.name for t in raw.inputs}.isdisjoint(t.name for t in raw.outputs))
    case, got = Case(raw, data), []

    class Stub(onnx.reference.op_run.OpRun):
        op_domain = "test"

        def _run(self, *inputs):
            got.extend(inputs)
            return tuple(case.results)

    def infos(tensors):
        return [helper.make_tensor_value_info(t.name, element_type(t.dtype), None) for t in tensors]

    names = ([t.name for t in side] for side in (raw.inputs, raw.outputs))
    node = helper.make_node("Stub", *names, domain="test")
    graph = helper.make_graph([node], "g", infos(raw.inputs), infos(raw.outputs))
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("test", 1)]
    edited = remodel_graph(helper.make_model(graph, opset_imports=opsets), case.plan)
    feeds = {info.name: x for info, x in zip(edited.graph.input, case.boundary, strict=True)}
    outputs = ReferenceEvaluator(edited, new_ops=[Stub]).run(None, feeds)
    case.judge(got, list(map(np.asarray, outputs)))
    stored = {entry.key: entry.value for entry in edited.metadata_props}
    assert case.plan.final.metadata.items() <= stored.items()
