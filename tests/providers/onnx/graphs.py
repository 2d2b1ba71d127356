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
    contract, meanings = result.signature, {}
    for infos, tensors in (
        (model.graph.input, contract.inputs),
        (model.graph.output, contract.outputs),
    ):
        for info, tensor in zip(infos, tensors, strict=False):
            assert info.name == tensor.name
            for said, dim in zip(declared(info), tensor.shape, strict=True):
                if isinstance(said, int) or isinstance(dim, int):
                    assert said == dim
                elif dim is not None:  # which the source may have spelt in its own way
                    assert meanings.setdefault(said, dim) == dim and said
    return result, model


def declared(info):
    dims = info.type.tensor_type.shape.dim
    return [d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in dims]


def run(path, *arrays):
    session = onnxruntime.InferenceSession(path)
    return session.run(
        None, {i.name: np.asarray(a) for i, a in zip(session.get_inputs(), arrays, strict=True)}
    )
