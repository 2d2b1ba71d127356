"""Exports the small architectures of corpus/survey, and writes their table into the docs.

Each result is kept in the folder, so a second run does only those that were not verified.
"""

import argparse
import gc
import json
import re
import sys
import tempfile
import traceback
from pathlib import Path

import transformers

from corpus.survey.cases import CASES, TASKS
from corpus.survey.trial import trial

PAGE = Path(__file__).parent.parent / "docs/transformers-survey.md"
LEAST_SHARE, MOST_SECONDS = 0.92, 60


def record(architecture, folder):
    with tempfile.TemporaryDirectory() as scratch:
        try:
            outcome = trial(architecture, Path(scratch))
        except Exception as error:
            traceback.print_exc()
            outcome = {"status": "crashed", "seconds": 0, "why": repr(error)}
    (folder / f"{architecture}.json").write_text(json.dumps(outcome, indent=1))


def outcome_of(architecture, folder):
    path = folder / f"{architecture}.json"
    absent = {"status": "not run", "seconds": 0, "why": ""}
    return json.loads(path.read_text()) if path.exists() else absent


def run(architectures, folder):
    """All in one process, since a fork of one that has run onnxruntime can hang."""
    for architecture in architectures:
        record(architecture, folder)
        gc.collect()
        gc.freeze()  # so that no later export pays for looking through what was imported
        outcome = outcome_of(architecture, folder)
        print(f"{architecture}: {outcome['status']}, {outcome['seconds']:.0f} s", flush=True)
        if outcome["why"]:
            print(f"  {outcome['why']}", flush=True)


def remark(outcome):
    """Why it failed, or else what its contract says of its lengths."""
    if branch := re.search(r"(\S+) takes another way", outcome["why"]):
        return f"{branch[1]} branches on its inputs, and an export keeps only one way"
    if outcome["why"]:
        first = " ".join(outcome["why"].splitlines()[0].split()).partition("; ")[0]
        return re.sub(r"\S*/(\w+\.py):\d+", r"\1", first).replace("|", r"\|")
    limits = {}
    for subnet in outcome.get("subnets", {}).values():
        limits |= {name: sizes for name, sizes in subnet.items() if "multiple" in sizes}
        if re.search(r"\d+, \d+\]", subnet.get("pixel_values", "")):
            limits["images"] = "of one size"
        if subnet.get("input_ids", "").endswith(", 1]"):
            limits["one token"] = "a call"
    return "; ".join(f"{name} {sizes}" for name, sizes in limits.items())


def table(outcomes):
    yield "| task | class | subnets | result | CPU s | remark |"
    yield "| --- | --- | --- | --- | --- | --- |"
    for task, cases in TASKS.items():
        for name in cases:
            own = outcomes[name]
            cells = task, f"`{name}`", ", ".join(own.get("subnets", ())), own["status"]
            yield f"| {' | '.join(cells)} | {own['seconds']:.0f} | {remark(own)} |"


def report(folder):
    outcomes = {name: outcome_of(name, folder) for name in CASES}
    statuses = [each["status"] for each in outcomes.values()]
    share = statuses.count("verified") / len(statuses)
    longest = max(each["seconds"] for each in outcomes.values())
    summary = (
        f"With transformers {transformers.__version__}, {statuses.count('verified')} of "
        f"{len(statuses)} are `verified` ({share:.0%}), and {statuses.count('wrong')} are wrong.\n"
        f"The slowest takes {longest:.0f} s of CPU time."
    )
    head = PAGE.read_text().partition("## Results")[0]
    PAGE.write_text("\n".join([f"{head}## Results", "", summary, "", *table(outcomes), ""]))
    print(summary)
    is_sound = not {"wrong", "crashed", "not run"} & set(statuses)
    return is_sound and share >= LEAST_SHARE and longest <= MOST_SECONDS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="classes to export again; the page is then left")
    parser.add_argument("--folder", type=Path, default=Path("build/survey"))
    asked = parser.parse_args()
    asked.folder.mkdir(parents=True, exist_ok=True)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    due = [name for name in CASES if outcome_of(name, asked.folder)["status"] != "verified"]
    run(asked.only or due, asked.folder)
    return 0 if asked.only or report(asked.folder) else 1


if __name__ == "__main__":
    sys.exit(main())
