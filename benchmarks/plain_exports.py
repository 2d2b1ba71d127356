"""The scripts that people write by hand: an export, and no check."""

import sys
from pathlib import Path

import torch

AUTO = torch.export.Dim.AUTO


class Outputs(torch.nn.Module):
    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, inputs):
        return self.call(self.model, *inputs)


def to_onnx(model, call, inputs, axes, path):
    shapes = [dict.fromkeys(own, AUTO) for own in axes]
    module = Outputs(model, call).eval()
    torch.onnx.export(module, (inputs,), f"{path}.onnx", dynamic_shapes=(shapes,), opset_version=18)


def to_nnef(module, inputs, axes, outputs, path):
    from corpus.nnef_peer import export_plain_module

    export_plain_module(module, inputs, axes, outputs, Path(f"{path}.nnef.tgz"))


def minilm(path):
    from transformers import AutoModel

    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    inputs = [torch.ones(2, 8, dtype=torch.int64) for _ in range(3)]

    def call(model, ids, mask, types):
        tokens = model(input_ids=ids, attention_mask=mask, token_type_ids=types).last_hidden_state
        mean = (tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return tokens, torch.nn.functional.normalize(mean, dim=-1)

    to_onnx(model, call, inputs, [(0, 1)] * 3, path)


def load_resnet():
    from transformers import AutoModelForImageClassification

    return AutoModelForImageClassification.from_pretrained("microsoft/resnet-50", return_dict=False)


def resnet(path):
    inputs = [torch.rand(2, 3, 224, 224)]
    to_onnx(load_resnet(), lambda model, image: model(image), inputs, [(0, 2, 3)], path)


def smollm(path):
    from transformers import AutoModelForCausalLM, DynamicCache

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    past = [torch.rand(2, 3, 5, 64) for _ in range(60)]
    inputs = [torch.ones(2, 3, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64), *past]

    def call(model, ids, mask, *past):
        cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = model(input_ids=ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))

    to_onnx(model, call, inputs, [(0, 1), (0, 1), *[(0, 2)] * 60], path)


def demo_nnef(path):
    from examples.speech.model import Encoder

    inputs = torch.rand(2, 80, 50), torch.tensor([50, 50])
    axes = {"audio": {0: "BATCH", 2: "TIME"}, "length": {0: "BATCH"}}
    to_nnef(Encoder().eval(), inputs, axes, ["features", "lengths"], path)


def resnet_nnef(path):
    axes = {"image": {0: "BATCH", 2: "HEIGHT", 3: "WIDTH"}}
    to_nnef(load_resnet(), (torch.rand(2, 3, 224, 224),), axes, ["logits"], path)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
