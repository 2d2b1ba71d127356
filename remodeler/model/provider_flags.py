"""The help of the built-in providers' flags, by name. They are here so that `check` knows them."""

TORCH_FLAGS = {"trust": "Open a .pt2 file even where that runs code which is in it."}
NEMO_FLAGS = {
    "split_joint_decoder": "NeMo: decoder and joint, as two subnets.",
    "skip_preprocessor": "NeMo: leave the preprocessor out.",
    "offline_encoder": "NeMo: a cache-aware encoder for whole utterances, with no caches.",
}
BUILT_IN_FLAGS = (*NEMO_FLAGS, *TORCH_FLAGS)
