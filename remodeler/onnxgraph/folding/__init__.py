"""Removes from an ONNX graph the nodes that its pinned sizes and constants decide.

`fold` runs rounds of `walk`, which asks each rule in turn whether a node's outputs are values that
exist already. `knowledge` is what the rules may rely on, and `tidying` removes what is then dead.
"""
