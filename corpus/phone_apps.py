"""Loads a file as an app would, with the vendor's own API and no code of ours."""

import numpy as np
import torch

SUFFIXES = {"litert": ".tflite", "executorch": ".pte"}


def load(path, entry=None):
    """A function from inputs by name, in the contract's order, to the outputs in that order."""
    if path.suffix == ".pte":
        from executorch.runtime import Runtime

        program = Runtime.get().load_program(path)

        def execute(**inputs):
            tensors = [torch.from_numpy(np.array(each)) for each in inputs.values()]
            return [y.numpy() for y in program.load_method(entry or "forward").execute(tensors)]

        return execute
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(str(path)).get_signature_runner(entry or "serving_default")

    def invoke(outputs=None, **inputs):
        results = runner(**inputs)
        return [results[name] for name in outputs or results]

    return invoke


def call(run, path, outputs, **inputs):
    return run(**inputs) if path.suffix == ".pte" else run(outputs, **inputs)


def texts(path):
    """The file's metadata."""
    if path.suffix == ".pte":
        from executorch.runtime import Runtime

        program = Runtime.get().load_program(path)
        names = [n for n in program.method_names if not program.metadata(n).num_inputs()]
        return {name: program.load_method(name).execute([])[0] for name in names}
    from ai_edge_litert.tools.flatbuffer_utils import read_model

    model = read_model(str(path))
    return {m.name.decode(): bytes(model.buffers[m.buffer].data).decode() for m in model.metadata}


def transpositions(path):
    if path.suffix == ".tflite":
        from ai_edge_litert.interpreter import Interpreter

        return [op["op_name"] for op in Interpreter(str(path))._get_ops_details()].count(
            "TRANSPOSE"
        )
    import subprocess
    import sys
    from pathlib import Path

    from executorch.backends.xnnpack import serialization
    from executorch.exir._serialize._program import deserialize_pte_binary

    program = deserialize_pte_binary(path.read_bytes()).program
    count = sum("permute" in op.name for op in program.execution_plan[0].operators)
    schema = Path(next(iter(serialization.__path__)), "schema.fbs")
    for blob in program.backend_delegate_data:
        start, size = np.frombuffer(blob.data[10:18], "<u4")
        (path.parent / "part.bin").write_bytes(blob.data[start : start + size])
        flatc = Path(sys.executable).with_name("flatc")
        command = [flatc, "--json", "--strict-json", "--raw-binary", schema, "--", "part.bin"]
        subprocess.run(command, cwd=path.parent, check=True)
        count += (path.parent / "part.json").read_text().count("XNNStaticTranspose")
    return count


def vendor_export(module, example, path):
    """The vendor's plain script."""
    if path.suffix == ".tflite":
        import litert_torch

        litert_torch.convert(module, example).export(str(path))
        return
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    program = torch.export.export(module, example)
    lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    path.write_bytes(lowered.to_executorch().buffer)
