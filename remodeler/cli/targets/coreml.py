"""Core ML's flags. `check` takes those that its rules depend on."""

import click

PLATFORM = [
    click.Option(
        ["--coreml-format"],
        type=click.Choice(["mlprogram", "neuralnetwork"]),
        help="Core ML: the kind of model.  [default: mlprogram, or neuralnetwork before iOS15]",
    ),
    click.Option(
        ["--deployment-target"],
        metavar="OS",
        help="Core ML: the oldest system to run on, such as iOS18 or macOS14.  "
        "[default: iOS17, or iOS14 for a neuralnetwork]",
    ),
]
OPTIONS = [
    *PLATFORM,
    click.Option(
        ["--precision"],
        type=click.Choice(["float32", "float16"]),
        help="Core ML: what an mlprogram computes in.  [default: float32]",
    ),
]
