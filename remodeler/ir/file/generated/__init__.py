"""What flatc makes of schemas/ir.fbs. `python scripts/ir_bindings.py` writes it again."""
