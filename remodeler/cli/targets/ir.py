"""The flags of `export --to ir`."""

import click

from remodeler.ir.passes import PASSES

OPTIONS = [
    click.Option(
        ["--skip-pass", "skip_passes"],
        type=click.Choice([*PASSES, "all"]),
        multiple=True,
        metavar="NAME",
        help=f"ir: leave out a pass, or `all`. Repeatable. The passes: {', '.join(PASSES)}.",
    )
]
