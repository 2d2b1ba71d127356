"""Speaks the protocol: it tracks open documents, answers requests, and watches locks."""

from __future__ import annotations

import asyncio
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from remodeler.checking.files import is_registry
from remodeler.lsp.analysis import Analysis, Stamp, stamp_of
from remodeler.lsp.completion import completions
from remodeler.lsp.fixes import code_actions, diagnostic
from remodeler.lsp.hover import hover, inlay_hints
from remodeler.lsp.positions import Positions

# Some editors cannot watch files for a server, so it looks for itself.
_WATCH_SECONDS = 0.5


class Server(LanguageServer):
    """An editor sends it any YAML or JSON file. It speaks only of those that `check` would find."""

    def __init__(self) -> None:
        super().__init__("remodeler", version("shape-remodeler"), lsp.TextDocumentSyncKind.Full)
        self.registries: dict[str, tuple[Analysis, Positions]] = {}
        self.stamps: dict[str, tuple[Path, Stamp]] = {}  # of every open file

    def analyse(self, uri: str) -> None:
        name = to_fs_path(uri)
        if not name or not (path := Path(name)).name:
            return
        self.stamps[uri] = path, stamp_of(path)
        # One stays a registry while its lock is away, as during a rebase.
        if uri not in self.registries and not is_registry(path):
            return
        document = self.workspace.get_text_document(uri)
        encoding = lsp.PositionEncodingKind(self.workspace.position_encoding or "utf-16")
        at = Positions(document.source, encoding.value)
        analysis = Analysis(at.text, path)
        self.registries[uri] = analysis, at
        found = [diagnostic(fault, at) for fault in analysis.faults]
        params = lsp.PublishDiagnosticsParams(uri, found, document.version)
        self.text_document_publish_diagnostics(params)

    def watch_locks(self) -> None:
        asyncio.get_running_loop().call_later(_WATCH_SECONDS, self.watch_locks)
        changed = [uri for uri, (path, stamp) in self.stamps.items() if stamp_of(path) != stamp]
        for uri in changed:
            self.analyse(uri)
        client = self.client_capabilities.workspace
        if changed and client and client.inlay_hint and client.inlay_hint.refresh_support:
            self.workspace_inlay_hint_refresh(None)


server = Server()


@server.feature(lsp.INITIALIZED)
def _begin(params: lsp.InitializedParams) -> None:
    server.watch_locks()


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
def _open(params: lsp.DidOpenTextDocumentParams) -> None:
    server.analyse(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
def _change(params: lsp.DidChangeTextDocumentParams) -> None:
    server.analyse(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def _close(params: lsp.DidCloseTextDocumentParams) -> None:
    uri = params.text_document.uri
    server.stamps.pop(uri, None)
    if server.registries.pop(uri, None):
        server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, []))


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=[*"[{."]))
def _complete(params: lsp.CompletionParams) -> lsp.CompletionList | None:
    if found := server.registries.get(params.text_document.uri):
        return lsp.CompletionList(False, completions(*found, found[1].offset(params.position)))
    return None


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def _hover(params: lsp.HoverParams) -> lsp.Hover | None:
    found = server.registries.get(params.text_document.uri)
    return hover(*found, found[1].offset(params.position)) if found else None


@server.feature(lsp.TEXT_DOCUMENT_INLAY_HINT)
def _hints(params: lsp.InlayHintParams) -> list[lsp.InlayHint]:
    found = server.registries.get(params.text_document.uri)
    return list(inlay_hints(*found, params.range)) if found else []


@server.feature(
    lsp.TEXT_DOCUMENT_CODE_ACTION,
    lsp.CodeActionOptions([lsp.CodeActionKind.QuickFix, lsp.CodeActionKind.SourceFixAll]),
)
def _actions(params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
    found = server.registries.get(params.text_document.uri)
    return list(code_actions(*found, params)) if found else []
