"""`diff` on registries, and against a git commit."""

import json
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from remodeler.schema.signature_file import signatures_text
from tests.support import cli, signature
from tests.tools.conftest import run

LOCK = signatures_text([signature("x: [B, 3]", "y: [B, 3], z: [B]")])
ONE_OUTPUT = "net: {outputs_keep: [y]}"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True, parents=True)
        Path(name).unlink() if text is None else Path(name).write_text(text)


def commit(files):
    write(files)
    run("git", "add", "-A")
    run("git", "commit", "-qm", "change")


def changes(*paths, status=0):
    done = cli("diff", "--against", "HEAD", "--format", "json", *paths)
    assert done.exit_code == status, done.output
    return [(each["registry"], each["code"]) for each in json.loads(done.stdout)["changes"]]


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("git", "init", "-q")
    write({"é m/net.yaml": ONE_OUTPUT, "é m/net.lock.json": LOCK, "ci.yaml": "- no registry"})
    assert changes() == [("é m/net.yaml", "subnet-added")]
    commit({})


def test_two_registries_are_compared_through_their_locks():
    write({"new.json": '{"net": {}}', "new.lock.json": LOCK, "bare.yaml": ""})
    assert cli("diff", "é m/net.yaml", "new.json").exit_code == 0
    assert "breaking[output-removed]" in cli("diff", "new.json", "é m/net.yaml").stdout
    assert "has no lock" in cli("diff", "bare.yaml", "new.json").stderr


def test_a_change_to_either_file_is_seen_from_any_folder(monkeypatch):
    assert changes() == []
    write({"é m/net.yaml": "net: {}"})
    assert changes() == [("é m/net.yaml", "output-added")]
    write({"é m/net.yaml": ONE_OUTPUT, "é m/net.lock.json": LOCK.replace("float32", "float16")})
    for paths in ((), ["é m"], ["é m/net.yaml"], ["é m/net.lock.json"]):
        assert changes(*paths, status=1)
    monkeypatch.chdir("é m")
    assert {name for name, _ in changes(status=1)} == {"net.yaml"}


def test_each_variant_is_a_boundary():
    text = "net: {variants: {one: {eval_symbols: {B: 1}}, many: {eval_symbols: {B: 8}}}}"
    commit({"é m/net.yaml": text})
    write({"é m/net.yaml": text.replace("8", "4")})
    told = cli("diff", "--against", "HEAD").stdout
    assert ("net.many" in told, "net.one" in told) == (True, False)


def test_a_deleted_registry_breaks_and_a_moved_one_does_not():
    shutil.move("é m", "moved")
    assert changes() == []
    shutil.rmtree("moved")
    for paths in ((), ["é m"], ["é m/net.yaml"]):
        assert changes(*paths, status=1) == [("é m/net.yaml", "subnet-removed")]


def test_what_cannot_be_compared_is_said():
    write({"é m/net.lock.json": None})
    assert cli("diff", "--against", "HEAD").exit_code == 2
    commit({})
    write({"é m/net.lock.json": LOCK, "é m/net.yaml": "net: {outputs_keep: [z]}"})
    done = cli("diff", "--against", "HEAD")
    assert (done.exit_code, "it had no lock" in done.stdout) == (1, True)

    commit({"é m/net.yaml": "net: {outputs_keep: [w]}"})
    assert "net.yaml:1:22" in cli("diff", "--against", "HEAD").stderr
    write({"é m/net.yaml": ONE_OUTPUT})
    done = cli("diff", "--against", "HEAD")
    assert (done.exit_code, "it was invalid in HEAD" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["--against", "nowhere"], "git knows no commit"),
        (["--against=--all"], "git knows no commit"),
        (["--against", "HEAD", "absent.yaml"], "there is no registry"),
        (["one.json"], "name two files"),
    ],
)
def test_bad_arguments(words, told):
    done = cli("diff", *words)
    assert (done.exit_code, told in done.stderr) == (2, True)


def test_a_lock_that_is_a_link_is_followed():
    Path("other.lock.json").symlink_to("é m/net.lock.json")
    commit({"other.yaml": "net: {}"})
    write({"other.yaml": ONE_OUTPUT})
    assert changes(status=1) == [("other.yaml", "output-removed")]


@pytest.mark.parametrize(
    "name", ["a|b", r"a\|b", "`a` **b**", "a`b", "<img src=x>", "[a](b)", "_a_", "&amp; @team"]
)
def test_a_name_stays_text_in_markdown(name):
    write({"é m/net.yaml": json.dumps({"net": {"outputs": {"y": {"rename": name}}}})})
    table = cli("diff", "--against", "HEAD", "--format", "markdown").stdout
    tokens = MarkdownIt("commonmark").enable("table").parse(table)
    inline = [child for token in tokens for child in token.children or ()]
    assert {each.type for each in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert any(name in each.content for each in inline if each.type == "code_inline")
    assert sum(token.type == "td_open" for token in tokens) == 4 * len(changes(status=1))


def test_a_hook_of_a_linked_work_tree_finds_the_top(monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(Path(".git").absolute()))
    write({"é m/net.yaml": "net: {outputs_keep: [z]}"})
    assert changes("é m/net.yaml", status=1)


def test_a_registry_of_a_submodule_is_not_called_new():
    write({"sub/net.yaml": ONE_OUTPUT, "sub/net.lock.json": LOCK})
    run("git", "init", "-q", "sub")
    assert changes() == []
    assert "in another git repository" in cli("diff", "--against", "HEAD").stdout


def test_a_named_file_is_compared_or_refused():
    commit({"odd.cfg": "net: {}", "odd.lock.json": LOCK, "contract.json": LOCK})
    write({"odd.cfg": ONE_OUTPUT, "contract.json": "{}"})
    assert changes("odd.cfg", status=1) == [("odd.cfg", "output-removed")]
    assert cli("diff", "--against", "HEAD", "contract.json").exit_code == 2
