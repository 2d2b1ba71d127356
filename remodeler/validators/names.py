"""Rules about the names of tensors, in the model and at the boundary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from remodeler.model.diagnostic import Diagnostic, KeyPath, error, unknown_word, warning
from remodeler.model.dtypes import is_container
from remodeler.model.spelling import Vocabulary, listing, printable, quoted
from remodeler.validators.subject import Subject, own_name


def unknown_input(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    for name in scope.rules.inputs if scope.signature else ():
        if name not in scope.inputs:
            message = f"subnet {quoted(scope.name)} has no input {quoted(name)}"
            path = scope.path("inputs", name)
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
        if name in known:
            continue
        if renamed.get(name) in known:
            yield error("unknown-output", path, message, own_name(renamed[name]), on_key=True)
        elif members := _members(name, scope.outputs):
            help = f"each member of a tuple is an output of its own: write {', '.join(members)}"
            yield error("unknown-output", path, message, printable(help), on_key=True)
        else:
            yield unknown_word("unknown-output", path, message, name, known, on_key=True)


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


def dropped_state(subject: Subject) -> Iterator[Diagnostic]:
    """An output `X_next` is the next call's input `X`."""
    scope = subject.scope
    kept, staying = set(scope.kept), set(scope.staying)
    if subject.is_unread("outputs_keep") or not kept <= scope.outputs.keys():
        return
    dropped = [n for n in scope.outputs if n not in kept and "_next" in n]
    if lost := [name for name in dropped if name.replace("_next", "") in staying]:
        inputs = listing([name.replace("_next", "") for name in lost])
        message = f"callers must pass {inputs}, but their next values are dropped"
        help = f"keep {listing(lost)}; a cache-aware Conformer has no caches with --offline-encoder"
        yield warning("dropped-state", scope.path("outputs_keep"), message, help, on_key=True)


def output_kept_twice(subject: Subject) -> Iterator[Diagnostic]:
    seen = set()
    for i, name in enumerate(subject.scope.rules.outputs_keep or ()):
        if name in seen:
            path = subject.scope.path("outputs_keep", i)
            yield error(
                "duplicate-entry", path, f"output {quoted(name)} is kept twice", "remove one"
            )
        seen.add(name)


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
        for key in ("rename", "dtype"):
            if getattr(block, key) is not None:
                message = f"`{key}` has no effect, since {side} {quoted(name)} leaves the boundary"
                path = scope.path(f"{side}s", name, key)
                yield warning("no-effect", path, message, f"remove `{key}`", on_key=True)
