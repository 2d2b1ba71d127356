import subprocess
import sys

import remodeler as rm
import remodeler.testing

# Every name here is a promise: add to the list, and never take from it.
PUBLIC = """
    ContractError Diagnostic Plan Provider Registry RegistryError RemodelerError Stage Subnet
    SubnetSignature TensorSignature TorchProvider VerificationError check
    dump_registry_from_signatures export json_schema load_axis_symbol_registry load_signatures
    plan_from_registry print_signatures_rich remodel_signatures save_config
    validate_registry_against_signatures NemoProvider nnef_op
    ShapeConflictError fill_shapes shape_rule OnnxProvider Session TransformersProvider build
"""


def test_the_public_names():
    assert sorted(rm.__all__) == sorted(PUBLIC.split())
    assert [getattr(rm, name).__name__ for name in rm.__all__] == rm.__all__
    assert remodeler.testing.__all__ == [
        "check_provider",
        "faulty_registries",
        "registries",
        "signatures",
        "sizes",
    ]


def test_no_public_name_loads_an_extra():
    code = (
        "import sys; from remodeler import *; print({'torch', 'numpy', 'onnx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
