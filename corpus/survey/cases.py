"""The architectures by task, each with what the general rule for shrinking cannot know."""

_LAYER = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1}
_LAYER |= {"num_attention_heads": 2}
_VIT = _LAYER | {"image_size": 32, "patch_size": 16}
_WAVE = {"conv_dim": [8, 8], "conv_kernel": [10, 8], "conv_stride": [5, 8]}
_RESNET = {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1]}
_RESNET |= {"layer_type": "basic", "out_features": ["stage2"]}
_TWO_STAGES = {"hidden_sizes": [8, 8], "depths": [1, 1]}
_SWIN = {"embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "image_size": 64}
_MIX = {"num_encoder_blocks": 2, "sr_ratios": [2, 1], "num_attention_heads": [1, 2]} | _TWO_STAGES
_MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 8, "mamba_d_state": 4, "mamba_chunk_size": 8}
_TWO = {"num_hidden_layers": 2}

TASKS = {
    "feature-extraction": {
        "BertModel": {},
        "MPNetModel": {},
        "T5EncoderModel": {},
        "Dinov2Model": {},
        "CLIPVisionModelWithProjection": {},
        "MarianModel": {},
    },
    "sentence-similarity": {"XLMRobertaModel": {}},
    "fill-mask": {
        "RobertaForMaskedLM": {},
        "ModernBertForMaskedLM": _TWO | {"local_attention": 4},
        "AlbertForMaskedLM": {},
        "EsmForMaskedLM": {"vocab_size": 33, "pad_token_id": 1, "mask_token_id": 32},
    },
    "text-classification": {
        "DistilBertForSequenceClassification": {},
        "DebertaV2ForSequenceClassification": {},
        "BartForSequenceClassification": {},
        "LongformerForSequenceClassification": {},
    },
    "token-classification": {
        "ElectraForTokenClassification": {},
        "LayoutLMForTokenClassification": {},
        "CamembertForTokenClassification": {},
    },
    "question-answering": {
        "RoFormerForQuestionAnswering": {},
        "MegatronBertForQuestionAnswering": {},
    },
    "multiple-choice": {"Data2VecTextForMultipleChoice": {}},
    "text-generation": {
        "GPT2LMHeadModel": {},
        "LlamaForCausalLM": {},
        "MistralForCausalLM": {},
        "Qwen2ForCausalLM": {},
        "Qwen3ForCausalLM": {},
        "Gemma2ForCausalLM": _TWO,
        "Phi3ForCausalLM": {},
        "GPTNeoXForCausalLM": {},
        "OPTForCausalLM": {},
        "BloomForCausalLM": {},
        "FalconForCausalLM": {},
        "GPTBigCodeForCausalLM": {},
        "Olmo2ForCausalLM": {},
        "MixtralForCausalLM": {},
        "Qwen3MoeForCausalLM": {},
        "GptOssForCausalLM": {},
        "MambaForCausalLM": {},
        "Mamba2ForCausalLM": {"num_heads": 4, "n_groups": 1, "state_size": 4, "chunk_size": 8},
        "Lfm2ForCausalLM": _TWO | {"layer_types": ["conv", "full_attention"]},
        "JambaForCausalLM": _TWO | {"attn_layer_period": 2, "attn_layer_offset": 1},
    },
    "text2text-generation": {
        "T5ForConditionalGeneration": {},
        "MBartForConditionalGeneration": {},
        "M2M100ForConditionalGeneration": {},
    },
    "image-classification": {
        "ViTForImageClassification": {},
        "ResNetForImageClassification": _TWO_STAGES,
        "ConvNextForImageClassification": _TWO_STAGES | {"num_stages": 2},
        "MobileNetV1ForImageClassification": {"depth_multiplier": 0.05},
        "MobileNetV2ForImageClassification": {"depth_multiplier": 0.05},
        "MobileViTForImageClassification": {},
        "SwinForImageClassification": _SWIN,
        "BeitForImageClassification": {},
        "RegNetForImageClassification": _TWO_STAGES | {"groups_width": 4},
        "PoolFormerForImageClassification": _TWO_STAGES | {"num_encoder_blocks": 2},
    },
    "masked-im": {"DeiTForMaskedImageModeling": {}},
    "object-detection": {
        "DetrForObjectDetection": {"backbone_config": _RESNET},
        "YolosForObjectDetection": {"image_size": [64, 64]},
    },
    "image-segmentation": {
        "DPTForSemanticSegmentation": _TWO
        | {
            "backbone_out_indices": [0, 1],
            "reassemble_factors": [2, 1],
            "neck_hidden_sizes": [8, 8],
        },
    },
    "semantic-segmentation": {"SegformerForSemanticSegmentation": _MIX},
    "mask-generation": {
        "SamModel": {
            "vision_config": {"output_channels": 16, "num_pos_feats": 8, "global_attn_indexes": []},
            "prompt_encoder_config": {"image_embedding_size": 4},
        }
    },
    "depth-estimation": {
        "DepthAnythingForDepthEstimation": {
            "backbone_config": {"model_type": "dinov2", "image_size": 56, "patch_size": 14}
            | {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
            | {"out_indices": [1, 2], "reshape_hidden_states": False},
            "reassemble_hidden_size": 16,
            "reassemble_factors": [2, 0.5],
            "neck_hidden_sizes": [8, 8],
        },
        "GLPNForDepthEstimation": _MIX,
    },
    "image-to-image": {
        "Swin2SRForImageSuperResolution": {
            "embed_dim": 8,
            "depths": [1],
            "num_heads": [2],
            "upsampler": "pixelshuffledirect",
        }
    },
    "keypoint-detection": {
        "VitPoseForPoseEstimation": {
            "backbone_config": _LAYER
            | {"model_type": "vitpose_backbone", "image_size": [64, 48], "out_indices": [1]}
        }
    },
    "zero-shot-image-classification": {"CLIPModel": {}, "SiglipModel": {}},
    "zero-shot-object-detection": {"OwlViTForObjectDetection": {}},
    "image-to-text": {
        "VisionEncoderDecoderModel": {
            "encoder": _VIT | {"model_type": "vit"},
            "decoder": {"model_type": "trocr", "vocab_size": 96, "d_model": 16}
            | {"decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 24},
        },
    },
    "image-text-to-text": {
        "LlavaForConditionalGeneration": {"vision_feature_layer": -1},
        "Gemma3ForConditionalGeneration": {"mm_tokens_per_image": 4},
        "SmolVLMForConditionalGeneration": {},
    },
    "visual-question-answering": {"Pix2StructForConditionalGeneration": {}},
    "document-question-answering": {
        "LayoutLMv3ForQuestionAnswering": {"hidden_size": 24, "input_size": 32}
        | {"coordinate_size": 4, "shape_size": 4}
    },
    "automatic-speech-recognition": {
        "WhisperForConditionalGeneration": {"max_source_positions": 20},
        "MoonshineForConditionalGeneration": {},
        "Wav2Vec2ForCTC": _WAVE,
        "HubertForCTC": _WAVE,
    },
    "audio-classification": {
        "ASTForAudioClassification": {"max_length": 36, "num_mel_bins": 26},
        "Data2VecAudioForSequenceClassification": _WAVE,
    },
    "audio-frame-classification": {"UniSpeechSatForAudioFrameClassification": _WAVE},
    "audio-xvector": {"WavLMForXVector": _WAVE},
    "text-to-audio": {
        "VitsModel": {"flow_size": 8, "upsample_initial_channel": 8, "spectrogram_bins": 9}
        | {"upsample_rates": [2], "upsample_kernel_sizes": [4], "resblock_kernel_sizes": [3]}
        | {"resblock_dilation_sizes": [[1]], "prior_encoder_num_flows": 1}
        | {"prior_encoder_num_wavenet_layers": 1, "duration_predictor_num_flows": 2}
        | {"depth_separable_num_layers": 1},
        "SpeechT5HifiGan": {"upsample_initial_channel": 8, "resblock_kernel_sizes": [3]}
        | {"resblock_dilation_sizes": [[1]], "upsample_rates": [2], "upsample_kernel_sizes": [4]},
    },
    "time-series-forecasting": {"PatchTSTForPrediction": {}, "PatchTSMixerForPrediction": {}},
    "reinforcement-learning": {"DecisionTransformerModel": {}},
}

CASES = {name: changes for cases in TASKS.values() for name, changes in cases.items()}

# Saved beside the model, where only a processor can tell its inputs.
PROCESSORS = {
    "Pix2StructForConditionalGeneration": ("Pix2StructImageProcessor", {"max_patches": 12}),
}
