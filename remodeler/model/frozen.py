"""Every value derives from this base, which freezes it and the mappings in it."""

from __future__ import annotations

from typing import Annotated, Any, NoReturn, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict

from remodeler.model.reader import BuiltIfUsed

K = TypeVar("K")
_BUILT_IF_USED = BuiltIfUsed()
V = TypeVar("V")


class Frozen(BaseModel):
    # Deferred, so that a run builds validators only for the models that it uses.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        for field in cls.model_fields.values():
            if not field.is_required() and _BUILT_IF_USED not in field.metadata[-1:]:
                field.metadata = [*field.metadata, _BUILT_IF_USED]


class FrozenDict(dict[K, V]):
    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("this mapping belongs to a frozen value; change a copy")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def _freeze(mapping: dict[K, V]) -> dict[K, V]:
    return FrozenDict(mapping)


Map = Annotated[dict[K, V], AfterValidator(_freeze)]
EMPTY: dict[Any, Any] = FrozenDict()
