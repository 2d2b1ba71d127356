"""Writes a sigmoid as `exp(-softplus(-x))` where a logarithm or a root would magnify its error.

Runtimes approximate it to about 1e-7, so `log(sigmoid(-18))` would be minus infinity.
"""

from __future__ import annotations

import onnx_ir

# By op, the operand whose small values decide its result.
_MAGNIFIED = {"Log": 0, "Sqrt": 0, "Pow": 0, "Reciprocal": 0, "Div": 1}
_KEEP_SMALL = frozenset(
    """Add Mul Div Clip Max Min Where Cast Identity Reshape Transpose Squeeze Unsqueeze Expand Slice
    Gather GatherElements Concat Split ReduceSum ReduceMean ReduceMax ReduceProd""".split()  # noqa: SIM905
)
_FARTHEST = 4  # ops between the two; a network's gates lie further from its norms


def write_out_sigmoids(graph: onnx_ir.Graph) -> None:
    for node in [each for each in graph if each.op_type == "Sigmoid"]:
        is_exact = node.outputs[0].dtype == onnx_ir.DataType.DOUBLE
        if not is_exact and _is_magnified(node.outputs[0], _FARTHEST):
            for op in ("Neg", "Softplus", "Neg"):
                step = onnx_ir.node(op, node.inputs, metadata_props=dict(node.metadata_props))
                graph.insert_before(node, step)
                node.replace_input_with(0, step.outputs[0])
            node.op_type = "Exp"


def _is_magnified(value: onnx_ir.Value, reach: int) -> bool:
    for reader, slot in value.uses():
        if _MAGNIFIED.get(reader.op_type) == slot and not _is_whole_power(reader):
            return True
        onward = reader.outputs if reach and reader.op_type in _KEEP_SMALL else ()
        if any(_is_magnified(each, reach - 1) for each in onward):
            return True
    return False


def _is_whole_power(node: onnx_ir.Node) -> bool:
    """A square, as in a norm or a box's size, only makes an error smaller."""
    exponent = node.inputs[-1] if node.op_type == "Pow" else None
    known = onnx_ir.convenience.get_const_tensor(exponent) if exponent else None
    return known is not None and bool((known.numpy() >= 1).all())
