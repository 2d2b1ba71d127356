"""Generate the Python bindings of schemas/ir.fbs with flatc 2.0.8, which Debian 12 ships."""

import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCHEMA = ROOT / "schemas" / "ir.fbs"
BINDINGS = ROOT / "remodeler" / "ir" / "file" / "generated" / "ir_generated.py"


def generate() -> str:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["flatc", "--python", "--gen-onefile", "-o", folder, SCHEMA], check=True)
        return next(Path(folder).rglob(BINDINGS.name)).read_text()


if __name__ == "__main__":
    BINDINGS.write_text(generate())
