"""From a change in the editor to its diagnostics, through a real `remodeler lsp` process."""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

LAYERS, ROUNDS = 100, 100  # an input and an output each


def write_lock(path):
    def side(name, length):
        shape = ["BATCH", 8, length, 64]
        return [{"name": f"{name}_{i}", "dtype": "float32", "shape": shape} for i in range(LAYERS)]

    subnet = {"name": "lm", "inputs": side("past", "PAST"), "outputs": side("present", "PAST + 1")}
    path.write_text(json.dumps({"version": 1, "subnets": [subnet]}))


def registries():
    """Each has a typo, which changes with every keystroke."""
    typo = "  outputs_keep: [present_*, presnt{}]\n"
    inputs = (f"    past_{i}:\n      collapse_dims: [BATCH]\n" for i in range(LAYERS))
    outputs = (f"    present_{i}:\n      rename: next_{i}\n" for i in range(LAYERS))
    return {
        "by patterns": "lm:\n  collapse_dims: [BATCH]\n  outputs:\n    present_*:\n"
        f"      rename: next_*\n{typo}",
        "a block for each tensor": f"lm:\n  inputs:\n{''.join(inputs)}"
        f"  outputs:\n{''.join(outputs)}{typo}",
    }


async def measure(folder):
    client, published = LanguageClient("benchmark", "1"), asyncio.Queue()

    @client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def receive(params):
        published.put_nowait(params)

    await client.start_io(sys.executable, "-m", "remodeler", "lsp")
    await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
    client.initialized(lsp.InitializedParams())
    for number, (name, text) in enumerate(registries().items()):
        write_lock(folder / f"{number}.lock.json")
        uri = (folder / f"{number}.yaml").as_uri()
        item = lsp.TextDocumentItem(uri, "yaml", 0, "")
        client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        await published.get()
        times = []
        for version in range(1, ROUNDS + 1):
            change = lsp.TextDocumentContentChangeWholeDocument(text.format(version))
            document = lsp.VersionedTextDocumentIdentifier(version, uri)
            start = time.perf_counter()
            client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))
            (found,) = (await published.get()).diagnostics
            times.append((time.perf_counter() - start) * 1000)
            assert f"presnt{version}" in found.message
        median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{name}: median {median:.0f} ms, 95th percentile {slow:.0f} ms")
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Path(scratch)))
