"""Functions of a `[2, 4, 6]` tensor that coremltools gets wrong, or that need an op."""

import torch
import torch.nn.functional as F
from torch import nn


def written(source):
    """A function that runs these statements on `y`, a copy of `x`, and returns it."""

    def function(x):
        scope = {"torch": torch, "F": F, "x": x, "y": x * 2}
        exec(source, scope)
        return scope["y"]

    return function


WRITES = {
    source: written(source)
    for source in [
        "y[:, 0].clamp_(0, 1)",
        "y[..., 1::2].mul_(3)",
        "y[:, :, -1] = 7",
        "y[:, 1:3] += x[:, :2]",
        "y[..., :2] = y[..., 2:4].sigmoid(); y[..., 2:4] *= y[..., :2]",
        "y[0, 1, 2] = x.sum()",
        "y[:, 1] = x[0, 0].long()",
        "y[1].zero_()",
        "y[:, 2:].fill_(float('-inf')); y = y.exp()",
        "y.view(-1)[::5].neg_()",
        "y.transpose(0, 2)[1].add_(1)",
        "y.permute(2, 0, 1)[2:].copy_(x[..., 0])",
        "y.flatten(1).narrow(1, 2, 9).relu_()",
        "F.relu(y[:, 1:], inplace=True)",
        "a, b = y.chunk(2, -1); a.sub_(b); b.mul_(a)",
        "y.unbind(2)[4].tanh_()",
        "y.split([1, 5], 2)[1].abs_()",
        "v = y[0]; y.add_(1); y = v",
        "v = y[:, 1:]; y[:, :2].mul_(5); y = v + 1",
        "y.detach().mul_(2)",
        "y.unsqueeze(0).masked_fill_(x > 0, 3)",
        "y[0][x[0] > 0] = 0",
        "y[y > 1] = 1",
        "y[:, :, [0, 3]] = x[:, :, :2]",
        "y[:, torch.tensor([2, 0])] += 1",
        "v = y[1]; v.unsqueeze_(0); v[0, 2].add_(4)",
        "torch.add(x[0], 1, out=y[1])",
        "y[0].add_(x[1], alpha=3)",
        "m = y > 0; m[:, 0] = True; m[1] &= x[0] > 0; y = y * m",
        "y = torch.zeros_like(x); y[:, 1:] = x[:, :-1]",
        "y = x.new_zeros(2, 9); y[:, 2:8] = x[:, 0]",
        "y = y.transpose(1, 2) + 1; y.transpose(1, 2).view(-1)[3:9].zero_()",
        "y[:, :3].diagonal(1, 1, 2).add_(1)",
        "x[:, 0].mul_(2); y = x + 1",
        "y.copy_(x[0])",
        "y[:, 0] = 1; y.relu_(); y += x",
        "y.zero_(); y -= x",
        "c = torch.tensor([1.0] * 6); c += x[0, 0]; c[1:3] *= 2; y = y * c",
        "y.data[0].mul_(2)",
        "y[:] = x[0].flip(0)",
    ]
}


def of(source):
    return eval(f"lambda x: {source}", {"torch": torch, "F": F})


KEYWORDS = {
    source: of(source)
    for source in [
        "torch.add(x, x.flip(0), alpha=3)",
        "x.sub(x.flip(0), alpha=0.5)",
        "x.add(2, alpha=3)",
        "torch.subtract(x, x.flip(0), alpha=2)",
        "torch.rsub(x, x.flip(0), alpha=2)",
        "torch.rsub(x, 1, alpha=2)",
        "(x * 1).sub_(x.flip(0), alpha=4)",
        "torch.addmm(x[0, 0], x[0, :, :4], x[1, :4], beta=2, alpha=3)",
        "torch.addmm(x[0, 0] * torch.nan, x[0, :, :4], x[1, :4], beta=0)",
        "torch.baddbmm(x, x[..., :4], x[:, :4], beta=0.5, alpha=2)",
        "torch.addbmm(x[0], x[..., :4], x[:, :4], beta=0.5, alpha=2)",
        "torch.addmv(x[0, :, 0], x[0], x[1, 0], beta=2, alpha=3)",
        "torch.addr(x[0], x[0, :, 0], x[1, 0], beta=2, alpha=3)",
        "torch.addcmul(x, x, x.flip(0), value=3)",
        "torch.addcdiv(x, x, x.flip(0).exp(), value=3)",
        "x.index_add(2, torch.tensor([0, 2]), x[..., :2], alpha=2)",
        "torch.div(x * 9, 2, rounding_mode='floor')",
        "torch.div(x * 9, 2, rounding_mode='trunc')",
        "torch.div((x * 9).long(), 2, rounding_mode='trunc')",
        "torch.div((x * 9).long() + 2**25 + 1, 2, rounding_mode='floor') - 2**24",
        "(x * 9).div_(2, rounding_mode='floor')",
        "(x * 9).long() % -4",
        "torch.fmod(x * 9, 4)",
        "1 / (x.abs() / 100 + 1e-3)",
        "(x.abs() / 100 + 1e-3).reciprocal()",
        "(x.abs() / 100 + 1e-3).reciprocal_()",
        "torch.round(x, decimals=1)",
        "(x * 3).sum(1, dtype=torch.int32)",
        "(x * 3).cumsum(1, dtype=torch.int32)",
        "(x > 0).sum(1)",
        "x.var(2, correction=2)",
        "x.std(2, unbiased=False, keepdim=True)",
        "F.gelu(x, approximate='tanh')",
        "F.elu(x, alpha=2)",
        "F.celu(x, alpha=2)",
        "F.selu(x)",
        "F.softplus(x, beta=2, threshold=1)",
        "F.softplus(x, beta=2)",
        "F.threshold(x, 0.5, -3)",
        "F.hardtanh(x, -0.2, 0.7)",
        "F.leaky_relu(x, 0.3)",
        "F.avg_pool2d(x[None], 2, divisor_override=3)",
        "F.avg_pool2d(x[None], 3, 2, 1, ceil_mode=True, count_include_pad=False)",
        "F.avg_pool2d(x[None], 3, 2, 1, ceil_mode=True)",
        "F.max_pool2d(x[None], 3, 2, 1, ceil_mode=True)",
        "F.scaled_dot_product_attention(x, x, x, scale=2.0)",
        "F.scaled_dot_product_attention(x, x, x, is_causal=True)",
        "F.scaled_dot_product_attention(x[None], x[None, :1], x[None, :1], enable_gqa=True)",
        "F.interpolate(x[None], size=(3, 4), mode='bilinear', antialias=True)",
        "F.interpolate(x[None], scale_factor=1.7, mode='bilinear')",
        "F.interpolate(x[None], scale_factor=1.7)",
        "F.normalize(x, p=1, dim=2, eps=5.0)",
        "F.cosine_similarity(x, x.flip(0), dim=2, eps=3)",
        "x.norm(p=3, dim=2)",
        "torch.linalg.vector_norm(x, float('inf'), 2)",
        "x.topk(2, largest=False)[1]",
        "x.argmax()",
        "x.tril(1) + x.triu(-1)",
        "x.roll((1, -2), (1, 2))",
        "torch.nan_to_num(x.log(), nan=2.0)",
        "torch.logit(x.sigmoid(), eps=0.3)",
        "x * torch.full_like(x, 2.7, dtype=torch.int32)",
        "x * torch.full((6,), 2.7, dtype=torch.int32)",
        "x + torch.arange(0.5, 3.5, 0.5)",
        "x.clamp(x.flip(0), x.flip(0) + 1)",
        "F.layer_norm(x, [6], eps=0.5)",
        "F.log_softmax(x * 200, 2)",
        "F.interpolate(x[None], scale_factor=0.6, mode='bilinear', antialias=True)",
        "F.interpolate(x[None], scale_factor=0.7, mode='bilinear', align_corners=True)",
        "F.interpolate(x[None], scale_factor=0.7, recompute_scale_factor=True)",
        "((x * 9).long() + 2**25 + 1) // 2 - 2**24",
        "x.softmax(2, dtype=torch.float32)",
        "x.std(2, correction=2)",
        "(x > 0).mean(1, dtype=torch.float32)",
        "torch.searchsorted(x[0], x[1], sorter=x[0].argsort(1))",
    ]
}


def layer(module, call=lambda module, x: module(x)):
    module.eval().requires_grad_(False)
    return lambda x: call(module, x)


def image(module):
    return layer(module, lambda module, x: module(x.reshape(1, 4, -1, 3)))


def recurrent(module):
    return layer(module, lambda module, x: module(x)[0])


torch.manual_seed(0)
LAYERS = {
    "conv": image(nn.Conv2d(4, 6, (3, 2), (2, 1), (2, 1), (1, 2), groups=2)),
    "same conv": image(nn.Conv2d(4, 2, 2, padding="same")),
    "reflecting conv": image(nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect")),
    "3D conv": layer(nn.Conv3d(1, 2, 2), lambda module, x: module(x[None, None])),
    "transposed conv": image(nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1, groups=2)),
    "group norm": image(nn.GroupNorm(2, 4)),
    "instance norm": image(nn.InstanceNorm2d(4, affine=True)),
    "batch norm": image(nn.BatchNorm2d(4)),
    "response norm": image(nn.LocalResponseNorm(3, alpha=1)),
    "activations": image(
        nn.Sequential(nn.PReLU(4), nn.Hardswish(), nn.Mish(), nn.SiLU(), nn.ReLU6(), nn.Softsign())
    ),
    "shuffles": image(nn.Sequential(nn.PixelShuffle(2), nn.Softplus(), nn.PixelUnshuffle(2))),
    "upsampling": image(nn.Sequential(nn.Upsample(None, 2), nn.Upsample(None, 2, "bilinear"))),
    "aligned upsampling": image(nn.Upsample((7, 5), None, "bilinear", align_corners=True)),
    "adaptive pooling": image(nn.AdaptiveAvgPool2d(2)),
    "grid sampling": of("F.grid_sample(x[None], x.reshape(1, -1, 3, 2), align_corners=False)"),
    "einsum": of("torch.einsum('bik,bjk->bij', x, x).logsumexp(1)"),
    "embedding": layer(nn.Embedding(6, 3), lambda module, x: module(x.argmax(2))),
    "encoder": layer(nn.TransformerEncoderLayer(6, 2, 8, activation="gelu", batch_first=True)),
    "rms norm": layer(nn.RMSNorm(6)),
    "lstm": recurrent(nn.LSTM(6, 3, 2, bidirectional=True, batch_first=True)),
    "gru": recurrent(nn.GRU(6, 3, bidirectional=True, batch_first=True)),
    "rnn": recurrent(nn.RNN(6, 3, nonlinearity="relu", batch_first=True)),
}
