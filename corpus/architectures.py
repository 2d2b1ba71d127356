"""Small networks of many kinds. Each entry gives a module, and its inputs at a batch size."""

from __future__ import annotations

import io

import onnx
import torch
import torch.nn.functional as F
from torch import nn


class Calls(nn.Module):
    def __init__(self, forward, **parts):
        super().__init__()
        self.call = forward
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(part) if isinstance(part, torch.Tensor) else part)

    def forward(self, *inputs):
        return self.call(self, *inputs)


def floats(*shape):
    return lambda batch: (torch.randn(batch, *shape),)


def tokens(length):
    def make(batch):
        lengths = torch.randint(length // 2, length + 1, (batch, 1))
        return torch.randint(3, 90, (batch, length)), (torch.arange(length) < lengths).long()

    return make


def _conv(before, after, stride=1, groups=1):
    convolution = nn.Conv2d(before, after, 3, stride, 1, groups=groups)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())


def shuffle_net(width=8, size=16):
    def forward(m, x):
        left, right = m.stem(x).chunk(2, 1)
        x = torch.cat([left, m.branch(right)], 1)
        batch, channels, height, across = x.shape
        x = x.view(batch, 2, channels // 2, height, across).transpose(1, 2)
        x = m.last(x.reshape(batch, -1, height, across))
        x = x * m.gate(x.mean((2, 3))).sigmoid().view(batch, channels, 1, 1)
        return m.head(F.avg_pool2d(x, size // 4).view(batch, -1))

    parts = {"stem": _conv(3, 2 * width, 2), "branch": _conv(width, width)}
    parts |= {"last": _conv(2 * width, 2 * width, 1, 2), "gate": nn.Linear(2 * width, 2 * width)}
    return Calls(forward, head=nn.Linear(8 * width, 5), **parts), floats(3, size, size)


def unet(width=4, size=16):
    def forward(m, x):
        high = m.down(x)
        low = m.middle(F.max_pool2d(F.pad(high, (1, 1, 1, 1), "reflect"), 2))
        low = F.interpolate(low, size=high.shape[2:], mode="bilinear")
        x = m.up(torch.cat([high, low], 1))
        return F.interpolate(F.group_norm(x, 2), scale_factor=2.0).argmax(1), x.softmax(1)

    parts = {"down": _conv(3, width), "middle": _conv(width, width)}
    return Calls(forward, up=nn.ConvTranspose2d(2 * width, 4, 2), **parts), floats(3, size, size)


def yolo(width=8, size=16):
    def forward(m, x):
        x = torch.cat([x[..., ::2, ::2], x[..., 1::2, ::2], x[..., ::2, 1::2]], 1)
        x = m.head(m.stem(x))
        batch, _, height, across = x.shape
        y = x.view(batch, 3, 7, height, across).permute(0, 1, 3, 4, 2).contiguous().sigmoid()
        y[..., :2] = (y[..., :2] * 2 + m.grid) * 8
        y[..., 2:4] = y[..., 2:4] ** 2
        return y.view(batch, -1, 7)

    parts = {"stem": _conv(9, width), "head": nn.Conv2d(width, 21, 1)}
    return Calls(forward, grid=torch.randn(1, 1, size // 2, size // 2, 2), **parts), floats(
        3, size, size
    )


def center_net():
    def forward(m, x):
        heat, boxes = m.head(m.stem(x)).flatten(2).transpose(1, 2).split([3, 4], 2)
        scores, best = heat.max(2).values.topk(5, 1)
        picked = boxes.gather(1, best[..., None].repeat(1, 1, 4))
        return scores, picked, heat[torch.arange(x.shape[0])[:, None], best]

    return Calls(forward, stem=_conv(3, 16, 2), head=nn.Conv2d(16, 7, 1)), floats(3, 8, 8)


def spatial_transformer():
    def forward(m, x):
        theta = m.where(x.flatten(1)).view(-1, 2, 3)
        grid = F.affine_grid(theta, x.size(), align_corners=False)
        x = F.grid_sample(x, grid, align_corners=False)
        return F.pixel_shuffle(F.instance_norm(m.conv(x)), 2)

    return Calls(forward, where=nn.Linear(72, 6), conv=nn.Conv2d(2, 4, 1)), floats(2, 6, 6)


def encoder(width=16, length=6, batch_first=True):
    layer = nn.TransformerEncoderLayer(width, 4, 2 * width, batch_first=batch_first)
    layer.activation_relu_or_gelu = 0  # its fused kernel cannot be exported

    def forward(m, x):
        x = torch.cat([m.token.expand(x.shape[0], -1, -1), x], 1)
        return m.layer(x)[:, 0] if batch_first else m.layer(x.transpose(0, 1)).mean(0)

    return Calls(forward, layer=layer, token=torch.randn(1, 1, width)), floats(length, width)


def sequence_first_encoder(width=16, length=6):
    return encoder(width, length, batch_first=False)


def query_decoder():
    def forward(m, x):
        padding = (x[..., 0] > 0.5) & (torch.arange(6) > 0)
        queries = m.queries.unsqueeze(1).repeat(1, x.shape[0], 1)
        out, weights = m.attention(queries, *[x.transpose(0, 1)] * 2, key_padding_mask=padding)
        return out.transpose(0, 1), weights

    return Calls(forward, queries=torch.randn(3, 8), attention=nn.MultiheadAttention(8, 2)), floats(
        6, 8
    )


def crnn(width=8, length=12):
    def forward(m, x):
        x = m.conv(x).mean(2).permute(2, 0, 1)
        x, _ = m.lstm(x)
        steps, batch, features = x.shape
        return m.head(x.reshape(steps * batch, features)).view(steps, batch, -1).transpose(0, 1)

    lstm, head = nn.LSTM(width, width, 2, bidirectional=True), nn.Linear(2 * width, 5)
    return Calls(forward, conv=_conv(1, width), lstm=lstm, head=head), floats(1, 4, length)


def attentive_gru():
    def forward(m, x):
        x, last = m.gru(x)
        weights = torch.bmm(x, last[-1].unsqueeze(2)).squeeze(2).softmax(1)
        return torch.einsum("bt,btc->bc", weights, x)

    return Calls(forward, gru=nn.GRU(4, 6, batch_first=True)), floats(5, 4)


def point_net():
    def forward(m, x):
        turn = m.turn(x.amax(1)).view(-1, 3, 3) + torch.eye(3).repeat(x.shape[0], 1, 1)
        x = torch.bmm(x, turn)
        nearest = (x @ x.transpose(1, 2)).topk(3).indices
        offsets = torch.arange(x.shape[0]).view(-1, 1, 1) * x.shape[1]
        return x.reshape(-1, 3)[(nearest + offsets).view(-1)].view(x.shape[0], 7, 3, 3).amax(2)

    return Calls(forward, turn=nn.Linear(3, 9)), floats(7, 3)


def _hub(kind, inputs, output="last_hidden_state", **settings):
    def make(**changes):
        import transformers

        network = getattr(transformers, kind)
        module = network(network.config_class(**settings | changes))
        if kind.startswith(("Swin", "T5")):  # torch cannot export their fused attention
            module.set_attn_implementation("eager")
        for parameter in module.parameters():  # some begin as zeros, which would hide a fault
            nn.init.normal_(parameter, 0.5 * (parameter.ndim == 1), 0.1)
        return Calls(lambda m, *given: m.net(*given)[output], net=module), inputs

    return make


_LAYER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_LAYER |= {"intermediate_size": 16}
_TEXT = _LAYER | {"vocab_size": 99}
_IMAGE, _PATCHES = floats(3, 32, 32), _LAYER | {"image_size": 32, "patch_size": 8}
_STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}

ARCHITECTURES = {
    make.__name__: make
    for make in (
        *(shuffle_net, unet, yolo, center_net, spatial_transformer, point_net),
        *(encoder, sequence_first_encoder, query_decoder, crnn, attentive_gru),
    )
} | {
    "resnet": _hub("ResNetForImageClassification", _IMAGE, "logits", embedding_size=8, **_STAGES),
    "convnext": _hub("ConvNextModel", _IMAGE, "pooler_output", num_stages=2, **_STAGES),
    "vit": _hub("ViTModel", _IMAGE, **_PATCHES),
    "yolos": _hub(
        "YolosForObjectDetection", _IMAGE, "pred_boxes", **_PATCHES | {"image_size": [48, 48]}
    ),
    "swin": _hub(
        "SwinModel", _IMAGE, image_size=32, embed_dim=8, depths=[2], num_heads=[2], window_size=4
    ),
    "segformer": _hub(
        "SegformerForSemanticSegmentation",
        _IMAGE,
        "logits",
        **_STAGES | {"num_encoder_blocks": 2, "decoder_hidden_size": 8, "sr_ratios": [2, 1]},
    ),
    "bert": _hub("BertModel", tokens(8), **_TEXT),
    "llama": _hub("LlamaModel", tokens(8), use_cache=False, num_key_value_heads=1, **_TEXT),
    "t5": _hub("T5EncoderModel", tokens(8), d_model=16, d_kv=4, d_ff=16, num_layers=1),
    "wav2vec2": _hub(
        "Wav2Vec2Model",
        floats(200),
        **_LAYER | {"conv_dim": [8, 8], "conv_stride": [5, 2], "conv_kernel": [10, 3]},
    ),
}


def exported(module, inputs, dynamo, axes=()):
    """`axes` names the dynamic axes, which every input has."""
    names = [f"input{position}" for position in range(len(inputs))]
    options = {"input_names": names, "dynamo": dynamo, "verbose": False}
    if dynamo:
        free = (tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for _ in inputs),)
        return torch.onnx.export(module, inputs, dynamic_shapes=free, **options).model_proto
    stream, free = io.BytesIO(), {name: dict(axes) for name in names}
    torch.onnx.export(module, inputs, stream, dynamic_axes=free, opset_version=20, **options)
    return onnx.load_from_string(stream.getvalue())
