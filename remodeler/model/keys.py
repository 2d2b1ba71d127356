"""Defines what the field of a registry key may declare about that key."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer
from pydantic.fields import FieldInfo

from remodeler.model.frozen import Frozen


class Notes(NamedTuple):
    """What the loader and the starter say of a key.

    Attributes:
        brief: Its comment in the starter.
        hint: The help for a value in the wrong form.
        whole_from: This many levels below the key, a value says something else with a part gone.
            So the loader drops all of it for a fault in one part.
    """

    brief: str | None = None
    hint: str | None = None
    whole_from: int | None = None


def key(
    description: str,
    *examples: object,
    default: object = None,
    snippets: Mapping[str, object] | None = None,
    **notes: Any,
) -> Any:
    """The description and examples go into the editor's schema and the manual.

    `snippets` are edits that an editor offers, by label; a leading `^` keeps a value unquoted.
    """
    listed: Any = [{"label": label, "body": body} for label, body in (snippets or {}).items()]
    field: Any = Field(
        default=default,
        description=description,
        examples=list(examples),
        json_schema_extra={"defaultSnippets": listed} if listed else None,
    )
    field.metadata.append(Notes(**notes))
    return field


def notes_on(field: FieldInfo) -> Notes:
    return next((each for each in field.metadata if isinstance(each, Notes)), Notes())


class Rules(Frozen):
    """A block of keys, all optional."""

    @property
    def text(self) -> str:
        """Much as a registry spells it, on one line."""
        return _flow(self.model_dump(mode="json", exclude_none=True))

    @model_serializer(mode="wrap")
    def _without_empty_defaults(self, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # Where blocks merge, `collapse_dims: []` overrides, and an absent key does not.
        given = self.model_fields_set
        return {name: value for name, value in dump(self).items() if name in given or value is None}


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name}: {_flow(item)}' for name, item in value.items())}}}"
    return str(value).lower() if isinstance(value, bool) else str(value)
