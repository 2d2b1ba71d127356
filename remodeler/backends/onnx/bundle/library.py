"""What transformers.js 4.3 expects of each kind of model. A test holds this to its source."""

from __future__ import annotations

import re
from typing import Any, Literal, TypeAlias

Kind: TypeAlias = Literal["plain", "causal", "encoder-decoder"]

FILES = {"model": "model", "encoder": "encoder_model", "decoder": "decoder_model_merged"}
BATCH = "batch_size"  # in an empty cache, a dim of any other name is 0
# By `--precision`, widest first: the library's `dtype`, and what it adds to a file's name.
DTYPES = {
    "float32": ("fp32", ""),
    "float16": ("fp16", "_fp16"),
    "int8": ("q8", "_quantized"),
    "int4": ("q4", "_q4"),
}
# The inputs that it gives to a model that generates, beside the cache.
FED = {
    "model": {"input_ids", "attention_mask", "position_ids"},
    "encoder": {"input_ids", "attention_mask", "input_features", "input_values", "pixel_values"},
    "decoder": {"input_ids", "encoder_hidden_states", "encoder_attention_mask"},
}


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# By `model_type`. It names a cache from the config, and so only of the types that it knows.
CAUSAL = _words("""
    afmoe apertus arcee bloom codegen cohere cohere2 deepseek_v3 ernie4_5 falcon gemma gemma2
    gemma3_text glm gpt2 gpt_bigcode gpt_neo gpt_neox gpt_oss gptj granite helium hunyuan_v1_dense
    lfm2 lfm2_moe llama llama4_text ministral ministral3 mistral mistral4 modernbert-decoder mpt
    nanochat olmo olmo2 olmo3 opt phi phi3 qwen2 qwen2_moe qwen3 qwen3_moe qwen3_next smollm3
    solar_open stablelm starcoder2 vaultgemma youtu
""")
ENCODER_DECODERS = _words("""
    bart blenderbot blenderbot-small longt5 m2m_100 marian mbart moonshine mt5 t5 whisper
""")
_DECODERS_OF_IMAGES = ("trocr", "mbart", "bart")
# It would look for several files of these types, unless it is given a class that it knows.
_IN_PARTS = ENCODER_DECODERS | _words("dac mimi musicgen snac speecht5 vision-encoder-decoder")
_WHOLE = ("BartForSequenceClassification", "MBartForSequenceClassification")
_CACHE = re.compile(r"(past|present|cross|fresh)_(\d+)_(\w+)")


def objection(kind: Kind, model: Any) -> str | None:
    """Why the library has no class that would run this model."""
    family = model.config.model_type
    if kind == "plain":
        if family in _IN_PARTS and type(model).__name__ not in _WHOLE:
            return f"it runs a `{family}` only as an encoder with a decoder"
        return None
    if family == "vision-encoder-decoder":
        family = model.config.decoder.model_type
        known = family in _DECODERS_OF_IMAGES
        return None if known else f"it keeps no keys of the image for a `{family}` decoder"
    known = family in (CAUSAL if kind == "causal" else ENCODER_DECODERS)
    return None if known else f"it would not build the cache that this {kind} `{family}` takes"


def is_cache(name: str) -> bool:
    return _CACHE.fullmatch(name) is not None


def cache_name(name: str, kind: Kind) -> str | None:
    """The library's name for one of ours, such as `past_0_key`. None where it has none."""
    found = _CACHE.fullmatch(name)
    assert found is not None
    role, layer, part = found.groups()
    is_input = role in ("past", "cross")
    if part in ("conv", "recurrent"):
        return f"{role}_{part}.{layer}"
    if part not in ("key", "value"):
        return None
    side = "decoder." if role in ("past", "present") else "encoder."
    stem = "past_key_values" if is_input else "present"
    return f"{stem}.{layer}.{side if kind == 'encoder-decoder' else ''}{part}"
