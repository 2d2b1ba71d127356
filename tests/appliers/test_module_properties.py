"""The wrapper, against a reference that is written from the registry and knows nothing of plans."""

from math import prod

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

import remodeler as rm
from remodeler.appliers.binding import bind
from remodeler.appliers.examples import Examples
from remodeler.appliers.pytorch.call import Call
from remodeler.appliers.pytorch.module import wrap
from remodeler.dims import evaluate, name_of, symbols_of
from remodeler.testing import registries, signatures, sizes


def real_shape(tensor, sizes):
    return [2 if dim is None else evaluate(dim, sizes) for dim in tensor.shape]


class Mixer(torch.nn.Module):
    """Has the given signature. Every output depends on each value's place in each input."""

    def __init__(self, signature):
        super().__init__()
        self.signature = signature

    def forward(self, *inputs):
        found, total = {}, 0
        for i, (tensor, x) in enumerate(zip(self.signature.inputs, inputs, strict=True)):
            assert x.dtype == getattr(torch, tensor.dtype)
            found |= {name_of(dim): size for dim, size in zip(tensor.shape, x.shape, strict=True)}
            total += (x.flatten().double() * (i + 1 + torch.arange(x.numel()) % 7)).sum()
        assert [list(x.shape) for x in inputs] == [
            real_shape(t, found) for t in self.signature.inputs
        ]
        shapes = [real_shape(tensor, found) for tensor in self.signature.outputs]
        return [
            (total + i + torch.arange(prod(shape))).reshape(shape).to(getattr(torch, tensor.dtype))
            for i, (tensor, shape) in enumerate(zip(self.signature.outputs, shapes, strict=True))
        ]


def reference(model, rules, boundary, final_sizes):
    raw = model.signature
    target = {s: t for t, sources in rules.renamed_symbols.items() for s in sources}

    def canonical(name):
        return target.get(name, name)

    blocks = rules.inputs.values()
    collapsed = {canonical(name) for block in blocks for name in block.collapse_dims}
    known = {canonical(n): size for block in blocks for n, size in block.eval_symbols.items()}
    known |= dict.fromkeys(collapsed, 1) | final_sizes
    size = {name: known[canonical(name)] for name in raw.input_symbols}

    given, inputs = list(boundary), []
    for tensor in raw.inputs:
        block, shape = rules.inputs[tensor.name], real_shape(tensor, size)
        if block.bind_scalar_to_dim_size:
            x = torch.full(shape, known[canonical(block.bind_scalar_to_dim_size.split(".")[-1])])
        elif block.constant is not None:
            x = torch.tensor(block.constant).expand(shape)
        else:
            x = given.pop(0).reshape(shape)
        inputs.append(x.to(getattr(torch, tensor.dtype)))

    names = [*raw.input_symbols, *target.values()]
    batches = {canonical(n) for n in names if n.endswith("BATCH")} & collapsed
    results = {t.name: (t, y) for t, y in zip(raw.outputs, model(*inputs), strict=True)}
    for name in rules.outputs_keep or results:
        (tensor, y), block = results[name], rules.outputs[name]
        axes = block.collapse_dims
        if axes is None:
            used = [set(map(canonical, symbols_of(dim))) for dim in tensor.shape]
            axes = [
                i for i, each in enumerate(used) if each and each <= batches and y.shape[i] == 1
            ]
        y = torch.from_numpy(y.numpy().squeeze(tuple(axes)))
        yield y.to(getattr(torch, block.dtype or tensor.dtype))


@given(signatures(max_subnets=1), st.data())
def test_the_wrapper_has_the_final_signature_and_the_references_values(model, data):
    (raw,) = model
    registry = data.draw(registries(model))
    plan = bind(rm.plan_from_registry(registry), model)[raw.name]
    module = Mixer(raw)
    arrays = [
        np.ones(real_shape(t, dict.fromkeys(raw.input_symbols, 2)), t.dtype) for t in raw.inputs
    ]
    call = Call(module, tuple(map(torch.from_numpy, arrays)))
    wrapped = wrap(module, call, Examples(raw, arrays), plan)

    chosen = data.draw(sizes(plan.final))
    random = torch.Generator().manual_seed(0)
    boundary = [
        torch.randint(0, 9, real_shape(t, chosen), generator=random).to(getattr(torch, t.dtype))
        for t in plan.final.inputs
    ]
    outputs = wrapped(*boundary)
    due = [(real_shape(t, chosen), getattr(torch, t.dtype)) for t in plan.final.outputs]
    assert [(list(y.shape), y.dtype) for y in outputs] == due
    expected = tuple(reference(module, registry.subnets[raw.name], boundary, chosen))
    torch.testing.assert_close(outputs, expected, rtol=0, atol=0)
    assert len(wrapped(*wrapped.input_example())) == len(due)
