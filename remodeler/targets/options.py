"""The targets' options. Each is one field, which is a keyword in Python and a flag of the CLI."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, NamedTuple, Self

from pydantic import Field

from remodeler.extras import require
from remodeler.ir.passes import PASSES
from remodeler.model.errors import RemodelerError
from remodeler.model.frozen import Frozen
from remodeler.model.spelling import full_listing, quoted
from remodeler.targets.coreml_platform import Platform, platform

_LONGEST_PULSE = 2**22


class Flag(NamedTuple):
    """The annotation of a field. One whose default is `()` can be repeated; a bool's turns it."""

    help: str
    metavar: str | None = None
    choices: Sequence[str] = ()
    noun: str = ""  # what one of the choices is
    name: str | None = None  # where it is not the field's own


class Options(Frozen):
    @classmethod
    def flags(cls) -> Iterator[tuple[str, Flag]]:
        for name, field in cls.model_fields.items():
            yield name, next(each for each in field.metadata if isinstance(each, Flag))

    def model_post_init(self, context: object) -> None:
        for name, flag in self.flags():
            given = getattr(self, name)
            for word in given if isinstance(given, tuple) else [given]:
                if flag.choices and word not in (None, *flag.choices):
                    known = ", ".join(flag.choices)
                    raise RemodelerError(
                        f"there is no {flag.noun} {quoted(word)}; there are {known}"
                    )

    def check_model(self, symbols: Collection[str]) -> None:
        """Raises for an option that suits none of the subnets, whose symbols these are."""

    def check_export(self, verify: bool) -> None:
        """Raises for an option that this export could not honour."""

    @property
    def lossy(self) -> str | None:
        """The `precision`, where the target has one and it is not float32."""
        precision = getattr(self, "precision", "float32")
        return None if precision == "float32" else precision

    def in_float32(self) -> Self:
        return self.model_copy(update={"precision": "float32"}) if self.lossy else self


class LossyOptions(Options):
    precision: Annotated[
        str,
        Flag(
            "the type of the weights. A lossy one is measured on `--data`.  [default: float32]",
            choices=("float32", "float16", "int8", "int4"),
            noun="precision",
        ),
    ] = "float32"
    quantization: Annotated[
        str | None,
        Flag(
            "how int8 is made.  [default: static for a CNN, and else dynamic]",
            choices=("dynamic", "static", "weights"),
            noun="quantization",
        ),
    ] = None

    def model_post_init(self, context: object) -> None:
        super().model_post_init(context)
        fitting = ("int8", "int4") if self.quantization == "weights" else ("int8",)
        if self.quantization and self.precision not in fitting:
            raise RemodelerError(
                f"the quantization {quoted(self.quantization)} is for the precision "
                f"{' or '.join(fitting)}, and not {self.precision}"
            )

    def check_export(self, verify: bool) -> None:
        if self.lossy and not verify:
            raise RemodelerError(
                f"{self.lossy} is chosen by measuring, and verification is turned off"
            )


class OnnxOptions(LossyOptions):
    bundle: Annotated[
        str | None,
        Flag(
            "write the folder that this library loads, with its names, config and tokenizer.",
            choices=("transformers.js",),
            noun="bundle",
        ),
    ] = None
    opset: Annotated[
        int | None,
        Field(ge=9, le=23),
        Flag("the opset to write, from 9 to 23.  [default: 18, or an ONNX file's own]", "N"),
    ] = None
    fold: Annotated[
        bool, Flag("keep the graph as it is, with its shape arithmetic.", name="--no-fold")
    ] = True
    freeze_initializers: Annotated[
        bool, Flag("take initializers off the graph's inputs, so that a runtime may fold them.")
    ] = False


class PhoneOptions(LossyOptions):
    def model_post_init(self, context: object) -> None:
        super().model_post_init(context)
        if self.quantization == "weights":
            raise RemodelerError("the quantization `weights` is for ONNX: leave it out")


class IrOptions(Options):
    skip_passes: Annotated[
        tuple[str, ...],
        Flag(
            f"leave out a pass, or `all`. Repeatable. The passes: {', '.join(PASSES)}.",
            metavar="NAME",
            choices=(*PASSES, "all"),
            noun="pass",
            name="--skip-pass",
        ),
    ] = ()

    def check_export(self, verify: bool) -> None:
        if verify:
            require("torch", "verifying an IR file (which `--no-verify` leaves out)")


class Pulse(NamedTuple):
    symbol: str
    size: int

    @classmethod
    def parse(cls, text: str) -> Pulse:
        match = re.fullmatch(r"\s*(\w+)\s*=\s*([0-9]{1,9})\s*", text)
        if not match or not 1 <= int(match[2]) <= _LONGEST_PULSE:
            raise RemodelerError(
                f"the pulse {quoted(text)} is not SYMBOL=N, as in `TIME=8`, "
                f"with N from 1 to {_LONGEST_PULSE}"
            )
        return cls(match[1].upper(), int(match[2]))


class NnefOptions(Options):
    pulse: Annotated[
        str | None,
        Flag("also verify that tract can stream it along SYMBOL, N at a time.", "SYMBOL=N"),
    ] = None

    def check_model(self, symbols: Collection[str]) -> None:
        if self.pulse is None:
            return
        symbol = Pulse.parse(self.pulse).symbol
        known = sorted(symbols)
        if symbol not in known:
            others = f"there are {full_listing(known)}" if known else "all their sizes are fixed"
            raise RemodelerError(f"no input has an axis {quoted(symbol)} to pulse along; {others}")

    def check_export(self, verify: bool) -> None:
        if self.pulse is not None and not verify:
            raise RemodelerError("a pulse is a part of verification, which is turned off")


class CoremlOptions(Options):
    coreml_format: Annotated[
        str | None,
        Flag(
            "the kind of model.  [default: mlprogram, or neuralnetwork before iOS15]",
            choices=("mlprogram", "neuralnetwork"),
            noun="Core ML format",
        ),
    ] = None
    deployment_target: Annotated[
        str | None,
        Flag(
            "the oldest system to run on, such as iOS18 or macOS14.  "
            "[default: iOS17, or iOS14 for a neuralnetwork]",
            metavar="OS",
        ),
    ] = None
    precision: Annotated[
        str,
        Flag(
            "what an mlprogram computes in.  [default: float32]",
            choices=("float32", "float16"),
            noun="precision",
        ),
    ] = "float32"

    @property
    def platform(self) -> Platform:
        return platform(self.coreml_format, self.deployment_target)

    def model_post_init(self, context: object) -> None:
        super().model_post_init(context)
        if not self.platform.is_program and self.precision == "float16":
            raise RemodelerError("only an mlprogram has a precision to choose: leave it out")
