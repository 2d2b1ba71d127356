"""An input's `resize`, and where it puts each side of a frame."""

from typing import Annotated, Any, NamedTuple

from remodeler.dims import Dim, maximum, minimum, symbol
from remodeler.model.fields import Count, DimField, Flag, one_of
from remodeler.model.keys import Rules, key
from remodeler.model.transforms import NumberField

FITS = ("stretch", "crop", "pad")
_FRAME = symbol("FRAME_HEIGHT"), symbol("FRAME_WIDTH")

_Fit = Annotated[str, *one_of(*FITS)]
_Align = Annotated[str, *one_of("center", "top_left")]
_Filter = Annotated[str, *one_of("bilinear", "bicubic", "nearest")]


class Side(NamedTuple):
    """`source` pixels are scaled to `scaled`, and the model gets `size` of them from `offset` on.

    Those that lie outside the scaled frame are filled.
    """

    source: Dim
    scaled: Dim
    offset: Dim
    size: Dim


class Resizing(Rules):
    """How a frame of any size is brought to the model's own height and width."""

    fit: _Fit | None = key(
        "`stretch` scales each side by itself. `crop` keeps the aspect and cuts the centre out. "
        "`pad` keeps the aspect and fills the rest.",
        *FITS,
    )
    shortest: Count | None = key(
        "For `crop`: the shorter side is first scaled to this. By default the frame just covers "
        "the model's size.",
        256,
    )
    align: _Align | None = key("For `pad`: `center`, the default, or `top_left`.", "top_left")
    fill: NumberField | None = key(
        "For `pad`: the value around the frame, in the caller's units. It is 0 by default.", 114
    )
    filter: _Filter | None = key("`bilinear`, the default, `bicubic` or `nearest`.", "bicubic")
    antialias: Flag | None = key(
        "`true`, the default, resizes as Pillow does, and `false` as OpenCV does.", False
    )
    sizes: tuple[DimField, ...] | None = key(
        "The caller's height and width, as two symbols or numbers. They are `FRAME_HEIGHT` and "
        "`FRAME_WIDTH` by default, and `symbols` gives their ranges.",
        [720, 1280],
        whole_from=0,
    )

    @property
    def frame(self) -> tuple[Dim, ...]:
        return _FRAME if self.sizes is None else self.sizes

    def spelt_out(self) -> "Resizing":
        """With each default that bears on values, as a contract records it."""
        parts: dict[str, Any] = {"fit": self.fit, "shortest": self.shortest}
        if self.fit == "pad":
            parts |= {"align": self.align or "center", "fill": self.fill or 0}
        parts |= {"filter": self.filter or "bilinear", "antialias": self.antialias is not False}
        given = {name: part for name, part in parts.items() if part is not None}
        return Resizing.model_construct(**given)

    def side(self, source: Dim, size: int, other_source: Dim, other_size: int) -> Side:
        if self.fit == "crop":  # the longer side is rounded down, as transformers does
            least, other_least = self.shortest or size, self.shortest or other_size
            scaled = maximum(least, other_least * source // other_source)
            return Side(source, scaled, (scaled - size) // 2, size)
        if self.fit == "pad":
            scaled = maximum(1, minimum(size, _rounded(other_size * source, other_source)))
            return Side(
                source, scaled, 0 if self.align == "top_left" else -((size - scaled) // 2), size
            )
        return Side(source, size, 0, size)


def _rounded(top: Dim, bottom: Dim) -> Dim:
    """The quotient as Python's `round` gives it, with a half going to the even number."""
    return (2 * top + bottom) // (4 * bottom) + (2 * top + 3 * bottom - 1) // (4 * bottom)
