import re

import pytest

from tests.support import ROOT
from tests.walkthrough import run_commands


@pytest.mark.tools
def test_the_page_runs_and_prints_what_it_shows(tmp_path):
    exported, graph, ran, pulsed, streamed, custom = run_commands("docs/nnef.md", tmp_path).values()
    assert "encoder.nnef.tgz: verified at TIME" in exported
    assert "extension tract_assert TIME <= 3000;" in graph
    assert (ran, streamed) == ("(64, 123)\n", "[1]\n")
    notes = re.search("```text\n(.*?)```", (ROOT / "docs/nnef.md").read_text(), re.DOTALL)[1]
    assert [line for line in notes.splitlines() if line not in " ".join(pulsed.split())] == []
    assert custom.count("'N'") >= 3
