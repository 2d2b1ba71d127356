"""Builds any class of transformers small, by rules on the names in its default config."""

import re

import torch
import transformers

VOCABULARY = 96
_NUMBERS = {
    r"(num_|n_)?(hidden_|encoder_|decoder_|transformer_)?layers?": 1,
    r".*(key_value|kv)_heads": 2,
    r"(num_|n_)?(encoder_|decoder_)?(attention_)?heads?|(en|de)coder_num_attention_heads": 2,
    r"(en|de)coder_num_hidden_layers": 1,
    r"hidden_size|d_model|n_embd|dim|emb_dim|(input_|output_)?embedding_size|word_embed_proj_dim"
    r"|projection_(dim|size)|pooler_hidden_size|(de|en)coder_hidden_size|fusion_hidden_size": 16,
    r"head_dim|d_kv|d_head": 8,
    r".*(intermediate_size|ffn_dim|ffn_hidden_size)|d_ff|d_inner|hidden_dim|mlp_dim": 24,
    r".*vocab_size(?<!type_vocab_size)": VOCABULARY,
    r"max_(position_embeddings|target_positions|seq_len)|n_positions": 66,
    r"(num|n)_(local_|routed_)?experts": 4,
    r"num_experts_per_tok": 2,
    r"sliding_window|window_size|attention_window": 4,
    r"num_queries|num_detection_tokens": 5,
    r"num_conv_pos_embedding(s|_groups)": 4,
}
_WIDTHS = r"(neck_)?hidden_sizes|conv_dim|tdnn_dim"
_DERIVED = ("layer_types", "no_rope_layers", "mlp_layer_types", "stage_names", "out_indices")
_DERIVED += ("out_features", "_out_features", "_out_indices")


def shrunk(settings):
    """The settings that differ from those given. A part of a model has all of its own."""
    changes = {}
    for name, value in settings.items():
        if isinstance(value, dict) and "model_type" in value:
            kept = {key: each for key, each in value.items() if key not in _DERIVED}
            changes[name] = kept | shrunk(value)
        elif type(value) is int:
            small = next((n for key, n in _NUMBERS.items() if re.fullmatch(key, name)), value)
            if re.search("token_(id|index)$", name) and value >= VOCABULARY:
                small = VOCABULARY - 1 - sum(name.encode()) % 16
            if small < value:
                changes[name] = small
        elif isinstance(value, list | tuple) and re.fullmatch(_WIDTHS, name):
            changes[name] = [8] * len(value)
        elif isinstance(value, list | tuple) and name == "depths":
            changes[name] = [1] * len(value)
    is_square = all(type(settings.get(name)) is int for name in ("patch_size", "image_size"))
    if is_square and not settings.keys() & {"depths", "hidden_sizes"}:
        changes["image_size"] = 4 * settings["patch_size"]
    return changes


def _merged(settings, changes):
    return settings | {
        key: _merged(settings[key], value)
        if isinstance(value, dict) and key in settings and "model_type" not in value
        else value
        for key, value in changes.items()
    }


def build(architecture, changes):
    """Its weights are large enough for every layer to count in the result."""
    kind = getattr(transformers, architecture)
    is_all_given = {"encoder", "decoder"} <= changes.keys()
    settings = {} if is_all_given else shrunk(kind.config_class().to_dict())
    config = kind.config_class(**_merged(settings, changes))
    with torch.device("meta"):
        count = sum(weight.numel() for weight in kind(config).parameters())
    assert count < 3e6, f"{architecture} still has {count:,} weights"
    torch.manual_seed(0)
    model = kind(config).eval()
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim > 1 and weight.numel():
                weight.normal_(0, weight[0].numel() ** -0.5)
            elif weight.is_floating_point():
                weight += torch.randn_like(weight) / 10
    return model
