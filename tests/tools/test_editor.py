"""The schemas, in the server that VS Code and other editors use for YAML."""

import pytest

import remodeler as rm
from remodeler.schema.json_schema import schema_text
from remodeler.schema.starter import starter_text
from tests.cli.test_cases import CASES
from tests.support import FIXTURES
from tests.tools.conftest import run
from tests.tools.language_server import LanguageServer

pytestmark = pytest.mark.tools
LOCKS = {
    name: rm.load_signatures(FIXTURES / f"{name}.lock.json") for name in ("asr", "mixed", "deploy")
}
AUDIO = "encoder:\n  inputs:\n    audio_signal:\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("editor")
    run(
        "npm",
        "install",
        "--no-audit",
        "--no-fund",
        "--prefix",
        folder,
        "yaml-language-server@1.25.0",
    )
    for name, signatures in {**LOCKS, "general": None}.items():
        (folder / f"{name}.schema.json").write_text(schema_text(rm.json_schema(signatures)))
    started = LanguageServer(folder / "node_modules/.bin/yaml-language-server", folder)
    yield started
    started.close()


def pointed(text, schema="asr"):
    return f"# yaml-language-server: $schema=./{schema}.schema.json\n{text}"


def completions(server, text, schema="asr"):
    return {
        item["label"] for item in server.at_cursor("completion", pointed(text, schema))["items"]
    }


@pytest.mark.parametrize(
    ("text", "offered", "withheld"),
    [
        ("|", {"preprocessor", "encoder", "decoder", "joint"}, set()),
        ("encoder:\n  inputs:\n    |", {"audio_signal", "length"}, {"targets"}),
        ("decoder:\n  inputs:\n    |", {"states_0", "states_1"}, {"states"}),
        ("encoder:\n  outputs:\n    |", {"outputs", "encoded_lengths"}, {"prednet_lengths"}),
        ("encoder:\n  outputs_keep:\n    - |", {"outputs", "encoded_lengths"}, {"prednet_lengths"}),
        ("encoder:\n  variants:\n    a:\n      inputs:\n        |", {"length"}, {"targets"}),
        (f"{AUDIO}      |", {"collapse_dims", "eval_symbols", "rename"}, {"symbols"}),
        (
            f"{AUDIO}      collapse_dims:\n        - |",
            {"AUDIO_SIGNAL__BATCH", "AUDIO_SIGNAL__TIME"},
            {"LENGTH__BATCH"},
        ),
        (
            f"{AUDIO}      collapse_dims: [|]",
            {"AUDIO_SIGNAL__BATCH", "AUDIO_SIGNAL__TIME"},
            {"LENGTH__BATCH"},
        ),
        (
            f"{AUDIO}      eval_symbols:\n        |",
            {"AUDIO_SIGNAL__BATCH", "AUDIO_SIGNAL__TIME"},
            {"LENGTH__BATCH"},
        ),
        (
            "encoder:\n  inputs:\n    length:\n      bind_scalar_to_dim_size: |",
            {"audio_signal.AUDIO_SIGNAL__TIME"},
            {"length.LENGTH__BATCH", "audio.TIME"},
        ),
    ],
)
def test_it_completes_the_models_own_names(server, text, offered, withheld):
    labels = completions(server, text)
    assert offered <= labels and labels.isdisjoint(withheld)


def test_the_published_schema_offers_snippets(server):
    assert {"drop the batch axis", "bind a length"} <= completions(
        server, "net:\n  inputs:\n    |", "general"
    )


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "encoder:\n  inputs:\n    aud|io_signal: {}",
            "float32 [AUDIO_SIGNAL__BATCH, 128, AUDIO_SIGNAL__TIME]",
        ),
        ("encoder:\n  outputs:\n    enc|oded_lengths: {}", "int64 [LENGTH__BATCH]"),
        (f"{AUDIO}      ren|ame: mel", "name at the boundary"),
    ],
)
def test_hover(server, text, shown):
    assert shown in server.at_cursor("hover", pointed(text))["contents"]["value"].replace("\\", "")


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("encoder:\n  inputs:\n    audio_signl: {}", 3, "audio_signl"),
        (f"{AUDIO}      collapse_dims: [AUDIO_SIGNAL__BACTH]", 4, "This input's axes are"),
        (f"{AUDIO}      bind_scalar_to_dim_size: TIME", 4, "Write input.SYMBOL"),
    ],
)
def test_a_misspelt_name_is_marked(server, text, line, said):
    _, (mark,) = server.open(pointed(text))
    assert (mark["range"]["start"]["line"], said in mark["message"]) == (line, True)


def test_a_subnet_of_any_name_has_variants(server):
    name = "é 1/~%"
    model = [LOCKS["asr"][1].model_copy(update={"name": name})]
    (server.folder / "odd.schema.json").write_text(schema_text(rm.json_schema(model)))
    text = f"{name}:\n  variants:\n    a:\n      outputs_keep: [%s]"
    for output, marks in (("outputs", 0), ("wrong", 1)):
        assert len(server.open(pointed(text.replace("%s", output), "odd"))[1]) == marks


def test_nothing_that_check_accepts_is_marked(server):
    texts = [pointed(case["registry"], case["model"]) for case in CASES if "final" in case]
    texts.append(pointed("decoder:\n  inputs:\n    states: {0: [2, states_0__batch, '640'], 1: }"))
    texts += [
        starter_text(lock, f"{name}.schema.json", as_json=False) for name, lock in LOCKS.items()
    ]
    assert [(text, marks) for text in texts if (marks := server.open(text)[1])] == []
