"""Coverage-guided fuzzing of the dim parser, the assertion parser and the readers: `make fuzz`."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import yaml

with atheris.instrument_imports(include=["remodeler"]):
    from remodeler.appliers.stages import remodel_signatures
    from remodeler.checking.check import Checker
    from remodeler.cli.reporter import as_text
    from remodeler.dims import DimSyntaxError, bounds, parse_dim
    from remodeler.dims.assertion import parse_assertion
    from remodeler.model.errors import RegistryError
    from remodeler.model.plan import Plan
    from remodeler.model.signature import Stage
    from remodeler.schema.document import read_document
    from remodeler.schema.signature_file import load_signatures, parse_signatures
    from remodeler.schema.source import Source

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures"
MODEL = [
    s
    for name in ("asr", "mixed", "v1/shapes")
    for s in load_signatures(FIXTURES / f"{name}.lock.json")
]


def expression(content):
    text = content.decode(errors="replace")
    with suppress(DimSyntaxError):
        low, high = bounds(parse_dim(text))
        assert (
            low <= high or "/" in text or "%" in text
        )  # one that always divides by 0 has no value
    with suppress(DimSyntaxError):
        parse_assertion(f"tract_assert {text}")


def registry(content, name="shapes.yaml"):
    source = Source.decode(content, name)
    as_text(Checker().report(source)).encode(errors="backslashreplace")
    if not any(found.is_error for found in Checker(MODEL).report(source)):
        for stage in Stage:  # what passes must also apply
            remodel_signatures(MODEL, stage, Plan(registry=read_document(source).registry))


TARGETS = [
    expression,
    registry,
    lambda content: registry(content, "shapes.json"),
    lambda content: parse_signatures(Source.decode(content)),
]


def one_input(data):
    """The first byte picks the target."""
    if data:
        with suppress(RegistryError):
            TARGETS[data[0] % len(TARGETS)](data[1:])


def seeds():
    yield b"\0min((A + 7)//8, B%3) * -2 <= max(A, 4)/2"
    for case in yaml.safe_load((FIXTURES / "cases.yaml").read_bytes()):
        yield (b"\2" if "file" in case else b"\1") + case["registry"].encode()
    yield b"\1" + (FIXTURES / "v1/shapes.yaml").read_bytes()
    yield b"\3" + (FIXTURES / "v1/contract.json").read_bytes()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], one_input)
        atheris.Fuzz()
