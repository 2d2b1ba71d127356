"""Short ways to write what many tests need."""

import re
from pathlib import Path

import yaml
from click.testing import CliRunner

import remodeler as rm
from remodeler.cli.main import main
from remodeler.schema.document import read_document
from remodeler.schema.source import Source

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests/fixtures"


def cli(*args):
    return CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)


def signature(inputs, outputs="y: [1]", name="net", **more):
    """From YAML such as `x: [B, 3], n:int64: [B]`."""

    def tensors(text):
        return [
            {
                "name": key.partition(":")[0],
                "dtype": key.partition(":")[2] or "float32",
                "shape": shape,
            }
            for key, shape in yaml.safe_load(f"{{{text}}}").items()
        ]

    return rm.SubnetSignature(name=name, inputs=tensors(inputs), outputs=tensors(outputs), **more)


def registry(text):
    document = read_document(Source(text))
    assert not document.faults, document.report()
    return document.registry


def plan(text):
    return rm.plan_from_registry(registry(text))


def shapes(tensors):
    return {t.name: [d if isinstance(d, int | None) else str(d) for d in t.shape] for t in tensors}


def marked(text):
    """The lines and words after each `#~`."""
    lines = enumerate(text.splitlines(), 1)
    return [(n, word) for n, line in lines for word in re.findall(r"#~ ([\w-]+)", line)]
