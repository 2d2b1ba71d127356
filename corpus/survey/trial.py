"""Exports one small architecture with no registry, as a user would, and says what came of it."""

import json
import time

import transformers

import remodeler as rm
from corpus.survey.cases import CASES, PROCESSORS, TASKS
from corpus.survey.judge import judge
from corpus.survey.shrinking import build


def saved(architecture, folder):
    model = build(architecture, CASES[architecture])
    model.save_pretrained(folder)
    if architecture in PROCESSORS:
        kind, settings = PROCESSORS[architecture]
        getattr(transformers, kind)(**settings).save_pretrained(folder)
    if architecture in TASKS["sentence-similarity"]:
        (folder / "pooling").mkdir()
        (folder / "pooling/config.json").write_text('{"pooling_mode": "mean"}')
        parts = {"Transformer": "", "Pooling": "pooling"}
        listed = [{"type": f"sentence_transformers.{k}", "path": p} for k, p in parts.items()]
        (folder / "modules.json").write_text(json.dumps(listed))
    return model


def _with_mean(model):
    def forward(**inputs):
        states = model(**inputs).last_hidden_state
        mask = inputs["attention_mask"][..., None]
        mean = (states * mask).sum(1) / mask.sum(1)
        return {"last_hidden_state": states, "sentence_embedding": mean}

    forward.config = model.config
    return forward


def trial(architecture, folder):
    """The status is `verified`, `partial`, `refused`, or `wrong` where the judge objects."""
    model, began = saved(architecture, folder / "model"), time.process_time()
    model.set_attn_implementation("eager")  # the fused one has no soft cap, and no sinks
    try:
        results = rm.export(folder / "model", to="onnx", output=folder / "out")
    except rm.RemodelerError as error:
        return {"status": "refused", "seconds": time.process_time() - began, "why": str(error)}
    doubts = [str(doubt) for each in results for doubt in each.verification.doubts]
    outcome = {
        "status": "partial" if doubts else "verified",
        "seconds": time.process_time() - began,
        "why": "\n".join(doubts),
        "warnings": results[0].warnings,
        "subnets": {
            each.signature.name: {
                name: str(sizes) for name, sizes in each.signature.symbols.items()
            }
            | {t.name: str(t) for t in each.signature.inputs}
            for each in results
        },
    }
    is_pooled = architecture in TASKS["sentence-similarity"]
    try:
        judge(folder / "out", _with_mean(model) if is_pooled else model)
    except Exception as error:
        outcome |= {"status": "wrong", "why": f"{type(error).__name__}: {error}"}
    return outcome
