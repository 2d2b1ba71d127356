"""Each use of torch's private API. A failure here names what a new torch has changed."""

import ast
import math
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from remodeler import torch_internals as internals
from tests.patched_threads import elsewhere
from tests.support import ROOT


def test_no_other_file_uses_a_private_name_of_torch():
    def names(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{each.name}" for each in node.names)
            elif isinstance(node, ast.Attribute | ast.Import):
                yield ast.unparse(node).removeprefix("import ")

    found = {
        (path.name, name)
        for path in (ROOT / "remodeler").rglob("*.py")
        for name in names(ast.parse(path.read_bytes()))
        if re.match(r"torch(\.\w+)*\._[A-Za-z]", name)
    }
    assert {file for file, _ in found} == {"torch_internals.py"}


def test_pytree():
    leaves, structure = internals.pytree.tree_flatten({"a": (1, 2)})
    assert internals.pytree.tree_unflatten(leaves, structure) == {"a": (1, 2)}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_is_jit_tracing():
    traced = torch.jit.trace(
        lambda x: x + int(internals.is_jit_tracing()), torch.zeros(1), check_trace=False
    )
    assert traced(torch.zeros(1)) == 1 and not internals.is_jit_tracing()


def test_is_sole_owner():
    weight = nn.Linear(4, 4).weight
    assert internals.is_sole_owner(weight)
    for share in (lambda: weight[0], lambda: weight.detach().numpy()):
        kept = share()
        assert not internals.is_sole_owner(weight)
        del kept


def test_assume():
    with pytest.raises(RuntimeError):
        internals.assume(False)


def test_write_count_and_viewed_tensor():
    tensor = torch.zeros(3)
    tensor[1:].add_(1)
    assert internals.write_count(tensor) == 1 and internals.viewed_tensor(tensor[1:]) is tensor


def test_the_tables_and_hooks_of_a_module():
    module = nn.Sequential(layer := nn.BatchNorm1d(1))
    assert internals.children_of(module) == {"0": layer}
    assert {"weight", "running_mean"} <= {key for t in internals.own_tables(layer) for key in t}
    assert not internals.has_forward_hooks(layer)
    layer.register_forward_hook(print)
    assert internals.has_forward_hooks(layer)


def test_without_compile():
    assert internals.without_compile(torch.compile(module := nn.ReLU())) is module


def test_no_graph_dump(capfd):
    with internals.no_graph_dump():
        torch._C._jit_onnx_log("a graph")
    assert "a graph" not in "".join(capfd.readouterr())


def test_recurrence_as_loops_and_guards_behind():
    class Module(nn.GRU):
        def forward(self, x):
            return super().forward(x)[0] if x.shape[0] < 50 else x

    with internals.recurrence_as_loops():
        shapes = ({0: torch.export.Dim.AUTO},)
        program = torch.export.export(Module(2, 2), (torch.ones(5, 1, 2),), dynamic_shapes=shapes)
    (size,) = (node.meta["val"].shape[0] for node in program.graph.nodes if node.name == "x")
    assert f"{size} < 50" in map(str, internals.guards_behind(size))


def test_exporters_confined():
    class Asking(nn.Module):
        def forward(self, x):
            seen.extend([ask(), elsewhere(ask)])
            elsewhere(lambda: drawn.append(torch.rand(()).item()))
            assert elsewhere(lambda: layer(ones).tolist()) == [1, 1]
            return x + 1

    def ask():
        return torch.compiler.is_exporting(), repr(math.pow(2, 3))

    seen, drawn, layer, ones = [], [], nn.ReLU(), torch.ones(2)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int)
        with internals.exporters_confined():
            state = torch.get_rng_state()
            torch.export.export(Asking(), (ones,))
            torch.set_rng_state(state)  # as torch's compiler does
    assert seen == [(True, "8"), (False, "8.0")] and torch.rand(()).item() not in drawn


def test_masks_as_given():
    mask = nn.Transformer.generate_square_subsequent_mask(3)
    with internals.masks_as_given():
        assert not nn.modules.transformer._detect_is_causal_mask(mask, None, 3)
    assert nn.modules.transformer._detect_is_causal_mask(mask, None, 3)


def test_size_range():
    assert 2**40 in internals.size_range(2, None) and 9 not in internals.size_range(2, 8)


def test_symbolic_sizes_hear_every_question():
    heard = []
    sizes = internals.SymbolicSizes(lambda *asked: heard.append(tuple(map(str, asked))) or True)
    past, other = sizes.size("P", 5, may_be_empty=True), sizes.size("Q", 5, may_be_empty=False)
    with sizes.tracing():
        tensor = torch.empty(past, 1, other)
        doubled = nn.functional.interpolate(tensor, scale_factor=2)
    assert internals.is_fake(tensor) and not internals.is_fake(torch.ones(1))
    assert internals.example_of(doubled.shape[2]) == 10
    assert internals.expression_of(doubled.shape[2]).free_symbols
    heard.clear()
    assert past > 0 and past != 1
    assert heard == [(f"{past} > 0", "True"), (f"Ne({past}, 1)", "True")]
    assert internals.is_known(past >= 0) and not internals.is_known(past > 9)
    assert past == other and sizes.replacements == 1
    assert len({sizes.settled(internals.expression_of(size)) for size in (past, other)}) == 1
    with pytest.raises(Exception) as raised, sizes.tracing():
        bool(tensor.nonzero().shape[0] == 3)
    assert internals.is_question_about_values(raised.value)


def test_a_trace_can_be_paused_and_rebound():
    def forward(x):
        with internals.untraced():
            other = x * 5
        internals.stand_for(other, x + 1)
        assert internals.shares_memory(x, x[0]) and not internals.shares_memory(x, other)
        return other * 2

    traced = torch.jit.trace(forward, torch.zeros(2), check_trace=False)
    assert traced(torch.ones(2)).tolist() == [4, 4]


def test_writes_to_views_are_told_from_other_writes():
    def forward(x):
        y = (x * 2).add_(1)
        y[0].neg_()
        return y

    assert internals.writes_to_views(torch.jit.trace(forward, torch.ones(2))) == ["aten::neg_"]


def test_a_padded_size_is_a_plain_multiple_and_splits_into_windows():
    sizes = internals.SymbolicSizes(lambda question, answer: True)
    length = sizes.size("T", 30, may_be_empty=False)
    with internals.plain_size_algebra(), sizes.tracing():
        padded = length + (7 - length % 7) % 7
        windows = torch.empty(padded, 4).view(-1, 7, 4)
    count, name = map(internals.expression_of, (windows.shape[0], length))
    assert "Mod" not in str(count)
    assert all(count.subs(name, n) == math.ceil(n / 7) for n in range(30))


def test_remembered_sizes_follow_what_a_trace_learns_later():
    sizes = internals.SymbolicSizes(lambda *_: True)
    with internals.plain_size_algebra():
        a, b = (sizes.size(name, 5, may_be_empty=False) for name in "AB")
        first, again = a * 2 + b, a * 2 + b
        assert first.node is not again.node
        assert internals.expression_of(first) == internals.expression_of(again)
        assert not internals.is_known(a - b == 0)
        internals.assume(a == b)
        assert internals.is_known(a - b == 0)


@pytest.mark.routes
@pytest.mark.filterwarnings("ignore")
def test_the_lean_exporter_writes_the_same_graph():
    class Mixed(torch.nn.Linear):
        def forward(self, x, counts):
            y = torch.where(counts > 1.5, super().forward(x), counts) / counts.sum()
            return torch.fft.rfft(y).abs().half().sum() + 1, y.reshape(-1, 2).clamp(max=1)

    module, example = Mixed(4, 4).eval(), (torch.ones(3, 4), torch.ones(3, 4, dtype=torch.int32))

    def graph():
        shapes = ({0: torch.export.Dim.AUTO},) * 2
        model = torch.onnx.export(module, example, dynamic_shapes=shapes, verbose=False).model
        return [(node.op_type, str(node.attributes), node.outputs[0].dtype) for node in model.graph]

    with internals.plain_size_algebra(), internals.lean_onnx_exporter():
        lean = graph()
    assert lean == graph()
