"""`remodeler run`."""

from __future__ import annotations

from pathlib import Path

import click

from remodeler.cli import options
from remodeler.ir.runtime.session import Session
from remodeler.model.signature import shape_text
from remodeler.model.spelling import printable
from remodeler.schema.atomic import refuse_to_replace


@click.command()
@click.argument("file", type=options.FILE, metavar="FILE.rir")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=FILE.npy",
    help="An input, as `numpy.save` writes it. Give one for each.",
)
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    metavar="OUT.npz",
    required=True,
    help="The file for the outputs, by name and in order.",
)
def command(file: Path, inputs: tuple[str, ...], output: Path) -> None:
    """Execute an IR file, once its inputs are shown to keep its contract."""
    session = Session(file)
    from remodeler.ir.runtime.numpy_files import load_array, save_arrays

    dtypes = {tensor.name: tensor.dtype for tensor in session.contract.inputs}
    files = options.input_files(inputs, dtypes)
    refuse_to_replace([output], [file, *files.values()], "is read by this run: name another output")
    arrays = {name: load_array(path, dtypes.get(name)) for name, path in files.items()}
    results = session.run(arrays)
    save_arrays(output, results)
    click.echo(f"wrote {output}")
    for name, array in results.items():
        click.echo(f"  {printable(name)}: {array.dtype.name} {shape_text(array.shape)}")
