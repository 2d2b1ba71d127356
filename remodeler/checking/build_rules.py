"""Applies the rules of each target that `$build` lists, as an export to it would."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from remodeler.checking.build_reader import BuildBlock, BuildTarget
from remodeler.model.diagnostic import Diagnostic, error, unknown_word
from remodeler.model.errors import RemodelerError
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.schema.document import Document
from remodeler.targets.table import TARGETS
from remodeler.validators.validate import validate


def build_findings(
    block: BuildBlock,
    document: Document,
    signatures: Sequence[SubnetSignature] | None,
    passed_over: Collection[str],
    known: Sequence[Diagnostic],
) -> Iterator[Diagnostic]:
    """Those that are not among the `known` ones, each once."""
    yield from block.findings
    told = {(each.path, each.message) for each in known}
    for target in block.targets.values():
        for found in _findings(target, document, signatures, passed_over):
            if (found.path, found.message) not in told:
                told.add((found.path, found.message))
                note = f"it is for the target {quoted(target.name)}"
                help = "; ".join(filter(None, [found.help, note]))
                is_its_own = found.path[:3] == target.path
                yield found if is_its_own else found.model_copy(update={"help": help})


def _findings(
    target: BuildTarget,
    document: Document,
    signatures: Sequence[SubnetSignature] | None,
    passed_over: Collection[str],
) -> Iterator[Diagnostic]:
    blocks, only = document.registry.subnets, target.common.subnets
    subnets = list(blocks) if signatures is None else [each.name for each in signatures]
    variants = [f"{name}.{each}" for name in blocks for each in blocks[name].variants]
    names = Vocabulary([*subnets, *passed_over, *variants], "subnets", in_full=True)
    for i, name in enumerate(only):
        if name not in names and signatures is not None:
            message = f"the model has no subnet {quoted(name)}"
            yield unknown_word("unknown-subnet", (*target.path, "subnets", i), message, name, names)
    families = {name.partition(".")[0] for name in only}
    others = [name for name in subnets if name not in families]
    others += [name for name in variants if {name, name.partition(".")[0]}.isdisjoint(only)]
    try:
        yield from validate(
            document.registry,
            signatures,
            unread=document.unread,
            passed_over=[*passed_over, *(others if only else ())],
            target_rules=TARGETS[target.to].rules_with(target.settings),
            static=target.common.static,
        ).findings
    except RemodelerError as refusal:  # of an option that suits no subnet, or of `static`
        own = sorted(target.settings.model_fields_set)
        if signatures is not None:
            yield error("invalid-value", (*target.path, *own[:1]), str(refusal))
