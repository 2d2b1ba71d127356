"""Small ONNX files, written in ONNX's own text form."""

import numpy as np
import onnx
import onnxruntime

import remodeler as rm
from tests.support import registry


def saved(folder, text, opset=17, name="source", **weights):
    more = "".join(f', "{domain}": 1' for domain in ("ai.onnx.ml", "vendor") if domain in text)
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}{more}]> g {text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items()
    )
    onnx.save(model, folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def remodeled(path, text="", **options):
    """The verified export, once it is seen to pass the checker and to declare its contract."""
    (result,) = rm.export(path, registry(text), to="onnx", output=path.parent / "out", **options)
    onnx.checker.check_model(result.path, full_check=True)
    model = onnx.load(result.path, load_external_data=False)
    contract = result.signature
    for infos, tensors in (
        (model.graph.input, contract.inputs),
        (model.graph.output, contract.outputs),
    ):
        for info, tensor in zip(infos, tensors, strict=False):
            assert (info.name, declared(info)) == (
                tensor.name,
                [d if isinstance(d, int | None) else str(d) for d in tensor.shape],
            )
    return result, model


def declared(info):
    dims = info.type.tensor_type.shape.dim
    return [d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in dims]


def run(path, *arrays):
    session = onnxruntime.InferenceSession(path)
    return session.run(
        None, {i.name: np.asarray(a) for i, a in zip(session.get_inputs(), arrays, strict=True)}
    )
