"""Has torchao narrow the traced program, each layer to a given width.

A trial runs in torch, since lowering is slow. Only the file that is written is lowered and judged.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from torch import Tensor, nn
from torch.fx import GraphModule, Node
from torchao import quantization
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.utils import unwrap_tensor_subclass

from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.tensors import to_array, to_tensor
from remodeler.backends.executorch.conversion import traced, written
from remodeler.backends.executorch.reader import open_artifact
from remodeler.backends.mobile.layers import (
    BLOCK,
    MOST_CALIBRATING,
    Layer,
    is_cnn,
    method_for,
    units_of,
    widths_of,
)
from remodeler.backends.mobile.wrapper import traceable
from remodeler.backends.trace_inputs import copies
from remodeler.model.errors import VerificationError, cause_of
from remodeler.model.plan import SubnetPlan
from remodeler.patches import silenced
from remodeler.providers.pytorch.calls import exporting
from remodeler.providers.pytorch.source import TorchSource
from remodeler.targets.options import PhoneOptions
from remodeler.verification.measured.mixes import Mix, Unit
from remodeler.verification.subjects import Artifact, Runtime

aten = torch.ops.aten
_KINDS: dict[object, str] = {
    **dict.fromkeys((aten.conv1d.default, aten.conv2d.default), "convolution"),
    aten.linear.default: "matrix",
    aten.embedding.default: "table",
}


class ExecutorchNarrower:
    def __init__(
        self,
        source: TorchSource,
        exact: Path,
        folder: Path,
        plan: SubnetPlan,
        options: PhoneOptions,
    ) -> None:
        self._exact, self._plan = exact.replace(folder / exact.name), plan
        self._traceable = traceable(source, plan)
        self._program = traced(self._traceable, plan)
        layers = _layers_of(self._module())
        self.widths, self.method = widths_of(options), method_for(layers, options)
        # Static int8 has no kernel for a table, and torchao's dynamic one none for a convolution.
        lacking = {"static": "table", "dynamic": "convolution"}.get(self.method or "")
        self._layers = [layer for layer in layers if layer.kinds != {lacking}]
        self._is_cnn, self._calls = is_cnn(layers), list[list[Tensor]]()
        self._quantized = cache(self._quantize)

    def calibrate(self, calls: Iterable[Sequence[Array]]) -> list[Unit]:
        if self.method == "static":
            self._calls = list(map(_tensors, islice(calls, MOST_CALIBRATING)))
        return units_of(self._layers, self._plan.final.name, self.widths[0])

    def exact(self) -> Runtime:
        return open_artifact(self._exact, self._plan.final).load()

    def trial(self, mix: Mix) -> Runtime:
        module = torch.no_grad()(self._narrowed(mix).forward)
        return lambda arrays: list(map(to_array, module(*_tensors(arrays))))

    def write(self, mix: Mix, path: Path) -> Artifact:
        module, (_, example, shapes) = self._narrowed(mix), self._traceable
        path.unlink(missing_ok=True)
        try:
            with exporting(module):
                program = torch.export.export(
                    module, copies(example), dynamic_shapes=shapes[0] if shapes else None
                )
                return written(program, self._plan, path, is_quantized=self.method is not None)
        except (RuntimeError, AssertionError) as error:
            raise VerificationError(f"it cannot be lowered: {cause_of(error)}") from error

    def _module(self) -> Any:
        """A new graph over the same weights."""
        with silenced():
            return self._program.module(check_guards=False)

    def _narrowed(self, mix: Mix) -> Any:
        module = self._module()
        places = {
            op: (index, layer.type_at(self.widths[place]))
            for index, (layer, place) in enumerate(zip(self._layers, mix, strict=True))
            if place < len(self.widths)
            for op in layer.ops
        }
        with silenced(), torch.no_grad():
            if self.method == "static":
                return self._calibrated(module, set(places))
            for node in [node for node in module.graph.nodes if node.name in places]:
                self._replace(module, node, *places[node.name])
        module.graph.eliminate_dead_code()
        module.recompile()
        return module

    def _calibrated(self, module: GraphModule, narrow: set[str]) -> Any:
        def is_narrow(node: Node) -> bool:
            """The quantizer asks of each node of a pattern, such as a convolution's ReLU."""
            if node.target in _KINDS:
                return node.name in narrow
            if node.target in (aten.add.Tensor, aten.add_.Tensor, aten.mul.Tensor):
                # Not a frame's scaling, nor a mask.
                is_between = all(getattr(each, "op", "") == "call_function" for each in node.args)
                return self._is_cnn and is_between
            return self._is_cnn or node.op == "get_attr"

        quantizer = XNNPACKQuantizer().set_filter_function(is_narrow)
        quantizer.set_global(get_symmetric_quantization_config(is_per_channel=True))
        observed = prepare_pt2e(module, quantizer)
        for call in self._calls:
            observed(*call)
        return convert_pt2e(observed)

    def _replace(self, module: GraphModule, node: Node, index: int, width: str) -> None:
        graph, slot = module.graph, _weight_slot(node)
        other: Any = node.args[1 - slot]
        bias: Any = node.args[2] if slot and len(node.args) > 2 else None
        with graph.inserting_before(node):
            if width == "float16":
                module.register_buffer(name := f"narrow_{index}", self._quantized(index, "", width))
                args = [graph.call_method("half", (other,)) if slot else other]
                args.insert(slot, graph.get_attr(name))
                if bias is not None:
                    args.append(graph.call_method("half", (bias,)))
                narrow = graph.call_function(node.target, (*args, *node.args[len(args) :]))  # type: ignore[arg-type]
                result = graph.call_method("float", (narrow,))
            else:
                kind = _KINDS[node.target]
                module.add_module(
                    name := f"narrow_{index}_{kind}", self._quantized(index, kind, width)
                )
                result = graph.call_module(name, (other,))
                if bias is not None:
                    result = graph.call_function(aten.add.Tensor, (result, bias))
        node.replace_all_uses_with(result)
        graph.erase_node(node)

    def _quantize(self, index: int, kind: str, width: str) -> Any:
        weight = torch.from_numpy(self._layers[index].weight)
        if width == "float16":
            return weight.half()
        rows = quantization.PerGroup(BLOCK) if width == "int4" else quantization.PerAxis(0)
        layer: nn.Module
        if kind == "table":
            layer = nn.Embedding(weight.shape[0], weight.shape[1], device="meta")
            config = quantization.IntxWeightOnlyConfig(getattr(torch, width), rows)
        else:
            layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
            config = quantization.Int8DynamicActivationIntxWeightConfig(getattr(torch, width), rows)
        layer.weight = nn.Parameter(weight, requires_grad=False)
        quantization.quantize_(layer, config, lambda *_: True)
        return unwrap_tensor_subclass(nn.Sequential(layer))


def _tensors(arrays: Sequence[Array]) -> list[Tensor]:
    return [to_tensor(array, torch.device("cpu")) for array in arrays]


def _weight_slot(node: Node) -> int:
    return 0 if _KINDS[node.target] == "table" else 1


def _layers_of(module: GraphModule) -> list[Layer]:
    layers: dict[object, Layer] = {}
    for node in module.graph.nodes:
        held: Any = node.args[_weight_slot(node)] if node.target in _KINDS else None
        if held is None or held.op != "get_attr":
            continue
        weight = attrgetter(held.target)(module).detach()
        if weight.dtype == torch.float32 and weight.ndim > 1:
            name = held.target.removeprefix("remodeled.model.").removesuffix(".weight")
            key = weight.data_ptr(), weight.shape
            layer = layers.setdefault(key, Layer(name, weight.numpy()))
            layer.kinds.add(_KINDS[node.target])
            layer.ops.append(node.name)
    return list(layers.values())
