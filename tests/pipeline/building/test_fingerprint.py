"""A factory's model is the same, or another, whichever way its code reaches what was edited."""

from pathlib import Path
from types import ModuleType

import pytest

from remodeler.checking.build_reader import BuildBlock
from remodeler.pipeline.build.fingerprint import Fingerprint
from remodeler.pipeline.build.model import BuildModel
from remodeler.providers.options import ModelOptions
from remodeler.providers.own_modules import own_modules

HEAD = """\
import dataclasses, enum, functools, logging, os, torch
from pathlib import Path
from torch import nn
def net(forward, **attributes):
    module = type("Net", (nn.Module,), {"forward": forward})()
    vars(module).update(attributes)
    return module, torch.randn(2, 3)
"""
# Each `build` depends on N, here or in helper.py. A branch at 99 rows does not run on the example.
CASES = {
    "constant": "build = lambda: net(lambda self, x: x * N if len(x) > 99 else x)",
    "global": "K = N\nbuild = lambda: net(lambda self, x: x * K if len(x) > 99 else x)",
    "module": "import helper\nbuild = lambda: net(lambda s, x: helper.f(x) if len(x) > 99 else x)",
    "late import": (
        "def forward(self, x):\n    if len(x) > 99:\n        from helper import f\n"
        "        return f(x)\n    return x\nbuild = lambda: net(forward)"
    ),
    "closure": "def build(k=N):\n    return net(lambda self, x: x * k if len(x) > 99 else x)",
    "partial": "build = lambda: net(lambda s, x: x, f=functools.partial(torch.mul, other=N))",
    "decorated": "build = lambda: net(torch.no_grad()(lambda s, x: x * N if len(x) > 99 else x))",
    "dataclass": (
        "@dataclasses.dataclass(slots=True)\nclass C:\n    k: int = 0\n"
        "build = lambda: net(lambda s, x: x, c=C(N), log=logging.getLogger('a'), s={'a', 'b'})"
    ),
    "enum": "E = enum.Enum('E', {'A': N})\nbuild = lambda: net(lambda s, x: x, e=E.A)",
    "property": (
        "class M(nn.Module):\n    k = property(lambda self: N)\n"
        "    def forward(self, x):\n        return x * self.k if len(x) > 99 else x\n"
        "build = lambda: (M(), torch.ones(2))"
    ),
    "hidden state": (
        "class H:\n    def __getstate__(self):\n        return {}\n"
        "h = H()\nh.k = N\nbuild = lambda: net(lambda s, x: x, h=h)"
    ),
    "loose tensor": "build = lambda: net(lambda s, x: x, t=[torch.full((9,), N).bfloat16()])",
    "setting of a layer": "build = lambda: (nn.LeakyReLU(N), torch.randn(2))",
    "hook": (
        "def build():\n    m = nn.Linear(2, 2)\n"
        "    m._forward_hooks[0] = lambda m, x, y: y * N if len(y) > 99 else y\n"
        "    return m, torch.ones(2, 2)"
    ),
    "parametrized": (
        "def build():\n    m = nn.Linear(2, 2)\n    m.weight.data *= N\n"
        "    return nn.utils.parametrizations.weight_norm(m), torch.ones(2, 2)"
    ),
    "patched library": (
        "nn.Softsign.forward = lambda self, x: x * N if len(x) > 99 else x\n"
        "build = lambda: (nn.Softsign(), torch.ones(2))"
    ),
    "own helper named like a read": (
        "def exists(x):\n    return hasattr(x, 'shape')\n"
        "build = lambda: net(lambda s, x: x * N if exists(x) else x)"
    ),
    "example": "build = lambda: (nn.ReLU(), torch.ones(N))",
}


def identity(text, number, comment=""):
    Path("model.py").write_text(
        f"{comment}{HEAD}{text.replace(' N', f' {number}')}".replace("(N)", f"({number})").replace(
            "=N", f"={number}"
        )
    )
    Path("helper.py").write_text(f"{comment}def f(x):\n    return x * {number}\n")
    with own_modules(Path()):
        found = BuildModel(
            BuildBlock(Path(), "model.py:build"), ModelOptions(folder=Path())
        ).identity
    return found.doubt or (found.weights, found.code)


@pytest.mark.parametrize("name", CASES)
def test_an_edit_shows_and_a_comment_does_not(name, monkeypatch):
    import torch

    monkeypatch.setattr(torch.nn.Softsign, "forward", torch.nn.Softsign.forward)
    first = identity(CASES[name], 2)
    assert isinstance(first, tuple), first
    assert identity(CASES[name], 2, comment="# a comment\n\n") == first
    assert identity(CASES[name], 3) != first


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("build = lambda: net(lambda s, x: x * int(os.getenv('K', 1)))", "uses `getenv`"),
        (
            "def k():\n    return int(Path('k').read_text())\n"
            "build = lambda: net(lambda s, x: x * k() if len(x) > 99 else x)",
            "`k` uses `read_text`",
        ),
        (
            "def exists():\n    return Path('k').exists()\n"
            "build = lambda: net(lambda s, x: -x if exists() else x)",
            "uses `exists`",
        ),
        ("build = lambda: net(lambda s, x: x, g=(i for i in ()))", "holds a generator"),
        (
            "build = lambda: (torch.jit.trace(nn.ReLU(), torch.ones(1)), torch.ones(1))",
            "TorchScript",
        ),
    ],
)
def test_what_has_no_fingerprint_is_known_to_have_none(text, cause):
    assert cause in identity(text, 1)


def test_a_compiled_module_counts_by_its_file():
    def digest(content):
        (module := ModuleType("kernels")).__file__ = str(Path("kernels.so").absolute())
        Path("kernels.so").write_bytes(content)
        (fingerprint := Fingerprint(Path())).add(module)
        return fingerprint.digest

    assert digest(b"one") == digest(b"one") != digest(b"two")


def test_the_place_of_the_repository_does_not_count(monkeypatch):
    text = "build = lambda: net(lambda s, x: x, a=Path('w.pt').resolve(), b=__file__)"
    first = identity(text, 1)
    Path("moved").mkdir()
    monkeypatch.chdir("moved")
    assert identity(text, 1) == first
