"""The portable IR: a small, canonical, fully shaped graph, its file and its runtime.

`conversion.convert` takes an ONNX file through `lowering` and `passes` to a `graph.Model`, from
which back ends are written. Only `runtime` imports torch, and only `lowering` reads ONNX.
"""
