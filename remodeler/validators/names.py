"""Rules about the names of tensors, in the model and at the boundary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from remodeler.model.detections import RESULTS
from remodeler.model.diagnostic import Diagnostic, KeyPath, error, warning
from remodeler.model.dtypes import is_container
from remodeler.model.fields import MAX_NAME_LENGTH
from remodeler.model.signature import ORIGIN_KEY
from remodeler.model.spelling import Vocabulary, listing, printable, quoted
from remodeler.schema.signature_file import CONTRACT_KEY
from remodeler.validators.subject import Subject, own_name, unknown_tensor

_AT_THE_BOUNDARY = (
    *("rename", "dtype", "layout", "resize", "color", "normalize"),
    *("select", "postprocess", "labels", "accept"),
)


def unknown_input(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    uses = [(name, scope.path("inputs", name)) for name in scope.rules.inputs]
    uses += [
        (n, scope.path("inputs_order", i)) for i, n in enumerate(scope.rules.inputs_order or ())
    ]
    if not scope.signature:
        return
    for name, path in uses:
        if name not in scope.inputs:
            message = f"subnet {quoted(scope.name)} has no input {quoted(name)}"
            yield subject.unknown_input(name, path, message, on_key=True)


def unknown_output(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    if scope.signature is None:
        return
    known = Vocabulary(scope.outputs, "outputs")
    renamed = {block.rename: name for name, block in scope.rules.outputs.items()}
    uses = [(name, scope.path("outputs", name)) for name in scope.rules.outputs]
    uses += [
        (n, scope.path("outputs_keep", i)) for i, n in enumerate(scope.rules.outputs_keep or ())
    ]
    for name, path in uses:
        message = f"subnet {quoted(scope.name)} has no output {quoted(name)}"
        if name in known or (name in RESULTS and subject.is_unread("detections")):
            continue
        if scope.rules.detections and name in scope.rules.detections.read:
            message = f"output {quoted(name)} gives way to the results of `detections`"
            help = f"write keys for {listing(RESULTS)} in its place"
            yield error("unknown-output", path, message, help, on_key=True)
        elif renamed.get(name) in known:
            yield error("unknown-output", path, message, own_name(renamed[name]), on_key=True)
        elif members := _members(name, scope.outputs):
            help = f"each member of a tuple is an output of its own: write {', '.join(members)}"
            yield error("unknown-output", path, message, printable(help), on_key=True)
        else:
            yield unknown_tensor("unknown-output", path, message, name, known, on_key=True)


def _members(name: str, outputs: Iterable[str]) -> list[str]:
    """The numbered outputs that one name stands for, as `states_out` does for `states_0`, ..."""

    def words(text: str) -> set[str]:
        return set(text.lower().split("_")) - {"out", "output", "outputs", ""}

    numbered: dict[str, list[str]] = {}
    for output in outputs:
        if match := re.fullmatch(r"(.+?)_[0-9]+(_.+)?", output):
            numbered.setdefault(match[1], []).append(output)
    alike = (each for stem, each in numbered.items() if stem == name or words(stem) == words(name))
    return next((each for each in alike if len(each) > 1), [])


def changed_container(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    sides = (
        ("inputs", scope.rules.inputs, scope.inputs),
        ("outputs", scope.rules.outputs, scope.outputs),
    )
    for side, blocks, tensors in sides:
        for name, block in blocks.items():
            if name in tensors and is_container(dtype := tensors[name].dtype):
                keys = block.model_dump(exclude_defaults=True, exclude={"rename", "original_shape"})
                blamed = {found.path[:4] for found in subject.errors}
                for key in (key for key in keys if scope.path(side, name, key) not in blamed):
                    message = f"{quoted(name)} is a {dtype}, and {quoted(key)} needs a tensor"
                    help = "a sequence or a map can be kept, renamed or dropped"
                    yield error(
                        "not-a-tensor", scope.path(side, name, key), message, help, on_key=True
                    )


def listed_twice(subject: Subject) -> Iterator[Diagnostic]:
    rules = subject.scope.rules
    for key, names, fault in (
        ("outputs_keep", rules.outputs_keep, "output {} is kept twice"),
        ("inputs_order", rules.inputs_order, "input {} is listed twice"),
    ):
        seen = set()
        for i, name in enumerate(names or ()):
            if name in seen:
                path = subject.scope.path(key, i)
                yield error("duplicate-entry", path, fault.format(quoted(name)), "remove one")
            seen.add(name)


def bad_rename(subject: Subject) -> Iterator[Diagnostic]:
    scope, written = subject.scope, subject.scope.block.written
    for side, blocks, own, names in (
        ("inputs", written.inputs, scope.inputs, scope.input_names),
        ("outputs", written.outputs, scope.outputs, scope.output_names),
    ):
        if scope.signature:
            for pattern, block in blocks.items():
                if pattern not in own and 0 < pattern.count("*") < (block.rename or "").count("*"):
                    message = f"{quoted(block.rename)} has more `*`s than {quoted(pattern)}"
                    help = "each `*` takes what one of the pattern's matched, in order"
                    yield error(
                        "invalid-rename", scope.path(side, pattern, "rename"), message, help
                    )
        for raw, name in names.items():
            if name != raw and not 0 < len(name) <= MAX_NAME_LENGTH:
                message = f"this leaves {quoted(raw)} a name that is empty or too long"
                yield error("invalid-rename", scope.path(side, raw, "rename"), message)


def reserved_metadata(subject: Subject) -> Iterator[Diagnostic]:
    for name, kept in ((CONTRACT_KEY, "contract"), (ORIGIN_KEY, "origin")):
        if name in subject.scope.rules.metadata:
            path = subject.scope.path("metadata", name)
            message = f"an artifact keeps its {kept} under {quoted(name)}"
            yield error("invalid-value", path, message, "choose another key", on_key=True)


def empty_outputs_keep(subject: Subject) -> Iterator[Diagnostic]:
    if subject.scope.rules.outputs_keep == () and not subject.is_unread("outputs_keep"):
        path = subject.scope.path("outputs_keep")
        message = "an empty `outputs_keep` keeps every output"
        yield warning("empty-outputs-keep", path, message, "list those to keep, or remove the key")


def name_clash(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    owners: dict[str, tuple[str, KeyPath | None]] = {}
    sides = [
        ("input", scope.input_names, {n for n, b in scope.rules.inputs.items() if b.rename}),
        ("output", scope.output_names, {n for n, b in scope.rules.outputs.items() if b.rename}),
    ]
    for side, names, renamed in sides:
        for raw, name in names.items():
            is_renamed = raw in renamed
            if not is_renamed and subject.is_unread(f"{side}s", raw):
                continue
            if side == "output" and scope.signature and raw not in scope.outputs:
                continue
            who = f"{side} {quoted(raw)}"
            path = scope.path(f"{side}s", raw, "rename") if is_renamed else None
            other, other_path = owners.setdefault(name, (who, path))
            if other != who and (blamed := path or other_path):
                message = f"{other} and {who} would both be named {quoted(name)}"
                help = "each tensor at the boundary needs a name of its own"
                yield error("name-clash", blamed, message, help, clashes_with=other_path)
    for raw, name in scope.index_names.items():
        if name in owners:
            both = f"{owners[name][0]} and the indices of {quoted(raw)}"
            message = f"{both} would both be named {quoted(name)}"
            path = scope.path("outputs", raw, "postprocess")
            yield error("name-clash", path, message, "give one of the two a `rename`")


def no_effect(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    gone: list[tuple[str, str, object]] = [("input", *pair) for pair in scope.leaving.items()]
    kept = set(scope.kept)
    if not subject.is_unread("outputs_keep") and (
        not scope.signature or kept <= set(scope.outputs)
    ):
        dropped = (n for n in scope.rules.outputs if n not in kept)
        real = (n for n in dropped if n in scope.outputs or not scope.signature)
        gone += [("output", name, scope.rules.outputs[name]) for name in real]
    for side, name, block in gone:
        for key in _AT_THE_BOUNDARY:
            path = scope.path(f"{side}s", name, key)
            if getattr(block, key, None) and not scope.is_from_pattern(path):
                message = f"`{key}` has no effect, since {side} {quoted(name)} leaves the boundary"
                yield warning("no-effect", path, message, f"remove `{key}`", on_key=True)
    named = set(scope.block.written.inputs_order or ())
    for i, name in enumerate(scope.rules.inputs_order or ()):
        if name in scope.leaving and name in named:
            message = f"input {quoted(name)} leaves the boundary, so it has no place in the order"
            yield warning("no-effect", scope.path("inputs_order", i), message, "remove it")
