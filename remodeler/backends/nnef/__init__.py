"""NNEF for tract, written from the IR.

`translation` walks a model, and the `emitter` turns each node into statements by the functions of
`ops`. `document` names and prints them, and `archive` packs the text with its tensor files.
"""
