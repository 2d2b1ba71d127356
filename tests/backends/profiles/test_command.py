import subprocess
import sys

from tests.support import ROOT, cli

SPEECH = ROOT / "examples/speech"
DEMO = [str(SPEECH / "shapes.lock.json"), "-c", str(SPEECH / "shapes.yaml")]


def test_several_subnets_each_get_a_heading():
    assert cli("profile", *DEMO, "--for", "openvino").stdout.splitlines() == [
        "# encoder",
        "--input 'mel[80,9..3000]'",
        "# decoder",
        "--input 'token[],states_0[2,64],states_1[2,64]'",
        "# joint",
        "--input 'encoded[?,64],predicted[64]'",
    ]


def test_only_the_wanted_subnets_are_held_to_the_rules():
    assert cli("profile", *DEMO, "--for", "tensorrt").exit_code == 1
    assert cli("profile", *DEMO, "--for", "tensorrt", "--subnet", "encoder").exit_code == 0


def test_json_is_for_tensorrt_alone():
    assert cli("profile", *DEMO, "--for", "triton", "--format", "json").exit_code == 2


def test_a_lock_needs_only_the_base_install():
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["numpy", "torch", "onnx", "onnxruntime", "google"]))
from remodeler.cli.main import main
for tool in ("tensorrt", "triton", "openvino"):
    main(["profile", *{DEMO}, "--subnet", "encoder", "--for", tool], standalone_mode=False)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    for due in ("--maxShapes=mel:80x3000", "dims: [80, -1]", "mel[80,9..3000]"):
        assert due in run.stdout
