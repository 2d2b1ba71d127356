import io
import tarfile

import pytest
import torch

import remodeler as rm
from corpus import nemo_models as building
from tests.support import ROOT, cli

pytestmark = pytest.mark.models
CONFIG, WEIGHTS = "model_config.yaml", "model_weights.ckpt"


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    path = tmp_path_factory.mktemp("good") / "ctc.nemo"
    building.ctc().save_to(str(path))
    with tarfile.open(path) as archive:
        files = (each for each in archive if each.isfile())
        return {each.name.removeprefix("./"): archive.extractfile(each).read() for each in files}


def archived(members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(f"./{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def edited(members, old, new):
    assert old in members[CONFIG]
    return archived(members | {CONFIG: members[CONFIG].replace(old, new)})


def refusal(*arguments):
    result = cli("inspect", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda m: b"", "is no `.nemo` file"),
        (lambda m: b"some text\n" * 99, "is no `.nemo` file"),
        (lambda m: archived(m)[:200_000], "unexpected end of data"),
        (lambda m: archived({WEIGHTS: m[WEIGHTS]}), f"holds no {CONFIG}"),
        (lambda m: archived({CONFIG: m[CONFIG]}), f"holds no {WEIGHTS}"),
        (lambda m: archived(m | {WEIGHTS: m[WEIGHTS][:999]}), "cannot be loaded"),
        (lambda m: edited(m, b"n_layers: 2", b"n_layers: 3"), "Missing key(s)"),
        (lambda m: edited(m, b"ConformerEncoder", b"NextEncoder"), "NextEncoder"),
        (lambda m: edited(m, b"EncDecCTCModel", b"NextModel"), "NextModel"),
    ],
    ids=[
        "empty",
        "text",
        "cut",
        "no-config",
        "no-weights",
        "cut-weights",
        "misfit",
        "part",
        "class",
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, members, damage, cause):
    (path := tmp_path / "bad.nemo").write_bytes(damage(members))
    message = refusal(path)
    assert str(path) in message and cause in message


def test_a_missing_file_an_empty_name_and_a_stray_flag(tmp_path):
    assert "there is no file" in refusal(tmp_path / "absent.nemo")
    assert "`nemo:` takes a name" in refusal("nemo:")
    assert "cannot fetch `no_such_model`" in refusal("nemo:no_such_model")
    other = f"{ROOT}/examples/speech/model.py:build"
    assert "--skip-preprocessor is for a NeMo model" in refusal(other, "--skip-preprocessor")


def with_stray_layer():
    model = building.ctc()
    model.prompt = torch.nn.Linear(2, 2)
    return model


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (building.speaker, "its decoder is a `SpeakerDecoder`"),
        (
            lambda: building.transducer(
                _target_=f"{building.MODULES}.StatelessTransducerDecoder", context_size=2
            ),
            "its decoder is a `StatelessTransducerDecoder`",
        ),
        (with_stray_layer, "no subnet would hold the weights of `prompt`"),
    ],
    ids=["speaker", "stateless", "stray-layer"],
)
def test_an_unsupported_model_points_to_the_factory_form(build, cause):
    with pytest.raises(rm.RemodelerError, match=f"{cause}.*file.py:factory"):
        rm.NemoProvider().load(build())


def test_caches_need_a_bounded_context():
    model = building.ctc()
    model.set_export_config({"cache_support": "True"})
    with pytest.raises(rm.RemodelerError, match="bound its `att_context_size`"):
        rm.NemoProvider().load(model)
