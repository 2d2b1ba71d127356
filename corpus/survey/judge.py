"""Runs exported files as a caller would, and compares them with transformers' own model.

It shares no code with remodeler: it reads contract.json, and makes inputs of its own.
"""

import json

import numpy as np
import onnxruntime
import torch

_SIZES = {"BATCH": 3, "SEQ": 11, "HEIGHT": 150, "WIDTH": 205, "SAMPLES": 3333, "FRAMES": 37}
_NEW_TOKENS = 5


class Files:
    def __init__(self, folder, model):
        subnets = json.loads((folder / "contract.json").read_text())["subnets"]
        self.contracts = {each["name"]: each for each in subnets}
        self.sessions = {
            n: onnxruntime.InferenceSession(folder / f"{n}.onnx") for n in self.contracts
        }
        self.config, self.random = model.config.get_text_config(), np.random.default_rng(7)

    def inputs(self, subnet):
        return {each["name"]: each for each in self.contracts[subnet]["inputs"]}

    def run(self, subnet, given):
        session = self.sessions[subnet]
        results = session.run(None, {name: given[name] for name in self.inputs(subnet)})
        return {each.name: a for each, a in zip(session.get_outputs(), results, strict=True)}

    def made(self, subnet):
        """Inputs at sizes that the contract allows, of which the first row is padded."""
        limits = self.contracts[subnet].get("symbols", {})

        def size(dim):
            if isinstance(dim, int):
                return dim
            own = limits.get(dim, {})
            step, wish = own.get("multiple_of", 1), max(_SIZES.get(dim, 4), own.get("min", 1))
            return min(wish + -wish % step, own.get("max", 10**9) // step * step)

        made = {
            name: self._values(name, each["dtype"], [*map(size, each["shape"])])
            for name, each in self.inputs(subnet).items()
        }
        if "input_ids" in made and type(end := getattr(self.config, "eos_token_id", 0)) is int:
            made["input_ids"][..., -4] = end
        return made

    def _values(self, name, dtype, shape):
        if "mask" in name:
            mask = np.ones(shape, dtype)
            mask[0, ..., -(shape[-1] // 4 or 1) :] = 0
            return mask
        if name == "bbox":
            return np.sort(self.random.integers(0, 900, shape))
        if dtype == "int64":
            return self.random.integers(*(4, 30) if "input_ids" in name else (0, 2), shape)
        if name == "flattened_patches":  # each begins with its row and its column
            return self.random.integers(1, 4, shape).astype(dtype)
        return self.random.standard_normal(shape).astype(dtype)


def _tensors(arrays):
    return {name: torch.tensor(array) for name, array in arrays.items()}


def _compare(ours, own):
    for name, array in ours.items():
        due = own[name].numpy()
        assert array.shape == due.shape, f"`{name}` is {array.shape}, and not {due.shape}"
        scale = np.abs(due[np.abs(due) < 1e4]).max()
        assert np.allclose(array, due, 2e-3, 2e-3 * scale), f"`{name}` has other values"


def _whole(files, model):
    given = files.made("model")
    ours, own = files.run("model", given), model(**_tensors(given))
    again = model(**_tensors(given))
    if isinstance(own, torch.Tensor):
        own, again = {"output": own}, {"output": again}
    if all(torch.equal(own[name], again[name]) for name in ours):
        _compare(ours, own)
    else:
        assert all(np.isfinite(array).all() for array in ours.values()), "it gives no numbers"


def _towers(files, model):
    text, image = files.made("text"), files.made("image")
    _compare(files.run("text", text) | files.run("image", image), model(**_tensors(text | image)))


def _segmenter(files, model):
    image = files.made("encoder")
    prompts = {n: a for n, a in files.made("decoder").items() if n.startswith("input_")}
    ours = files.run("decoder", files.run("encoder", image) | prompts)
    _compare(ours, model(**_tensors(image | prompts)))


def _generation(files, model):
    """Each token's logits must be those of `generate`, for a batch that is padded."""
    name = "model" if "model" in files.contracts else "decoder"
    inputs, ids = files.inputs(name), files.random.integers(4, 30, (_SIZES["BATCH"], 6))
    fixed, features = {}, None
    if "vision" in files.contracts:
        pixels = files.made("vision")["pixel_values"]
        features = files.run("vision", {"pixel_values": pixels})["image_features"]
        ids = np.insert(ids, [3] * features.shape[1], model.config.image_token_id, 1)
        is_nested = "SmolVLM" in type(model).__name__
        fixed = {"pixel_values": pixels[:, None] if is_nested else pixels}
    mask = np.ones_like(ids)
    types = (ids == getattr(model.config, "image_token_id", None)).astype(np.int64)
    if "encoder" in files.contracts:
        source = files.made("encoder")
        fixed = {"encoder_attention_mask": source.get("attention_mask")}
        fixed |= files.run("encoder", source)
        ids[:, 0] = model.generation_config.decoder_start_token_id = 3
        asked = source | {"decoder_input_ids": ids}
    else:
        mask[0, :2] = 0
        asked = {"input_ids": ids, "attention_mask": mask, **fixed}
        if "token_type_ids" in inputs:
            asked["token_type_ids"] = types
    model.generation_config.eos_token_id = model.generation_config.forced_eos_token_id = None
    from transformers import GenerationMixin  # Whisper's own adds a prompt

    own = GenerationMixin.generate(
        model,
        **_tensors(asked),
        max_new_tokens=_NEW_TOKENS,
        pad_token_id=0,
        output_logits=True,
        return_dict_in_generate=True,
        suppress_tokens=[model.config.image_token_id] if features is not None else None,
    )
    text = own.sequences.numpy()
    mask = np.pad(mask, [(0, 0), (0, _NEW_TOKENS)], constant_values=1)
    types = np.pad(types, [(0, 0), (0, _NEW_TOKENS)])
    whole = {"input_ids": text}
    if features is not None:
        whole = files.run("embedding", whole)
        whole["inputs_embeds"][types == 1] = features.reshape(-1, features.shape[-1])
    past = {
        key: np.zeros([{"BATCH": len(ids), "PAST": 0}.get(d, d) for d in each["shape"]], "float32")
        for key, each in inputs.items()
        if key.startswith("past_")
    }
    grows = any(key.endswith("_key") for key in past)
    takes_one = inputs[next(iter(whole))]["shape"][1] == 1
    start = 0
    for end in range(1 if takes_one else ids.shape[1], text.shape[1]):
        given = {key: each[:, start:end] for key, each in whole.items()}
        given |= {"attention_mask": mask[:, 0 if grows else start : end]}
        result = files.run(name, fixed | given | past | {"token_type_ids": types[:, :end]})
        past = {key: result[key.replace("past_", "present_")] for key in past}
        if end >= ids.shape[1]:
            due = own.logits[end - ids.shape[1]]
            _compare({"logits": result["logits"][:, -1]}, {"logits": due})
        start = end


@torch.no_grad()
def judge(folder, model):
    """Raises where the files give another result than the model."""
    files = Files(folder, model)
    if any(key.startswith("past_0") for name in files.contracts for key in files.inputs(name)):
        _generation(files, model)
    elif "text" in files.contracts:
        _towers(files, model)
    elif "decoder" in files.contracts:
        _segmenter(files, model)
    else:
        _whole(files, model)
