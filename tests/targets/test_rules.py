"""Each target's rules. In the tables, `#~ CODE` marks the line that a finding points at."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import remodeler as rm
from remodeler.appliers.stages import remodel_signatures
from remodeler.contracts.contract import Contract
from remodeler.model.registry import SubnetRules
from remodeler.resolve.subnet import Resolved
from remodeler.targets.rules.boundary import Boundary
from remodeler.targets.table import FORMATS, TARGETS
from remodeler.testing import registries, signatures
from remodeler.validators.codes import catalogue
from remodeler.validators.subject import Subject
from tests.support import ROOT, cli, marked, signature

MODEL = [signature("x: [BATCH, 3, T], n:int64: [BATCH]", "y: [BATCH, T]")]
SPEECH = ROOT / "examples/speech/shapes.yaml"
MANY = list(range(1, 130))

CASES = {
    "a size that the model's own ops may not keep": (
        "litert",
        """eval_symbols: {BATCH: 1}
  symbols:
    T: {max: 9}  #~ doubtful-size""",
    ),
    "a size that the registry's ops cannot keep": (
        "litert",
        """eval_symbols: {T: 4}
  outputs:
    y: {postprocess: argmax}  #~ dynamic-size""",
    ),
    "a range with no max": (
        "tensorrt coreml executorch",
        """symbols:
    BATCH: {max: 4}
    T: {min: 2}  #~ unbounded-size""",
    ),
    "a symbol that only a shape names": (
        "tensorrt coreml",
        """inputs:
    n: {collapse_dims: [BATCH]}
    x:
      collapse_dims: [BATCH]
      original_shape: [BATCH, 3, T]  #~ unbounded-size""",
    ),
    "a range under an alias": (
        "tensorrt coreml",
        """renamed_symbols: {TIME: [T]}
  symbols:
    BATCH: {max: 4}
    T: {min: 2}  #~ unbounded-size""",
    ),
    "an assertion is a bound": (
        "tensorrt coreml",
        "extensions: [tract_assert T<=9, tract_assert BATCH<5]",
    ),
    "pins need no bound": ("tensorrt coreml", "inputs: {x: {eval_symbols: {T: 5, BATCH: 2}}}"),
    "a misspelt range is one error": (
        "tensorrt coreml triton",
        "symbols: {BACTH: {max: 4}, T: {max: 9}}  #~ unknown-symbol",
    ),
    "a misspelt key is one error": (
        "tensorrt coreml triton",
        "symbols: {BATCH: {maxx: 4}, T: {max: 9}}  #~ unknown-key",
    ),
    "a misspelt block is one error": (
        "tensorrt coreml triton",
        "symbls: {BATCH: {max: 4}, T: {max: 9}}  #~ unknown-key",
    ),
    "a misspelt input is one error": (
        "tensorrt coreml triton",
        "inputs: {xx: {eval_symbols: {T: 5, BATCH: 2}}}  #~ unknown-input",
    ),
    "a faulty range hides no other symbol": (
        "tensorrt coreml",
        """symbols:
    BATCH: {min: 5, max: 4}  #~ invalid-range
    T: {min: 2}  #~ unbounded-size""",
    ),
    "a faulty output hides no symbol": (
        "tensorrt coreml",
        """outputs_keep: [z]  #~ unknown-output
  symbols:
    BATCH: {max: 4}
    T: {min: 2}  #~ unbounded-size""",
    ),
    "128 shapes": (
        "coreml",
        f"symbols: {{BATCH: {{values: [1]}}, T: {{values: {MANY[:128]}}}}}",
    ),
    "129 shapes": (
        "coreml",
        f"""symbols:
    BATCH: {{values: [1]}}
    T: {{values: {MANY}}}  #~ too-many-shapes""",
    ),
    "an assertion thins a list out": (
        "coreml",
        f"""extensions: [tract_assert T%2 == 0]
  symbols: {{BATCH: {{values: [1]}}, T: {{values: {MANY}}}}}""",
    ),
    "two enumerated inputs": (
        "coreml",
        """enumerated_sizes:  #~ several-enumerated
    - {BATCH: 1, T: 4}
    - {BATCH: 2, T: 8}""",
    ),
    "an input that no combination changes is fixed": (
        "coreml",
        "enumerated_sizes: [{BATCH: 2, T: 4}, {BATCH: 2, T: 8}]",
    ),
    "a short range is listed beside a list": (
        "coreml",
        """inputs: {n: {bind_scalar_to_dim_size: x.T}}
  symbols: {BATCH: {max: 4}, T: {values: [4, 8]}}""",
    ),
    "a long one cannot be": (
        "coreml",
        """symbols:
    T: {values: [4, 8]}
    BATCH: {min: 1}  #~ mixed-flexibility""",
    ),
    "steps": (
        "coreml",
        """symbols:
    BATCH: {max: 4}
    T: {max: 64, multiple_of: 8}  #~ unenforced-sizes""",
    ),
    "an empty axis": (
        "coreml",
        "inputs: {x: {eval_symbols: {T: 0, BATCH: 1}}}  #~ unsupported-shape",
    ),
    "a cast that tract lacks": ("nnef", "outputs: {y: {dtype: bfloat16}}  #~ unsupported-dtype"),
    "a comment in an extension": (
        "nnef",
        'extensions: ["tract_symbol T # a"]  #~ unspellable-name',
    ),
    "no limits": ("nnef openvino onnx ir", "symbols: {T: {min: 2}}"),
    "no batch to bound": ("triton", "inputs: {n: {eval_symbols: {BATCH: 2}}}"),
}


@pytest.mark.parametrize(
    ("target", "name"), [(t, name) for name, (each, _) in CASES.items() for t in each.split()]
)
def test_rules(target, name):
    text = f"net:\n  {CASES[name][1]}\n"
    assert [(d.line, d.code) for d in rm.check(text, MODEL, target=target)] == marked(text)


@pytest.mark.parametrize("code", [c for c, e in catalogue().items() if e.target and e.example])
def test_each_explained_example_gets_its_code_from_its_target_alone(code):
    model = signature(
        "audio: [BATCH, 80, TIME], length:int64: [BATCH]",
        "features: [BATCH, TIME - 2, 64], spectrum:complex64: [BATCH]",
    )
    entry = catalogue()[code]
    assert rm.check(entry.example, [model]) == []
    (found,) = rm.check(entry.example, [model], target=entry.target)
    assert (found.code, found.severity) == (code, entry.severity)
    assert found.help


def codes(text, model=MODEL, **options):
    return [found.code for found in rm.check(text, model, **options)]


def test_the_platform_decides():
    assert codes("net: {}", target="coreml") == ["unbounded-size"] * 2
    assert codes("net: {}", target="coreml", coreml_format="neuralnetwork") == []
    listed = "net: {symbols: {BATCH: {values: [1, 2]}, T: {values: [4]}}}"
    for newer in ("iOS18", "macos15", "iOS26"):
        assert codes(listed, target="coreml", deployment_target=newer) == []
    for older in ("iOS17", "macOS14", "iOS14"):
        assert codes(listed, target="coreml", deployment_target=older) == ["several-enumerated"]


def test_what_only_the_lock_shows():
    deep = [signature("x: [B, 1, 2, 3, 4, 5]")]
    assert codes("net: {symbols: {B: {max: 2}}}", deep, target="coreml") == ["unsupported-shape"]
    assert codes("net: {inputs: {x: {collapse_dims: [B]}}}", deep, target="coreml") == []
    assert codes("net: {}", [signature("x: [null]")], target="tensorrt") == ["unbounded-size"]
    alone = "net: {inputs: {x: {constant: 1}}}"
    assert codes(alone, [signature("x: [2]")], target="coreml") == ["unsupported-shape"]


def test_with_no_lock_the_registry_is_held_to_what_it_states():
    assert codes("net: {inputs: {x: [B, 3]}}", None, target="tensorrt") == ["unbounded-size"]
    many = f"net: {{symbols: {{T: {{values: {MANY}}}}}}}"
    assert codes(many, None, target="coreml") == [*codes(many, None), "too-many-shapes"]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"target": "tflite"}, "no target `tflite`"),
        ({"target": "triton", "deployment_target": "iOS18"}, "no option of the target triton"),
        ({"target": "litert", "bundle": "transformers.js"}, "no option of the target litert"),
        ({"deployment_target": "iOS18"}, "only be given with a `target`"),
        ({"target": "coreml", "deployment_target": "iOS19"}, "no deployment target `iOS19`"),
        ({"target": "coreml", "coreml_format": "nn"}, "no Core ML format `nn`"),
        (
            {"target": "coreml", "coreml_format": "neuralnetwork", "deployment_target": "iOS15"},
            "iOS14 or older",
        ),
    ],
)
def test_bad_options(options, told):
    with pytest.raises(rm.RemodelerError, match=told):
        rm.check("net: {}", MODEL, **options)


@given(st.data())
def test_the_rules_see_the_sizes_that_the_export_gets(data):
    (raw,) = data.draw(signatures(max_subnets=1))
    registry = data.draw(registries([raw], variants=False))
    (final,) = remodel_signatures([raw], rm.Stage.FINAL, rm.plan_from_registry(registry))
    rules = registry.subnets.get(raw.name) or SubnetRules()
    boundary = Boundary(Subject(Resolved(raw.name, rules, raw)))
    seen = [(port.name, port.dtype, port.shape) for port in boundary.ports("dtype")]
    assert seen == [(t.name, t.dtype, t.shape) for t in (*final.inputs, *final.outputs)]
    due = Contract(final)
    assert list(boundary.contract.rows) == list(due.rows)
    assert {n: str(r) for n, r in boundary.contract.ranges.items()} == {
        n: str(r) for n, r in due.ranges.items()
    }


@given(st.data(), st.sampled_from(list(TARGETS)), st.booleans())
def test_a_registry_of_another_model_gets_findings_and_no_exception(data, target, locked):
    (raw,), (other,) = (data.draw(signatures(max_subnets=1)) for _ in range(2))
    registry = data.draw(registries([other.model_copy(update={"name": raw.name})]))
    model = [raw] if locked else None
    plain = rm.check(registry, model)
    assert [d for d in rm.check(registry, model, target=target) if d in plain] == plain


@pytest.mark.parametrize("target", FORMATS)
def test_what_no_format_can_write(target):
    spectrum = [signature("x: [9]", "y:complex64: [9]")]
    if target != "pt2":
        assert codes("net: {}", spectrum, target=target) == ["unsupported-dtype"]
    for names in (["a/b"], ["net", "Net"]):
        model = [signature("x: [2]").model_copy(update={"name": name}) for name in names]
        assert codes({}, model, target=target) == ["unspellable-name"]


def test_a_pulse_needs_its_axis_in_some_subnet():
    model = [*MODEL, signature("x: [2]").model_copy(update={"name": "other"})]
    assert codes("net: {}", model, target="nnef", pulse="t=4") == []
    with pytest.raises(rm.RemodelerError, match="no input has an axis `T`"):
        codes("net: {inputs: {x: {eval_symbols: {T: 4}}}}", model, target="nnef", pulse="T=4")


@pytest.mark.parametrize("command", ["check", "export"])
def test_each_option_is_a_flag(command):
    shown = cli(command, "--help").stdout
    for target in TARGETS.values():
        for name, flag in target.options.flags():
            assert (flag.name or f"--{name.replace('_', '-')}") in shown


def test_the_command():
    result = cli("check", SPEECH, "--target", "coreml", "--format", "json")
    (found,) = json.loads(result.stdout)["diagnostics"]
    assert (result.exit_code, found["code"]) == (1, "unbounded-size")
    assert "`FRAMES: {max: N}`" in found["help"]
    older = cli("check", SPEECH, "--target", "coreml", "--coreml-format", "neuralnetwork")
    assert older.exit_code == 0
    assert cli("check", SPEECH, "--deployment-target", "iOS18").exit_code == 2


def test_the_rules_load_nothing_heavy_and_only_when_asked_for():
    script = f"""
import sys, remodeler.cli.check, remodeler as rm
rm.check("encoder: {{}}")
assert not [name for name in sys.modules if name.startswith("remodeler.targets.rules")]
for target in {list(TARGETS)}:
    rm.check({str(SPEECH)!r}, target=target)
assert not {{"numpy", "torch", "coremltools", "onnx"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
