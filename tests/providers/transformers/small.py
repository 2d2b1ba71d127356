"""transformers' own classes, built small with random weights."""

import torch

_SIZES = {
    "vocab_size": 96,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
_TEXT = _SIZES | {"max_position_embeddings": 40}
_GROUPED = _TEXT | {"num_key_value_heads": 1, "head_dim": 8}
_TWO_STACKS = {
    "vocab_size": 96,
    "d_model": 16,
    **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 24 for side in ("encoder", "decoder")},
    **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 1),
}
_WAVEFORM = _SIZES | {
    "conv_dim": (8, 8),
    "conv_kernel": (10, 8),
    "conv_stride": (5, 8),
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
_PATCHES = _SIZES | {"image_size": 32, "patch_size": 16}

CONFIGS = {
    "BertModel": _TEXT,
    "RobertaForSequenceClassification": _TEXT,
    "ViTForImageClassification": _PATCHES,
    "ConvNextModel": {"num_stages": 2, "hidden_sizes": [4, 8], "depths": [1, 1]},
    "SwinModel": {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2]},
    "HubertForCTC": _WAVEFORM | {"feat_extract_norm": "layer"},
    "LlamaForCausalLM": _GROUPED,
    "MistralForCausalLM": _GROUPED | {"sliding_window": 4},
    "MixtralForCausalLM": _GROUPED | {"num_local_experts": 16},
    "BartForConditionalGeneration": _TWO_STACKS | {"max_position_embeddings": 40},
    "T5ForConditionalGeneration": {
        "vocab_size": 96,
        "d_model": 16,
        "d_kv": 8,
        "d_ff": 24,
        "num_layers": 1,
        "num_heads": 2,
    },
    "Speech2TextForConditionalGeneration": _TWO_STACKS
    | {"conv_channels": 8, "input_feat_per_channel": 6, "max_source_positions": 200},
    "DetrForObjectDetection": _TWO_STACKS
    | {
        "num_queries": 3,
        "backbone_config": {
            "model_type": "resnet",
            "embedding_size": 4,
            "hidden_sizes": [4, 8],
            "depths": [1, 1],
            "out_features": ["stage2"],
        },
    },
    "XLNetModel": {"vocab_size": 96, "d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 8},
    "DebertaV2Model": _TEXT,
}


def build(architecture, **changes):
    import transformers

    torch.manual_seed(0)
    kind = getattr(transformers, architecture)
    return kind(kind.config_class(**CONFIGS.get(architecture, {}) | changes)).eval()


def saved(architecture, folder, **changes):
    build(architecture, **changes).save_pretrained(folder)
    return folder
