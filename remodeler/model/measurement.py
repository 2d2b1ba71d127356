"""What was measured of a lossy artifact."""

from __future__ import annotations

from math import inf

from pydantic import ConfigDict, Field

from remodeler.model.frozen import EMPTY, Frozen, Map
from remodeler.model.spelling import counted, quoted


class Measure(Frozen):
    """One measure of one output, beside its bar."""

    model_config = ConfigDict(extra="ignore")

    output: str = Field(description="The output's name at the boundary.", examples=["embedding"])
    measure: str = Field(description="A key of `accept`.", examples=["cosine"])
    value: float = Field(description="What the artifact reached.")
    bar: float = Field(description="The least allowed; for `max_error`, the greatest.")
    is_default: bool = Field(default=False, description="True where `accept` states no bar.")
    rows: int | None = Field(default=None, description="For a share, how many rows or boxes.")
    worst_sample: str | None = Field(
        default=None,
        description="The file on which it was worst, below the folder that holds all the data.",
        examples=["0017.npz"],
    )

    @property
    def holds(self) -> bool:
        return self.value <= self.bar if self.measure == "max_error" else self.value >= self.bar

    @property
    def use(self) -> float:
        """How much it uses of the loss that its bar allows. More than 1 is a miss."""
        is_error = self.measure == "max_error"
        lost, allowed = (self.value, self.bar) if is_error else (1 - self.value, 1 - self.bar)
        return 0 if lost <= 0 else lost / allowed if allowed else inf

    def __str__(self) -> str:
        digits = next((n for n in range(4, 17) if f"{self.value:.{n}g}" != f"{self.bar:.{n}g}"), 4)
        if self.measure == "cosine":
            digits = max(digits, 6)
        rows = "" if self.rows is None else f" over {counted(self.rows, 'row')}"
        side = "at most" if self.measure == "max_error" else "at least"
        bar = f"{side} {self.bar:.12g}{' by default' if self.is_default else ''}"
        worst = f", worst on {self.worst_sample}" if self.worst_sample else ""
        return f"{quoted(self.output)} {self.measure} {self.value:.{digits}g}{rows} ({bar}){worst}"


class Measurement(Frozen):
    """How near a float16, int8 or int4 artifact is to the model."""

    model_config = ConfigDict(extra="ignore")

    precision: str = Field(description="That of its narrowest layers.", examples=["int8"])
    quantization: str | None = Field(
        default=None, description="The method, where the export chose one.", examples=["static"]
    )
    measures: tuple[Measure, ...] = Field(description="Each measure, on the judging samples.")
    samples: int = Field(description="How many samples judged it.")
    tuning_samples: int = Field(
        default=0, description="How many samples calibrated it and chose its layers."
    )
    made_up: bool = Field(default=False, description="True where there was no `data`.")
    longest_run: int = Field(
        default=1, description="The most calls in a row over which its own states were fed back."
    )
    wider: Map[str, str] = Field(
        default=EMPTY, description="The layers that were kept wider to meet the bars, with types."
    )
    size: int | None = Field(default=None, description="Its bytes, with the weights that it uses.")
    float32_size: int | None = Field(default=None, description="The same of the float32 form.")
    time_ratio: float | None = Field(
        default=None,
        description="The time of a call beside the float32 form's, on the machine of the export. "
        "It varies from run to run.",
    )
