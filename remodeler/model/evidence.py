"""`verification.json` records what was verified of each artifact in a folder."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from remodeler.model.frozen import EMPTY, Frozen, Map
from remodeler.model.measurement import Measurement
from remodeler.model.report import Doubt

Status = Literal["verified", "measured", "partial", "skipped"]
BUNDLED = "onnx"  # the folder in which a bundle has its artifacts
# No other path, since an export replaces and removes the files that a record names.
FileName = Annotated[str, Field(pattern=rf"^({BUNDLED}/)?\.*[^./\\\x00][^/\\\x00]*$")]


class Origin(Frozen):
    """Where an artifact came from. Its own metadata holds this too, as `remodeler.origin`."""

    model_config = ConfigDict(extra="ignore")

    model: str = Field(
        description="The MODEL as it was named, without folders outside the current one.",
        examples=["hf:openai/whisper-tiny"],
    )
    revision: str | None = Field(default=None, description="The commit of a hub model.")
    weights_sha256: str | None = Field(
        default=None, description="The hash of the subnet's parameters and buffers, or of its file."
    )
    args: Map[str, str] = Field(default=EMPTY, description="The factory's arguments.")
    flags: tuple[str, ...] = Field(default=(), description="The provider's flags.")
    tools: Map[str, str] = Field(
        default=EMPTY, description="The version of each tool.", examples=[{"torch": "2.13.0"}]
    )


class Stamp(Frozen):
    """What `remodeler build` made the folder from."""

    model_config = ConfigDict(extra="ignore")

    registry: FileName = Field(description="The name of its registry.", examples=["shapes.yaml"])
    made_from: Map[str, str] = Field(description="A hash of each part, such as the registry.")
    evidence_sha256: str = Field(description="The hash of these records and of `contract.json`.")


class Record(Frozen):
    """One artifact, and how far it was verified."""

    model_config = ConfigDict(extra="ignore")

    file: FileName = Field(description="Its name in the folder.", examples=["encoder.onnx"])
    subnet: str = Field(description="Its subnet in `contract.json`.", examples=["encoder"])
    function: str | None = Field(
        default=None, description="Its name in a package of several variants.", examples=["decode"]
    )
    sha256: str = Field(
        description="The hash of the file, or of a listing of the files in a package."
    )
    status: Status = Field(
        description="`measured` for a lossy artifact that met its bars, `partial` where doubts "
        "remain, and `skipped` with `--no-verify`."
    )
    runtime: str | None = Field(
        default=None, description="What ran it, if anything did.", examples=["onnxruntime 1.32.0"]
    )
    sizes: tuple[Map[str, int], ...] = Field(
        default=(), description="Where it was compared with the model.", examples=[[{"TIME": 9}]]
    )
    largest_error: float | None = Field(
        default=None, description="The largest absolute difference that was seen."
    )
    data_samples: int = Field(default=0, description="How many files of `data` were compared too.")
    measurement: Measurement | None = Field(
        default=None,
        description="For a lossy artifact. `sizes` and `largest_error` are then of float32.",
    )
    doubts: tuple[Doubt, ...] = Field(default=(), description="What could not be shown.")
    tolerance: float | None = Field(
        default=None, description="The relative error allowed, where `--tolerance` set it."
    )
    contract_sha256: str | None = Field(
        default=None, description="The hash of the contract that it was exported to."
    )
    companions: Map[FileName, str] = Field(
        default=EMPTY,
        description="The hash of each file that belongs to it: external weights, which variants "
        "share, first states, samples, and a bundle's config and tokenizer.",
    )
    origin: Origin | None = Field(default=None, description="Where it came from.")

    @property
    def hashes(self) -> dict[str, str]:
        return {self.file: self.sha256, **self.companions}


class Evidence(Frozen):
    """What an export showed of each artifact in its folder."""

    model_config = ConfigDict(extra="ignore")

    version: Literal[1] = Field(description="The version of this format.")
    artifacts: tuple[Record, ...] = Field(description="One record for each artifact.")
    build: Stamp | None = Field(default=None, description="Only `remodeler build` writes it.")
