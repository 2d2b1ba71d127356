"""Five small architectures, and ways to put a fault into one of their layers."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

from tests.modules import randn


class Residual(nn.Module):
    def __init__(self, wide, wider):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(wide, wider, 3, 2, 1), nn.BatchNorm2d(wider)
        self.conv2, self.bn2 = nn.Conv2d(wider, wider, 3, 1, 1), nn.BatchNorm2d(wider)
        self.shortcut = nn.Sequential(nn.Conv2d(wide, wider, 1, 2), nn.BatchNorm2d(wider))

    def forward(self, x):
        return (self.shortcut(x) + self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))).relu()


def resnet():
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), Residual(4, 8), Residual(8, 16), *head)
    model(randn(4, 3, 18, 18) * 3)  # the batch norms learn some statistics
    return model, randn(2, 3, 18, 18)


class Attending(nn.Module):
    def __init__(self, is_causal):
        super().__init__()
        self.norm1, self.norm2, self.is_causal = nn.LayerNorm(16), nn.LayerNorm(16), is_causal
        self.qkv, self.out = nn.Linear(16, 48), nn.Linear(16, 16)
        self.mlp = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))

    def forward(self, x):
        q, k, v = self.qkv(self.norm1(x)).reshape(2, -1, 3, 2, 8).permute(2, 0, 3, 1, 4)
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=self.is_causal)
        x = x + self.out(heads.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm2(x))


def decoder():
    blocks = (Attending(True) for _ in range(3))
    model = nn.Sequential(nn.Embedding(50, 16), *blocks, nn.LayerNorm(16), nn.Linear(16, 50))
    return model, torch.randint(50, (2, 9))


class Vision(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches, self.head = nn.Conv2d(3, 16, 4, 4), nn.Linear(16, 5)
        self.blocks = nn.ModuleList(Attending(False) for _ in range(2))

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        for block in self.blocks:
            x = block(x)
        return self.head(x.mean(1))


class Speech(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(6, 16, 3, 2), nn.GLU(1), nn.Conv1d(8, 8, 3), nn.SiLU())
        self.lstm, self.gru = nn.LSTM(8, 12, batch_first=True), nn.GRU(12, 8, batch_first=True)
        self.head = nn.Linear(8, 7)

    def forward(self, x):
        x, _ = self.lstm(self.front(x).transpose(1, 2))
        return self.head(self.gru(x)[0]).log_softmax(-1)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.down, self.last = (
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.GroupNorm(2, b), nn.LeakyReLU())
            for a, b in ((1, 4), (4, 8), (8, 4))
        )
        self.up, self.head = nn.ConvTranspose2d(8, 4, 2, 2), nn.Conv2d(4, 2, 1)

    def forward(self, x):
        skip = self.first(x)
        x = self.up(self.down(F.max_pool2d(skip, 2)))
        return self.head(self.last(torch.cat([skip, x], 1))).sigmoid()


ARCHITECTURES = {
    "resnet": resnet,
    "decoder": decoder,
    "vision": lambda: (Vision(), randn(2, 3, 12, 12)),
    "speech": lambda: (Speech(), randn(2, 6, 21)),
    "unet": lambda: (UNet(), randn(2, 1, 8, 8)),
}


def built(name):
    torch.manual_seed(0)
    model, example = ARCHITECTURES[name]()
    return model.eval(), example


def _with_one_more_op(layer, weight):
    def forward(x, plain=layer.forward):
        result = plain(x)
        return (result[0] * 1.2, result[1]) if isinstance(result, tuple) else result * 1.2

    layer.forward = forward


FAULTS = {
    "noise": lambda layer, weight: weight.mul_(1 + torch.randn_like(weight) / 5),
    "other weights": lambda layer, weight: weight.normal_(),
    "one row": lambda layer, weight: weight[-1:].add_(torch.randn_like(weight[-1:]) + 1),
    "one more op": _with_one_more_op,
}


def with_a_fault(model, fault, random):
    """A copy, and the name of the layer that is wrong in it."""
    model = copy.deepcopy(model)
    name, layer = random.choice([each for each in model.named_modules() if each[1]._parameters])
    torch.manual_seed(random.randrange(1000))
    with torch.no_grad():
        FAULTS[fault](layer, next(layer.parameters()))
    return model, name
