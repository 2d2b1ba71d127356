"""Audits torch's ops for each target, and rewrites docs/op-audit.md's table and `covered.json`.

    python -m scripts.audit_ops [--target NAME]... [PATTERN]

PATTERN chooses ops by name, and the rows of the others stay as they are.
"""

from __future__ import annotations

import argparse
import json
import logging
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any
from unittest.mock import patch

from corpus.op_cases import LAYERS, cases_of, op_infos
from remodeler.backends.audit.audit import Lowering
from remodeler.backends.audit.bench import Finding
from remodeler.backends.audit.case import Case
from remodeler.backends.audit.coverage import COVERED, installed
from remodeler.backends.audit.torch_bench import TorchBench
from remodeler.backends.onnx import from_torch
from remodeler.backends.respelling import table

PAGE = Path(__file__).parents[1] / "docs" / "op-audit.md"
PLAIN = "plain ONNX"

_ONNX_ROUTES, _ONNX_TOOLS = ("torch.export", "TorchScript"), ("torch", "onnxscript", "onnxruntime")
# For each target: its routes, best first, and the tools whose versions the results hold for.
TARGETS = {
    "onnx": (_ONNX_ROUTES, _ONNX_TOOLS),
    "ir": (_ONNX_ROUTES, _ONNX_TOOLS),
    "nnef": (_ONNX_ROUTES, (*_ONNX_TOOLS, "tract")),
    "coreml": (("TorchScript", "torch.export"), ("torch", "coremltools")),
    "litert": (
        ("litert-torch", "litert-torch's TFL ops"),
        ("torch", "litert-torch", "litert-converter", "ai-edge-litert"),
    ),
    "executorch": (("XNNPACK",), ("torch", "executorch")),
}
USUAL = ("onnx", "ir", "nnef", "coreml")
_MARK = "<!-- `make audit` writes the rest. -->\n"


_tracts: list[Any] = []


def _shared_tract() -> Any:
    """Its process takes longer to start than an op takes to audit."""
    from remodeler.backends.nnef.runtime import Tract

    if not _tracts or _tracts[0]._process.poll() is not None:
        _tracts[:] = [Tract()]
    return _tracts[0]


class Auditor:
    """It notes which spellings were used, and traces a case once for all formats made from ONNX."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._is_respelt = folder, False
        self._drafts: dict[object, tuple[Path | Exception, bool]] = {}
        self.right: dict[tuple[str, str], set[str]] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        noted = [(self._noting(spellings), users) for spellings, users in table._TABLE]
        with ExitStack() as stack:
            stack.enter_context(patch.object(table, "_TABLE", noted))
            if find_spec("tract"):  # which the phones' environment lacks
                stack.enter_context(patch("remodeler.backends.nnef.backend.Tract", _shared_tract))
            for name in ("by_torch_export", "by_torchscript"):
                write = self._kept(getattr(from_torch._Job, name))
                stack.enter_context(patch.object(from_torch._Job, name, write))
            yield

    def _noting(self, spellings: Any) -> Any:
        def noted(spelling: Callable[..., Any], *args: Any, **named: Any) -> Any:
            result = spelling(*args, **named)
            self._is_respelt |= result is not None
            return result

        wrapped = {spelling: partial(noted, spelling) for spelling in spellings.values()}
        return {func: wrapped[spelling] for func, spelling in spellings.items()}

    def _kept(self, write: Callable[..., Any]) -> Callable[..., Any]:
        def once(job: Any, path: Path) -> Any:
            key = write, tuple(job.source.cases), bool(table._TABLE)
            if key not in self._drafts:
                before, self._is_respelt = self._is_respelt, False
                draft: Path | Exception = Path(mkdtemp(dir=self._folder), "draft.onnx")
                try:
                    write(job, draft)
                except Exception as error:
                    draft = error
                self._drafts[key], self._is_respelt = (draft, self._is_respelt), before
            draft, is_respelt = self._drafts[key]
            self._is_respelt |= is_respelt
            if isinstance(draft, Exception):
                raise draft
            return job._artifact(shutil.copy(draft, path))

        return once

    def _audit(self, target: str, route: str, cases: Sequence[Case]) -> list[Finding]:
        self._is_respelt = False
        found = Lowering(target, route).audit(cases, TorchBench, self._folder)
        for case, fault, obstacle in found:
            if fault or obstacle:
                name = f"{target} by {route}" if table._TABLE else PLAIN
                level = logging.WARNING if fault else logging.INFO
                logging.getLogger(__name__).log(
                    level, "%s: %s: %s", name, case.form, fault or obstacle
                )
        return found

    def statuses(self, target: str, cases: Sequence[Case]) -> dict[str, str]:
        """An export takes the next route where one is wrong, so a form is as good as its best."""
        left, wrong, is_respelt, found = set(cases), set[Case](), False, {}
        for route in TARGETS[target][0]:
            is_quick = TARGETS[target][0] == _ONNX_ROUTES or route == TARGETS[target][0][0]
            tried = cases if is_quick else [case for case in cases if case in left]
            own = self._audit(target, route, tried)
            right = {each.case for each in own if not (each.fault or each.obstacle)}
            self.right[target, route] = {case.form for case in right}
            is_respelt |= self._is_respelt and bool(right & left)
            wrong |= {each.case for each in own if each.fault}
            left -= right
            if (target, route) == ("onnx", "torch.export"):
                if self._is_respelt:
                    with patch.object(table, "_TABLE", []):
                        own = self._audit(target, route, cases)
                is_wrong, fails = any(f.fault for f in own), all(f.obstacle for f in own)
                found[PLAIN] = "wrong" if is_wrong else "unsupported" if fails else "right"
        if wrong & left:
            return found | {target: "refused"}
        status = "respelt" if is_respelt else "right"
        return found | {target: "unsupported" if len(left) == len(cases) else status}


def read_rows() -> dict[str, dict[str, str]]:
    """By op, its status in each column."""
    lines = PAGE.read_text("utf-8").partition(_MARK)[2].partition("\n| op |")[2].splitlines()
    if not lines:
        return {}
    head, _, *rows = ([cell.strip(" `") for cell in line.split("|") if cell] for line in lines)
    return {op: {k: v for k, v in zip(head, cells, strict=True) if v} for op, *cells in rows}


def _write_rows(rows: dict[str, dict[str, str]]) -> None:
    columns = [c for c in (PLAIN, *TARGETS) if any(c in row for row in rows.values())]
    counts = {column: Counter(row.get(column) for row in rows.values()) for column in columns}

    def lines(corner: str, body: list[list[str]]) -> list[str]:
        cells = [[corner, *columns], ["---"] * (len(columns) + 1), *body]
        return [*(f"| {' | '.join(row)} |" for row in cells), ""]

    kinds = ("right", "respelt", "refused", "wrong", "unsupported")
    sums = [[kind, *(str(counts[column][kind]) for column in columns)] for kind in kinds]
    each = [[f"`{op}`", *(rows[op].get(c, "") for c in columns)] for op in sorted(rows)]
    text = "\n".join(["", *lines(f"of {len(rows)} ops", sums), *lines("op", each)])
    PAGE.write_text(PAGE.read_text("utf-8").partition(_MARK)[0] + _MARK + text, "utf-8")


def _write_coverage(tried: set[str], right: dict[tuple[str, str], set[str]]) -> None:
    old = json.loads(COVERED.read_text("utf-8"))
    audits = {
        name: (own["versions"], set(old["forms"]).difference(own["except"]))
        for name, own in old["audits"].items()
    }
    for (target, route), forms in right.items():
        name, versions = f"{target} by {route}", installed(TARGETS[target][1])
        before, kept = audits.get(name, (versions, set()))
        audits[name] = versions, ((kept - tried) if before == versions else set()) | forms
    every = set[str]().union(*(forms for _, forms in audits.values()))
    listed = {
        n: {"versions": v, "except": sorted(every - forms)} for n, (v, forms) in audits.items()
    }
    text = json.dumps({"audits": listed, "forms": sorted(every)}, indent=0, sort_keys=True)
    COVERED.write_text(text + "\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--target", action="append", choices=TARGETS)
    parser.add_argument("--verbose", action="store_true", help="say why an op is unsupported")
    given = parser.parse_args()
    log = logging.getLogger(__name__)
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO if given.verbose else logging.WARNING)
    log.propagate = False
    rows, tried = read_rows(), set[str]()
    right: dict[tuple[str, str], set[str]] = {}
    try:
        for name in (name for name in (*LAYERS, *op_infos()) if re.search(given.pattern, name)):
            cases = [
                case for case in cases_of(name) if name not in LAYERS or case.form not in tried
            ]
            with TemporaryDirectory() as folder, (auditor := Auditor(Path(folder))).watching():
                for target in (given.target or USUAL) if cases else ():
                    found = auditor.statuses(target, cases)
                    if name not in LAYERS:
                        rows[name] = rows.get(name, {}) | found
            for key, forms in auditor.right.items():
                wrong = {case.form for case in cases} - forms
                right[key] = (right.get(key, set()) - wrong) | (forms - tried)
            tried |= {case.form for case in cases}
    finally:  # an interrupted audit keeps what it found
        _write_rows(rows)
        _write_coverage(tried, right)


if __name__ == "__main__":
    main()
