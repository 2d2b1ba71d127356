"""Checks that a registry's `source` block is the one that its signature was found with."""

from __future__ import annotations

from remodeler.model.diagnostic import Diagnostic, error
from remodeler.model.registry import SubnetRules
from remodeler.model.signature import SubnetSignature
from remodeler.model.source import SourceEdits
from remodeler.model.spelling import listing, quoted


def stale_source(rules: SubnetRules, signature: SubnetSignature) -> Diagnostic | None:
    if rules.source is None and signature.source is None:
        return None
    asked, locked = (
        dict((each.source or SourceEdits()).or_none() or SourceEdits())
        for each in (rules, signature)
    )
    changed = [name for name in asked if asked[name] != locked[name]]
    if not changed:
        return None
    path = (signature.name, "source") if rules.source else (signature.name,)
    return error(
        "stale-source",
        path,
        f"the lock of {quoted(signature.name)} was made with another `source`: they differ in "
        f"{listing(changed)}",
        "run `remodeler lock MODEL`, and then check again",
        on_key=True,
    )
