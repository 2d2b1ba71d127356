"""Exported subnets in their own runtimes."""

import onnxruntime
import tract

import remodeler as rm

TARGETS = ["onnx", "nnef"]


def runner(path):
    """A function from the inputs to the outputs, by position."""
    if path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        names = [each.name for each in session.get_inputs()]
        return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))
    if path.suffix == ".rir":
        stored = rm.Session(path)
        names = [each.name for each in stored.contract.inputs]
        return lambda *arrays: list(stored.run(dict(zip(names, arrays, strict=True))).values())
    model = tract.nnef().load(str(path)).into_runnable()
    return lambda *arrays: [each.to_numpy() for each in model.run(list(arrays))]


def runners(results):
    assert all(result.verification for result in results)
    return {result.signature.name: runner(result.path) for result in results}
