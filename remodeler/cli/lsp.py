"""`remodeler lsp`."""

from __future__ import annotations

import click

from remodeler.extras import require


@click.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # which some clients add
def command() -> None:
    """Run the language server for an editor, on standard input and output."""
    require("lsp", "the language server")
    from remodeler.lsp.server import server

    server.start_io()
