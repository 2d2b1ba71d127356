"""Write down how flatc lays out schemas/ir.fbs: the members of each enum, and each field's slot.

The reader and the writer need no more of flatc's Python bindings than that. They are made with
flatc 2.0.8, which Debian 12 ships.
"""

import runpy
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import Mock

ROOT = Path(__file__).parents[1]
SCHEMA = ROOT / "schemas" / "ir.fbs"
BINDINGS = ROOT / "remodeler" / "ir" / "file" / "ir_generated.py"

HEADER = '''"""How flatc lays out schemas/ir.fbs. Written by `python -m scripts.ir_bindings`."""

# The members of each enum and union, by their numbers.
ENUMS: dict[str, dict[str, int]] = {'''
BETWEEN = """}

# The fields of each table: the slot, the type as `flatbuffers.Builder` names it, and the default.
TABLES: dict[str, dict[str, tuple[int, str, float]]] = {"""


def flatc_bindings() -> dict:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["flatc", "--python", "--gen-onefile", "-o", folder, SCHEMA], check=True)
        return runpy.run_path(str(next(Path(folder).rglob(BINDINGS.name))))


def fields_of(table: str, bindings: dict) -> dict:
    """Each function that adds a field is called with a builder that only records the call."""
    fields = {}
    for name, add in bindings.items():
        if name.startswith(f"{table}Add"):
            add(builder := Mock(), 0)
            ((method, (slot, _, default), _),) = builder.method_calls
            kind = method.removeprefix("Prepend").removesuffix("Slot")
            fields[name.removeprefix(f"{table}Add")] = (slot, kind, default)
    # The writer takes the number of fields for the number of slots.
    bindings[f"{table}Start"](builder := Mock())
    builder.StartObject.assert_called_once_with(len(fields))
    return fields


def entry(name: str, items: dict) -> list[str]:
    lines = [f"        {key!r}: {value!r}," for key, value in items.items()]
    return [f"    {name!r}: {{", *lines, "    },"] if lines else [f"    {name!r}: {{}},"]


def generate() -> str:
    bindings, enums, tables = flatc_bindings(), [], []
    for name, value in bindings.items():
        if f"{name}Start" in bindings:
            tables += entry(name, fields_of(name, bindings))
        elif isinstance(value, type):
            enums += entry(name, {k: v for k, v in vars(value).items() if not k.startswith("_")})
    return "\n".join([HEADER, *enums, BETWEEN, *tables, "}\n"]).replace("'", '"')


if __name__ == "__main__":
    BINDINGS.write_text(generate())
