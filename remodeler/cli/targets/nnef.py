"""The flags of `export --to nnef`."""

import click

OPTIONS = [
    click.Option(
        ["--pulse"],
        metavar="SYMBOL=N",
        help="nnef: also verify that tract can stream it along SYMBOL, N at a time.",
    )
]
