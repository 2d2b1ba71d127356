"""Bundles of small models: other kinds under node, the folder, and what is refused."""

import json
import shutil

import numpy as np
import onnx
import pytest
import torch

import remodeler as rm
from remodeler.backends.onnx import writer
from remodeler.backends.onnx.bundle import library
from tests.providers.transformers.small import CONFIGS, build, saved
from tests.support import cli, registry

pytestmark = pytest.mark.models

GENERATE = """
    const model = await lib[given.kind].from_pretrained(given.folder);
    const inputs = {input_ids: ids(given.input_ids), attention_mask: ids(given.attention_mask)};
    const logits = [], forward = model.forward.bind(model);
    model.forward = async (call) => {
        const outputs = await forward(call);
        logits.push(outputs.logits.slice(null, -1).tolist());
        return outputs;
    };
    await model.generate({...inputs, max_new_tokens: 4});
    return logits;
"""
NO_END = {"eos_token_id": None, "pad_token_id": 0}


def bundled(model, folder, text="", **options):
    return rm.export(
        model, registry(text), to="onnx", output=folder, bundle="transformers.js", **options
    )


def test_the_library_knows_each_type_and_counts_its_layers(node):
    import transformers

    from remodeler.backends.onnx.bundle.settings import settings_of

    class Model:
        name_or_path, main_input_name, can_generate = "", "input_ids", lambda _: False

    configs, expected = {}, {}
    for family in sorted(library.CAUSAL | library.ENCODER_DECODERS):
        Model.config = config = transformers.CONFIG_MAPPING[family]()
        if family == "lfm2_moe":  # it has no default
            config.layer_types = ["conv", "full_attention"] * (config.num_hidden_layers // 2)
        configs[family] = settings_of(Model(), None)["config.json"]
        kind = "causal" if family in library.CAUSAL else "encoder-decoder"
        text = config.get_text_config(decoder=True)
        layers = getattr(text, "layer_types", None) or [""] * text.num_hidden_layers
        parts = {"conv": ["conv"], "linear_attention": ["conv", "recurrent"]}
        expected[family] = sorted(
            library.cache_name(f"{role}_{i}_{part}", kind)
            for role in (["past"] if kind == "causal" else ["past", "cross"])
            for i, layer in enumerate(layers)
            for part in parts.get(layer, ["key", "value"])
        )
    body = """
        const tasks = ["CausalLM", "Seq2SeqLM", "SpeechSeq2Seq"];
        const autos = tasks.map((task) => lib[`AutoModelFor${task}`]);
        const known = Object.entries(given).filter(([type]) => autos.some((a) => a.supports(type)));
        return Object.fromEntries(known.map(([type, c]) => [type, [...getCacheNames(c)].sort()]));
    """
    found = node(body, **configs)
    assert [family for family in expected if found.get(family) != expected[family]] == []


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("T5ForConditionalGeneration", {"decoder_start_token_id": 0}),
        ("Lfm2ForCausalLM", CONFIGS["LlamaForCausalLM"] | {"full_attn_idxs": [1]}),
    ],
)
def test_a_padded_batch_generates_as_in_transformers(node, tmp_path, architecture, changes):
    model = build(architecture, **changes, **NO_END)
    is_causal = not model.config.is_encoder_decoder
    if is_causal:
        bundled(model, tmp_path, "model: {renamed_symbols: {ROWS: [BATCH]}}")
    else:  # the starter describes the usual subnets, with `cross_0_key` between them
        model.save_pretrained(tmp_path / "model")
        assert cli("init", tmp_path / "model", "-o", tmp_path / "shapes.yaml").exit_code == 0
        _, decoder = bundled(tmp_path / "model", tmp_path, (tmp_path / "shapes.yaml").read_text())
        assert cli("verify", decoder.path, "--against", tmp_path / "model").exit_code == 0
    mask = [[1, 1, 1, 1, 1], [0, 0, 1, 1, 1] if is_causal else [1, 1, 1, 0, 0]]
    inputs = {"input_ids": [[5, 9, 30, 7, 2], [8, 3, 44, 6, 11]], "attention_mask": mask}
    kind = "AutoModelForCausalLM" if is_causal else "AutoModelForSeq2SeqLM"
    own = model.generate(
        **{name: torch.tensor(rows) for name, rows in inputs.items()},
        max_new_tokens=4,
        output_logits=True,
        return_dict_in_generate=True,
    )
    got = node(GENERATE, kind=kind, folder=tmp_path, **inputs)
    np.testing.assert_allclose(got, torch.stack(own.logits), atol=1e-4)


def test_precisions_lie_side_by_side(node, tmp_path):
    model = build("BertModel", hidden_size=64, intermediate_size=128)
    for seed in range(40):
        ids = np.random.default_rng(seed).integers(0, 96, (1, 9))
        rows = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        np.savez(tmp_path / f"{seed}.npz", **rows)
    out, data = tmp_path / "out", str(tmp_path / "*.npz")
    for precision in ("int8", "float16"):
        bundled(model, out, precision=precision, data=data, opset=17)
    names = {path.name for path in (out / "onnx").iterdir()}
    assert names == {"model_quantized.onnx", "model_fp16.onnx"}
    assert cli("verify", out).exit_code == 0
    got = node(
        """
        const inputs = {input_ids: ids(given.ids), attention_mask: ids(given.mask)}, found = [];
        for (const options of [{}, {dtype: "fp16"}, {dtype: "q8"}]) {
            const model = await lib.AutoModel.from_pretrained(given.folder, options);
            found.push((await model(inputs)).last_hidden_state.tolist());
        }
        return found;
        """,
        folder=out,
        ids=ids.tolist(),
        mask=rows["attention_mask"].tolist(),
    )
    own = model(torch.tensor(ids)).last_hidden_state.detach().numpy()
    assert got[0] == got[1] != got[2]
    np.testing.assert_allclose(got, [own] * 3, atol=0.1)


def test_weights_apart_and_the_evidence(node, tmp_path, monkeypatch):
    source, out = saved("BertModel", tmp_path / "bert", vocab_size=999), tmp_path / "out"
    monkeypatch.setattr(writer, "_INLINE_BYTES", 0)
    bundled(source, out, samples=True, opset=17)
    config = json.loads((out / "config.json").read_text())
    assert config["transformers.js_config"]["use_external_data_format"] == {"model.onnx": 1}
    assert str(tmp_path) not in json.dumps(config)
    graph = onnx.load(out / "onnx/model.onnx").graph
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch_size"
    got = node(
        """
        const model = await lib.AutoModel.from_pretrained(given.folder);
        const inputs = {input_ids: ids([[4, 900]]), attention_mask: ids([[1, 1]])};
        return (await model(inputs)).last_hidden_state.tolist();
        """,
        folder=shutil.copytree(out, tmp_path / "moved"),
    )
    own = build("BertModel", vocab_size=999)(torch.tensor([[4, 900]])).last_hidden_state
    np.testing.assert_allclose(got, own.detach(), atol=1e-5)
    for path in (out, out / "onnx", out / "onnx/model.onnx"):
        assert "stored samples agreed" in cli("verify", path).output

    monkeypatch.undo()
    bundled(source, out, opset=17)
    assert [path.name for path in (out / "onnx").iterdir()] == ["model.onnx"]
    (out / "config.json").write_text("{}")
    assert "config.json has changed since the export" in cli("verify", out).output
    with pytest.raises(rm.RemodelerError, match=r"config\.json is in the way"):
        bundled(source, out)
    with pytest.raises(rm.RemodelerError, match=r"config\.json"):
        bundled(source, source, force=True)
    assert not (source / "onnx").exists()


def test_a_build_makes_one_and_keeps_it_up_to_date(tmp_path, monkeypatch):
    monkeypatch.setenv("REMODELER_CACHE", str(tmp_path / "cache"))
    saved("BertModel", tmp_path / "bert", num_hidden_layers=1)
    path = tmp_path / "shapes.yaml"
    target = "{to: onnx, bundle: transformers.js, opset: 17, output: web}"
    for more in ("", "model: {symbols: {SEQ: {max: 20}}}"):
        path.write_text(f"$build: {{model: bert, targets: {{web: {target}}}}}\n{more}")
        assert "onnx/model.onnx" in (done := cli("build", path)).output and done.exit_code == 0
    assert "unchanged" in cli("build", path).output
    assert cli("verify", tmp_path / "web").exit_code == 0


@pytest.mark.parametrize(
    ("architecture", "text", "told"),
    [
        ("MambaForCausalLM", "", "would not build the cache that this causal `mamba` takes"),
        ("BertModel", "model: {collapse_dims: [BATCH]}", "needs input `input_ids`"),
    ],
)
def test_what_the_library_could_not_run_is_refused(tmp_path, architecture, text, told):
    with pytest.raises(rm.RemodelerError, match=told):
        bundled(build(architecture), tmp_path / "out", text)
    assert not (tmp_path / "out").exists()
