"""Makes the JSON files of a bundle: the model's config, its tokenizer and its processor."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import transformers

from remodeler.model.errors import RemodelerError, cause_of
from remodeler.patches import silenced
from remodeler.providers.transformers.files import Files
from remodeler.providers.transformers.sentences import read_modules

CONFIG, _TOKENIZER, _TOKENIZER_CONFIG = "config.json", "tokenizer.json", "tokenizer_config.json"
_PREPROCESSOR = "preprocessor_config.json"
# With none of these, transformers makes up an empty tokenizer.
_VOCABULARIES = (
    *(_TOKENIZER, "vocab.txt", "vocab.json", "spiece.model", "spm.model"),
    *("tokenizer.model", "sentencepiece.bpe.model"),
)
_PLACES = ("_name_or_path", "name_or_path", "is_local", "local_files_only")

_log = logging.getLogger(__name__)


def settings_of(model: Any, revision: str | None) -> dict[str, Any]:
    """By the file's name."""
    config = _without_places(json.loads(model.config.to_json_string(use_diff=False)))
    config["is_encoder_decoder"] = bool(model.config.is_encoder_decoder)
    if config.get("multi_query"):  # the library would take keys and values for one tensor
        config["multi_query"] = False
    files = {CONFIG: config}
    if model.can_generate():
        # A null would take the place of the library's own default.
        stated = json.loads(model.generation_config.to_json_string(use_diff=True))
        files["generation_config.json"] = {k: v for k, v in stated.items() if v is not None}
    if model.name_or_path:
        checkpoint, _ = read_modules(Files(model.name_or_path, revision=revision))
        files |= _tokenizer(checkpoint) | _preprocessor(checkpoint)
    needed = _TOKENIZER if model.main_input_name == "input_ids" else _PREPROCESSOR
    if needed not in files:
        told = "the model came with nothing to make %s from, so no `pipeline` can load the bundle"
        _log.warning(told, needed)
    return files


def json_text(settings: Mapping[str, Any], *, is_long: bool) -> str:
    return json.dumps(settings, indent=None if is_long else 2, ensure_ascii=False) + "\n"


def _tokenizer(checkpoint: Files) -> dict[str, Any]:
    """As transformers has loaded it, which may not be as its files say."""
    if not checkpoint.find(*_VOCABULARIES):
        return {}
    with TemporaryDirectory(prefix="remodeler-") as folder, silenced():
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                checkpoint.name,
                subfolder=checkpoint.subfolder,
                revision=checkpoint.revision,
                trust_remote_code=False,
            )
            tokenizer.save_pretrained(folder)
        except Exception as error:
            told = f"the tokenizer of {checkpoint.name} cannot be loaded: {cause_of(error)}"
            raise RemodelerError(told) from error
        saved = {path.name: json.loads(path.read_bytes()) for path in Path(folder).glob("*.json")}
    if _TOKENIZER in saved:
        vocabulary = saved[_TOKENIZER] | {"truncation": None, "padding": None}
    elif isinstance(tokenizer, transformers.Wav2Vec2CTCTokenizer):
        vocabulary = _letters(tokenizer)
    else:
        raise RemodelerError(
            f"transformers.js needs a {_TOKENIZER}, and {type(tokenizer).__name__} has no such form"
        )
    config = _without_places(saved[_TOKENIZER_CONFIG])
    if config.get("tokenizer_class") in (None, "TokenizersBackend"):
        config["tokenizer_class"] = "PreTrainedTokenizer"
    # The library has other defaults for these, and reads a template from no file of its own.
    config["padding_side"] = tokenizer.padding_side
    config["clean_up_tokenization_spaces"] = bool(tokenizer.clean_up_tokenization_spaces) and (
        vocabulary["model"].get("type") != "BPE"  # for which transformers ignores the setting
    )
    if isinstance(template := tokenizer.chat_template, dict):
        config["chat_template"] = [{"name": k, "template": v} for k, v in template.items()]
    elif template:
        config["chat_template"] = template
    return {_TOKENIZER: vocabulary, _TOKENIZER_CONFIG: config}


def _letters(tokenizer: Any) -> dict[str, Any]:
    """A CTC tokenizer has only a list of its letters."""
    space = tokenizer.word_delimiter_token
    special = [each for each in tokenizer.all_special_tokens if each != space]
    ids = tokenizer.get_vocab()
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "added_tokens": [{"id": ids[t], "content": t, "special": True, **flags} for t in special],
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": space},
        "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "."}, "behavior": "Isolated"},
        "post_processor": None,
        "decoder": {
            "type": "CTC",
            "pad_token": tokenizer.pad_token,
            "word_delimiter_token": space,
            "cleanup": True,
        },
        "model": {"vocab": ids},
    }


def _preprocessor(checkpoint: Files) -> dict[str, Any]:
    """transformers 5 nests it in the processor's file, where the library does not look."""
    processor = checkpoint.json("processor_config.json") or {}
    parts = (processor.get(k) for k in ("image_processor", "feature_extractor", "audio_processor"))
    config = next(filter(None, parts), None) or checkpoint.json(_PREPROCESSOR)
    if not config:
        return {}
    if name := processor.get("processor_class"):
        config.setdefault("processor_class", name)
    if name := config.get("image_processor_type"):
        config["image_processor_type"] = name.removesuffix("Pil")
    return {_PREPROCESSOR: _without_places(config)}


def _without_places(settings: dict[str, Any]) -> dict[str, Any]:
    """A bundle is handed on, and says nothing of this machine's folders."""
    return {
        key: _without_places(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key not in _PLACES and not key.endswith("_file")
    }
