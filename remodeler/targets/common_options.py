"""The options that every format takes. Each is a keyword of `export`, and a key in `$build`."""

from __future__ import annotations

from remodeler.model.budget import MEBIBYTES, SECONDS
from remodeler.model.errors import RemodelerError
from remodeler.model.frozen import Frozen
from remodeler.model.keys import key


class CommonOptions(Frozen):
    subnets: tuple[str, ...] = key(
        "Only these subnets, or variants as `subnet.variant`.", ["encoder"], default=()
    )
    static: bool = key("Writes a static artifact for each listed size.", True, default=False)
    verify: bool = key("With `false`, nothing is compared with the model.", False, default=True)
    tolerance: float | None = key("The relative error allowed; 0.001 for float32.", 0.01)
    budget: float = key(
        "A subnet's CPU seconds, beyond what its size explains.", 120, default=SECONDS
    )
    memory: float = key("The MiB that one run may need.", 8192, default=MEBIBYTES)
    strict: bool = key("Fails, and writes nothing, on any warning or doubt.", True, default=False)
    samples: bool = key(
        "Stores inputs and outputs, for `remodeler verify` to replay.", True, default=False
    )
    data: str | None = key(
        "A glob of real calls to compare on, in place of the subnets' own `data`.", "samples/*.npz"
    )
    ignore: tuple[str, ...] = key(
        "Stands for `# remodeler: ignore[…]` on every subnet.", ["noise"], default=()
    )

    def model_post_init(self, context: object) -> None:
        if self.tolerance is not None and not 0 < self.tolerance < 1:
            raise RemodelerError(f"`tolerance` must lie between 0 and 1, and is {self.tolerance}")
        if not (self.budget > 0 and self.memory > 0):
            raise RemodelerError("`budget` and `memory` must be more than 0")
        if self.data is not None and not self.verify:
            raise RemodelerError("`data` is for verification, which is turned off")
        if self.samples and not self.verify:
            raise RemodelerError("samples come from verification, which is turned off")
