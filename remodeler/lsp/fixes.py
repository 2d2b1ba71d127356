"""Converts diagnostics for an editor, and offers their quick fixes."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types as lsp

from remodeler.checking.fixer import fixed, suggested_edit
from remodeler.lsp.analysis import Analysis
from remodeler.lsp.positions import Positions
from remodeler.model.spelling import quoted
from remodeler.schema.tree import Fault


def diagnostic(fault: Fault, at: Positions) -> lsp.Diagnostic:
    found, levels = fault.diagnostic, lsp.DiagnosticSeverity
    start = min(fault.at.start, len(at.text))
    end = min(max(fault.at.end, start + 1), at.line_end(start))
    return lsp.Diagnostic(
        at.range(start, end),
        f"{found.message}\nhelp: {found.help}" if found.help else found.message,
        levels.Error if found.is_error else levels.Warning,
        found.code,
        source="remodeler",
    )


def code_actions(
    analysis: Analysis, at: Positions, params: lsp.CodeActionParams
) -> Iterator[lsp.CodeAction]:
    """The quick fixes on the chosen lines, and all that `check --fix` would do."""
    uri, chosen = params.text_document.uri, params.range

    def edit(start: int, end: int, text: str) -> lsp.WorkspaceEdit:
        return lsp.WorkspaceEdit(changes={uri: [lsp.TextEdit(at.range(start, end), text)]})

    def is_wanted(kind: str) -> bool:
        return any(map(kind.startswith, params.context.only or [""]))

    if is_wanted("quickfix"):
        for fault in analysis.faults:
            if chosen.start.line <= at.position(fault.at.start).line <= chosen.end.line:
                for start, end, word in suggested_edit(at.text, fault):
                    yield lsp.CodeAction(
                        f"Replace {quoted(at.text[start:end])} with {quoted(word)}",
                        lsp.CodeActionKind.QuickFix,
                        [diagnostic(fault, at)],
                        is_preferred=fault.diagnostic.fix is not None,
                        edit=edit(start, end, word),
                    )
    if is_wanted("source.fixAll") and any(fault.diagnostic.fix for fault in analysis.faults):
        corrected, done = fixed(analysis.document.source, analysis.checker)
        if done:
            whole = edit(0, len(at.text), corrected.text or "")
            yield lsp.CodeAction("Fix every sure typo", lsp.CodeActionKind.SourceFixAll, edit=whole)
