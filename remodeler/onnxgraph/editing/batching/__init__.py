"""Gives an ONNX graph a dynamic batch: row `i` of each output is the original's for row `i`.

As in vmap, each tensor is either the same for all rows or has a `Place` where its rows lie, and a
rule for each op carries that place from its inputs to its outputs. Shapes keep the values that
they have in the original. What has no rule runs in a loop over rows. `model.free_batch` is the
entry.
"""
