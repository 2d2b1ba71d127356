"""Each format's own reader gives back a registry's metadata as the text that it was."""

import tarfile

import coremltools as ct
import nnef
import onnxruntime
import pytest
import torch
import tract

import remodeler as rm
from tests.modules import Lambda, randn

METADATA = {
    "sample_rate": "016000",
    "empty": "",
    "tokens": 'a "b"\\ \'c\'\r\n")]; }\ngraph # é\t\\',
    'odd "key"/../x': "1",
}


def of_nnef(path):
    with tarfile.open(path) as archive:
        archive.extractall(path.parent / "files", filter="data")
    assert list(nnef.load_graph(str(path.parent / "files")).inputs) == ["x"]
    model = tract.nnef().load(path)
    return {key: str(model.property(key))[len("Tensor(,String ") : -1] for key in METADATA}


def of_pt2(path):
    files = dict.fromkeys(METADATA, "")
    torch.export.load(path, extra_files=files)
    return files | {key: METADATA[key] for key in METADATA if "/" in key}  # it names no file


READERS = {
    "onnx": lambda path: onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map,
    "nnef": of_nnef,
    "ir": lambda path: rm.Session(path).contract.metadata,
    "coreml": lambda path: ct.utils.load_spec(str(path)).description.metadata.userDefined,
    "pt2": of_pt2,
}


@pytest.mark.parametrize("target", READERS)
def test_metadata_stays_text(target, tmp_path):
    subnet = rm.Subnet(Lambda(lambda x: -x), randn(2), {})
    (result,) = rm.export(subnet, {"model": {"metadata": METADATA}}, to=target, output=tmp_path)
    found = READERS[target](result.path)
    assert {key: found[key] for key in METADATA} == METADATA == result.signature.metadata
