"""Resolves one tensor's keys against its shape. Every axis index here is the model's own."""

from __future__ import annotations

from functools import cached_property

from remodeler.dims import Dim, maximum, minimum, name_of
from remodeler.model.postprocess import Postprocess
from remodeler.model.registry import InputRules, OutputRules
from remodeler.model.resizing import Side
from remodeler.model.signature import Shape, TensorSignature
from remodeler.model.transforms import CHANNELS, Selection, Span
from remodeler.resolve.limits import Limits


class ResolvedTensor:
    """A key that does not fit the tensor is left out, for the validators to report."""

    side: str
    rules: InputRules | OutputRules

    def __init__(
        self, limits: Limits, name: str, raw: TensorSignature | None, shape: Shape | None
    ) -> None:
        self.limits, self.scope, self.name = limits, limits.scope, name
        self.has_shape, self.rank = shape is not None, len(shape or ())
        tensor = raw or TensorSignature.model_construct(name=name, dtype="")
        self.inner = tensor.model_copy(update={"shape": tuple(map(limits.simplified, shape or ()))})

    @property
    def shape(self) -> Shape:
        """Each axis's size where the layout meets it."""
        return self.inner.shape

    @property
    def gone(self) -> frozenset[int]:
        """The axes that keys other than `layout` take from the boundary."""
        raise NotImplementedError

    @cached_property
    def letters(self) -> str | None:
        """A letter for each axis, where the layout's left side fits."""
        layout = self.rules.layout
        fits = (
            layout and self.has_shape and len(set(layout.model)) == len(layout.model) == self.rank
        )
        return layout.model if layout and fits else None

    @cached_property
    def order(self) -> list[int | None]:
        """The boundary's axes, with None for one that the layout adds."""
        wanted = self.rules.layout and self.rules.layout.boundary
        axes: list[int | None] = list(range(self.rank))
        if self.letters is not None and isinstance(wanted, str):
            named = wanted.replace("1", "")
            if len(set(named)) == len(named) and set(named) <= set(self.letters):
                axes = [None if letter == "1" else self.letters.index(letter) for letter in wanted]
        return [axis for axis in axes if axis not in self.gone]

    @property
    def raw_shape(self) -> Shape:
        raise NotImplementedError

    @cached_property
    def channel_axis(self) -> int | None:
        raise NotImplementedError

    def channel_axes(self, count: int) -> list[int]:
        """The axes that may hold this many channels: the layout's `c`, or any but a batch."""
        if self.letters and "c" in self.letters:
            axes = [self.letters.index("c")]
        else:
            names = (name_of(self.scope.aliased(dim)) for dim in self.raw_shape)
            batches = self.scope.batch_symbols
            axes = [i for i, name in enumerate(names) if name not in batches and i not in self.gone]
        return [axis for axis in axes if self.shape[axis] == count]


class ResolvedInput(ResolvedTensor):
    side = "input"
    rules: InputRules

    def __init__(self, limits: Limits, name: str) -> None:
        scope = limits.scope
        super().__init__(limits, name, scope.inputs.get(name), scope.raw_shapes.get(name))
        self.rules = scope.input_rules(name)

    @property
    def raw_shape(self) -> Shape:
        return self.scope.raw_shapes.get(self.name, ())

    @cached_property
    def gone(self) -> frozenset[int]:
        return frozenset(self.scope.collapsed_input_axes(self.name))

    @cached_property
    def picture_axes(self) -> tuple[int, int] | None:
        """Those of the height and the width: by the layout, or else beside 1 or 3 channels."""
        if self.rules.layout:
            return self._lettered_axes
        first, last = self.rank - 3, self.rank - 1
        channels = [axis for axis in (first, last) if first >= 0 and self.shape[axis] in (1, 3)]
        if len(channels) != 1:
            return None
        return (first + 1, last) if channels == [first] else (first, last - 1)

    @property
    def _lettered_axes(self) -> tuple[int, int] | None:
        letters = self.letters or ""
        return (letters.index("h"), letters.index("w")) if {"h", "w"} <= set(letters) else None

    @cached_property
    def resized_sides(self) -> tuple[Side, Side] | None:
        """The height and the width, where `resize` fits."""
        resize, axes = self.rules.resize, self._lettered_axes
        if not (resize and axes and all(axis in self.order for axis in axes)) or None in self.shape:
            return None
        if len(resize.frame) != 2:
            return None
        height, width = (self.shape[axis] for axis in axes)
        rows, columns = map(self.limits.simplified, resize.frame)
        if not (
            isinstance(height, int)
            and isinstance(width, int)
            and height
            and width
            and rows
            and columns
        ):
            return None
        return resize.side(rows, height, columns, width), resize.side(columns, width, rows, height)

    @cached_property
    def channel_axis(self) -> int | None:
        """Where `color`, or a list in `normalize`, needs one."""
        color, normalize = self.rules.color, self.rules.normalize
        counts = {len(part) for part in normalize.parts.values()} - {1} if normalize else set()
        counts |= {CHANNELS[color.model]} if color else set()
        axes = self.channel_axes(*counts) if len(counts) == 1 else []
        return axes[0] if len(axes) == 1 else None


class ResolvedOutput(ResolvedTensor):
    side = "output"
    rules: OutputRules

    def __init__(self, limits: Limits, name: str) -> None:
        raw = limits.scope.outputs.get(name)
        super().__init__(limits, name, raw, raw.shape if raw else None)
        self.rules = self.scope.output_rules(name)

    @property
    def raw_shape(self) -> Shape:
        return self.scope.outputs[self.name].shape if self.has_shape else ()

    def axis(self, index: int) -> int | None:
        return index % self.rank if -self.rank <= index < self.rank else None

    @cached_property
    def selections(self) -> dict[int, Selection]:
        """By axis, ascending, and in the boundary's symbols."""
        found: dict[int, Selection] = {}
        for index, written in self.rules.select.items():
            axis, planned = self.axis(index), self.planned(written)
            if axis is not None and planned is not None:
                found.setdefault(axis, planned)
        return dict(sorted(found.items()))

    def planned(self, selection: Selection) -> Selection | None:
        """None where the plan makes it divide by zero."""
        if not isinstance(selection, Span):
            return self.limits.simplified(selection)
        ends = selection.start, selection.stop
        planned = [self.limits.simplified(end) for end in ends]
        return Span(*planned) if planned.count(None) == ends.count(None) else None

    @cached_property
    def picked(self) -> frozenset[int]:
        return frozenset(a for a, each in self.selections.items() if not isinstance(each, Span))

    @cached_property
    def postprocess(self) -> tuple[Postprocess, ...]:
        """The entries before the first whose axis is not there."""
        found, lost = [], set(self.picked)
        for entry in self.rules.postprocess or ():
            axis = self.axis(entry.axis)
            if entry.is_pointwise:
                found.append(entry._replace(axis=-1))
            elif axis is None or axis in lost:
                break
            else:
                found.append(entry if entry.function == "top_k" else entry._replace(axis=axis))
            if entry.drops_axis and axis is not None:
                lost.add(axis)
        return tuple(found)

    @cached_property
    def shape(self) -> Shape:
        counts = (int(each.numbers[0]) for each in self.postprocess if each.function == "top_k")
        count = next(counts, None)
        return self.selected_shape if count is None else (*self.selected_shape[:-1], count)

    @cached_property
    def selected_shape(self) -> Shape:
        dims = list(self.inner.shape)
        for axis, each in self.selections.items():
            if isinstance(each, Span) and (size := dims[axis]) is not None:
                start = 0 if each.start is None else self._place(each.start, size)
                stop = size if each.stop is None else self._place(each.stop, size)
                dims[axis] = self.limits.settled(maximum(stop - start, 0))
        return tuple(dims)

    def _place(self, bound: Dim, size: Dim) -> Dim:
        """Where a slice's bound falls, from 0 to the size."""
        settled = self.limits.settled
        is_negative = settled(minimum(maximum(-bound, 0), 1))
        place = settled(maximum(bound + size * is_negative, 0))
        return settled(minimum(place, size))

    @cached_property
    def collapsed(self) -> tuple[int, ...]:
        axes = self.scope.collapsed_output_axes(self.name)
        is_listed = self.rules.collapse_dims is not None
        return tuple(axis for axis in axes if is_listed or self.shape[axis] == 1)

    @cached_property
    def gone(self) -> frozenset[int]:
        return self.picked.union(self.collapsed, self.reduced)

    @property
    def reduced(self) -> list[int]:
        return [entry.axis for entry in self.postprocess if entry.drops_axis]

    def channel_axes(self, count: int) -> list[int]:
        lost = {*self.picked, *self.reduced}
        if any(entry.function == "top_k" for entry in self.postprocess):
            lost.add(self.rank - 1)  # its places are ranks now
        return [axis for axis in super().channel_axes(count) if axis not in lost]

    @cached_property
    def channel_axis(self) -> int | None:
        axes = self.channel_axes(CHANNELS[self.rules.color.model]) if self.rules.color else []
        return axes[0] if len(axes) == 1 else None

    def mask_axes(self, entry: Postprocess) -> list[int | None] | None:
        """For each axis of the mask, the output's that it lies along, or None for one of size 1.

        Its last axis of the mean's size lies along the mean's axis, and the others go in order.
        """
        mask = ResolvedInput(self.limits, entry.mask or "").shape
        place = self.postprocess.index(entry)
        lost = self.picked.union(each.axis for each in self.postprocess[:place] if each.drops_axis)
        left = [axis for axis in range(self.rank) if axis not in lost and axis != entry.axis]
        shape = self.selected_shape
        fitting = [i for i, dim in enumerate(mask) if shape[entry.axis] in (dim, None)]
        if not fitting:
            return None
        # Pins may make two axes alike that the model's own symbols tell apart.
        own = self.scope.inputs[entry.mask or ""].shape
        fitting = [i for i in fitting if own[i] == self.raw_shape[entry.axis]] or fitting
        found: list[int | None] = []
        for i, dim in enumerate(mask):
            if i == fitting[-1] or dim == 1:
                found.append(entry.axis if i == fitting[-1] else None)
            elif alike := [axis for axis in left if shape[axis] in (dim, None)]:
                left.remove(alike[0])
                found.append(alike[0])
            else:
                return None
        return found
