"""Runs every rule over every subnet."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from remodeler.model.diagnostic import Diagnostic, KeyPath, unknown_word
from remodeler.model.errors import RegistryError, RemodelerError
from remodeler.model.naming import split_advice
from remodeler.model.registry import Registry, SubnetRules
from remodeler.model.signature import Stage, SubnetSignature
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.resolve.buckets import buckets
from remodeler.resolve.subnet import Resolved
from remodeler.resolve.variants import Variant, variants_of
from remodeler.validators import (
    assertions,
    caches,
    claims,
    detections,
    enumerations,
    extensions,
    fills,
    images,
    layouts,
    measures,
    names,
    outputs,
    ranges,
    states,
    symbols,
    variants,
)
from remodeler.validators.source import stale_source
from remodeler.validators.subject import Subject

Rule = Callable[[Subject], Iterator[Diagnostic]]
TargetRules = Callable[[Sequence[Subject]], Iterable[Diagnostic]]

RULES: tuple[Rule, ...] = (
    names.unknown_input,
    names.unknown_output,
    names.listed_twice,
    names.bad_rename,
    names.reserved_metadata,
    names.empty_outputs_keep,
    names.name_clash,
    names.no_effect,
    states.dropped_state,
    claims.stale_shape,
    claims.doubtful_cast,
    symbols.unknown_symbol_on_input,
    symbols.unknown_symbol_in_subnet,
    symbols.unknown_alias_source,
    symbols.alias_clash,
    symbols.size_clash,
    symbols.partial_collapse,
    symbols.impossible_size,
    fills.bound_and_constant,
    fills.bad_binding,
    fills.unsized_input,
    fills.bad_constant,
    outputs.bad_output_axis,
    outputs.output_axis_not_one,
    outputs.bad_selection,
    outputs.bad_postprocess,
    outputs.narrow_indices,
    outputs.bad_labels,
    layouts.bad_layout,
    images.bad_normalization,
    images.no_channel_axis,
    images.bad_resize,
    detections.bad_detections,
    ranges.invalid_range,
    ranges.range_clash,
    ranges.two_ranges,
    ranges.size_outside_range,
    ranges.beyond_the_model,
    variants.pin_outside_subnet,
    enumerations.uneven_rows,
    enumerations.row_outside_range,
    enumerations.row_breaks_assertion,
    enumerations.no_row_left,
    enumerations.two_defaults,
    extensions.malformed_assertion,
    extensions.false_assertion,
    extensions.sizes_break_assertion,
    names.changed_container,
    assertions.too_many_pairs,
    assertions.no_sizes_left,
    states.unknown_state,
    states.state_off_the_boundary,
    states.unfit_state,
    states.changed_state,
    caches.sliding_cache,
    measures.bad_measure,
)


class Validated(NamedTuple):
    subnets: dict[str, Resolved]  # in the model's order; a variant is `subnet.variant`
    findings: list[Diagnostic]


def validate(
    registry: Registry,
    signatures: Iterable[SubnetSignature] | None,
    *,
    unread: Iterable[KeyPath] = (),
    passed_over: Collection[str] = (),
    target_rules: TargetRules | None = None,
    static: bool = False,
) -> Validated:
    """Resolve each subnet and run the rules. With no signatures, `original_shape` stands in.

    `unread` is what the reader had to drop; `passed_over` names subnets and variants that exist,
    but were not asked for; `target_rules` are those of one runtime. With `static`, each listed
    combination of sizes is a variant.
    """
    known = {signature.name: signature for signature in signatures or ()}
    subnets = Vocabulary(
        [*known, *(n for n in passed_over if "." not in n)], "subnets", in_full=True
    )
    holes: dict[str | int, list[KeyPath]] = {}
    for path in filter(None, unread):
        holes.setdefault(path[0], []).append(path)
    found: list[Diagnostic] = []
    subjects: dict[str, list[Subject]] = {}
    order = {name: i for i, name in enumerate(dict.fromkeys([*registry.subnets, *known]))}
    for name in order:
        if name in passed_over:
            continue
        if signatures is not None and name not in known:
            message = f"the model has no subnet {quoted(name)}"
            error = unknown_word("unknown-subnet", (name,), message, name, subnets, on_key=True)
            if advice := split_advice(name, subnets) or _nesting_advice(name, subnets):
                error = error.model_copy(update={"help": advice, "fix": None})
            found.append(error)
            continue
        rules = registry.subnets.get(name) or SubnetRules.model_construct()
        if name in known and any(path[1:2] == ("source",) for path in holes.get(name, ())):
            continue  # what the other keys speak of is not known
        if registry.subnets and name in known and (stale := stale_source(rules, known[name])):
            found.append(stale)
            continue
        examine = partial(_examined, name, rules, known.get(name), holes.get(name, ()))
        own = [examine(v) for v in variants_of(rules) if v.name_under(name) not in passed_over]
        if static and not any(each.errors or each.unread for each in own):
            own = [examine(variant) for each in own for variant in buckets(each.resolved)]
        subjects[name] = own
    by_name = {each.scope.full_name: each for own in subjects.values() for each in own}
    theirs = list(target_rules(list(by_name.values()))) if target_rules else []
    for name, subject in by_name.items():
        subject.findings += subject.as_written(each for each in theirs if each.path[0] == name)
    for name, own in subjects.items():
        told = {subject.scope.full_name: subject.findings for subject in own}
        found += told[name] if name in told else variants.told_once(told)
    found.sort(key=lambda each: order[str(each.path[0])])
    resolved = (subject.resolved for name in known for subject in subjects.get(name, ()))
    return Validated({each.scope.full_name: each for each in resolved}, found)


def _examined(
    name: str,
    rules: SubnetRules,
    signature: SubnetSignature | None,
    unread: Collection[KeyPath],
    variant: Variant,
) -> Subject:
    subject = Subject(Resolved(name, rules, signature, variant), unread)
    for rule in RULES:
        own = list(rule(subject))
        subject.errors += [each for each in own if each.is_error]
        subject.findings += subject.as_written(own)
    return subject


def _nesting_advice(name: str, subnets: Vocabulary) -> str | None:
    if name not in SubnetRules.model_fields:
        return None
    return f"{quoted(name)} belongs under a subnet's name: {subnets.advice(None)}"


def validate_registry_against_signatures(
    signatures: Iterable[SubnetSignature], registry: Registry
) -> list[Diagnostic]:
    """Returns the warnings. Where there is an error, raises `RegistryError` with all findings."""
    return require_valid(registry, signatures).findings


def require_valid(registry: Registry, signatures: Iterable[SubnetSignature]) -> Validated:
    validated = validate(registry, require_raw(signatures))
    if any(diagnostic.is_error for diagnostic in validated.findings):
        raise RegistryError(validated.findings)
    return validated


def require_raw(signatures: Iterable[SubnetSignature]) -> list[SubnetSignature]:
    listed = list(signatures)
    for signature in listed:
        if signature.stage is not Stage.RAW:
            raise RemodelerError(
                f"the signature of {quoted(signature.name)} is at stage {signature.stage}, as in a "
                "contract; a registry applies to the raw one, as in a lock"
            )
    return listed
