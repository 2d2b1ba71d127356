"""Common edits that an editor offers, by model and key. A leading `^` keeps a value unquoted."""

from __future__ import annotations

from typing import Any


def _snippet(label: str, description: str, body: Any) -> dict[str, Any]:
    return {"label": label, "description": description, "body": body}


SNIPPETS = {
    ("SubnetRules", "inputs"): [
        _snippet(
            "drop the batch axis",
            "The model gets it back with size 1.",
            {"${1:input}": {"collapse_dims": ["${2:BATCH}"]}},
        ),
        _snippet(
            "bind a length",
            "The input leaves the boundary, and is filled with another's size.",
            {"${1:length}": {"bind_scalar_to_dim_size": "${2:input}.${3:TIME}"}},
        ),
        _snippet(
            "pin an axis",
            "It is static in the export.",
            {"${1:input}": {"eval_symbols": {"${2:TIME}": "^${3:1}"}}},
        ),
    ],
    ("SubnetRules", "outputs"): [
        _snippet(
            "rename an output",
            "Its name at the boundary.",
            {"${1:output}": {"rename": "${2:name}"}},
        )
    ],
    ("SubnetRules", "renamed_symbols"): [
        _snippet(
            "one batch symbol",
            "Several names become one.",
            {"BATCH": ["${1:A__BATCH}", "${2:B__BATCH}"]},
        )
    ],
    ("SubnetRules", "symbols"): [
        _snippet(
            "a range",
            "The least, the greatest and the usual size.",
            {"${1:TIME}": {"min": "^${2:1}", "max": "^${3:3000}", "default": "^${4:500}"}},
        ),
        _snippet(
            "a list of sizes",
            "The only sizes that are allowed.",
            {"${1:SEQ}": {"values": ["^${2:16}", "^${3:32}"]}},
        ),
    ],
    ("SubnetRules", "extensions"): [
        _snippet(
            "an upper bound", "It holds for every runtime.", ["tract_assert ${1:TIME}<=${2:1000}"]
        )
    ],
}
