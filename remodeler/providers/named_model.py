"""Takes the model from a registry's `$build`."""

from __future__ import annotations

from remodeler.checking.build_reader import BuildBlock, read_build
from remodeler.model.diagnostic import unknown_word
from remodeler.model.errors import RegistryError, RemodelerError
from remodeler.model.registry import BUILD
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.providers.installed import all_flags
from remodeler.providers.options import ArgumentText, ModelOptions
from remodeler.schema.document import Document


def required_block(document: Document) -> BuildBlock:
    block = read_build(document)
    if block is None and document.faults:
        raise RegistryError(document.report())
    if block is None:
        raise RemodelerError(
            f"{document.source.file} names no model: add one, as in "
            f"`{BUILD}: {{model: model.py:build, targets: {{server: {{to: onnx}}}}}}`"
        )
    return block


def model_options(document: Document, block: BuildBlock) -> ModelOptions:
    """Raises `RegistryError` where the block has a fault outside its targets."""
    found = block.findings_for(None)
    if block.flags and not found:
        known = Vocabulary(all_flags(), "flags", in_full=True)
        for i, flag in enumerate(block.flags):
            if flag not in known:
                message, path = f"there is no flag {quoted(flag)}", (BUILD, "flags", i)
                found.append(unknown_word("invalid-value", path, message, flag, known))
    if found:
        raise RegistryError(document.report(found))
    args = {name: ArgumentText(text) for name, text in block.args.items()}
    return ModelOptions(args, block.flags, block.folder)
