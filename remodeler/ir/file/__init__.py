"""The `.rir` file: `writer.write_model`, `reader.read_model`, and its contract alone."""

from remodeler.ir.file.container import read_contract

__all__ = ["read_contract"]
