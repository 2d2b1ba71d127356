"""Resolves one tensor's keys against its shape. Every axis index here is the model's own."""

from __future__ import annotations

from functools import cached_property

from remodeler.dims import Dim, maximum, minimum, name_of
from remodeler.model.registry import InputRules, OutputRules
from remodeler.model.signature import Shape, TensorSignature
from remodeler.model.transforms import CHANNELS, Postprocess, Selection, Span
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


class ResolvedInput(ResolvedTensor):
    side = "input"
    rules: InputRules

    def __init__(self, limits: Limits, name: str) -> None:
        scope = limits.scope
        super().__init__(limits, name, scope.inputs.get(name), scope.raw_shapes.get(name))
        self.rules = scope.input_rules(name)

    @cached_property
    def gone(self) -> frozenset[int]:
        return frozenset(self.scope.collapsed_input_axes(self.name))

    def channel_axes(self, count: int) -> list[int]:
        """The axes that may hold this many channels: the layout's `c`, or any but a batch."""
        if self.letters and "c" in self.letters:
            axes = [self.letters.index("c")]
        else:
            names = map(name_of, self.scope.shapes.get(self.name, ()))
            batches = self.scope.batch_symbols
            axes = [i for i, name in enumerate(names) if name not in batches and i not in self.gone]
        return [axis for axis in axes if self.shape[axis] == count]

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
    def postprocess(self) -> Postprocess | None:
        if (written := self.rules.postprocess) is None:
            return None
        if written.function == "sigmoid":  # it takes each value alone
            return Postprocess("sigmoid", -1)
        axis = self.axis(written.axis)
        return None if axis is None or axis in self.picked else written._replace(axis=axis)

    @cached_property
    def shape(self) -> Shape:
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
        reduced = [self.postprocess.axis] if self.postprocess and self.rules.gives_indices else []
        return self.picked.union(self.collapsed, reduced)
