"""The layers of speech models, each as a subnet with random weights."""

import torch
from torch import nn
from torch.nn import functional as F

import remodeler as rm


def frame_mask(x, length):
    return torch.arange(x.shape[-1]) < length[:, None]


class Spectrogram(nn.Module):
    """Log-mel features, normalised over the frames that `length` says are real."""

    def __init__(self, pad_mode="reflect"):
        super().__init__()
        self.pad_mode = pad_mode
        self.register_buffer("window", torch.hann_window(48, periodic=False))
        self.register_buffer("filters", torch.rand(12, 33))

    def forward(self, signal, length):
        signal = torch.cat([signal[:, :1], signal[:, 1:] - 0.97 * signal[:, :-1]], 1)
        spectrum = torch.stft(
            signal, 64, 16, 48, self.window, pad_mode=self.pad_mode, return_complex=True
        )
        mel = (self.filters @ torch.view_as_real(spectrum).pow(2).sum(-1) + 2**-24).log()
        length = length // 16 + 1
        mask = frame_mask(mel, length)[:, None]
        mean = torch.where(mask, mel, 0).sum(-1, keepdim=True) / length[:, None, None]
        return (mel - mean).masked_fill(~mask, 0), length


class RelativeAttention(nn.Module):
    """Transformer-XL's attention, over a slice of a table of positions."""

    def __init__(self, width=16, heads=2, longest=400):
        super().__init__()
        self.heads, self.longest = heads, longest
        self.register_buffer("table", torch.randn(1, 2 * longest - 1, width))
        self.query, self.key, self.value, self.place = (nn.Linear(width, width) for _ in range(4))
        self.u, self.v = (nn.Parameter(torch.randn(heads, 1, width // heads)) for _ in range(2))

    def split(self, x):
        return x.view(x.shape[0], -1, self.heads, x.shape[2] // self.heads).transpose(1, 2)

    def forward(self, x, length):
        batch, time, width = x.shape
        query, key, value = (self.split(f(x)) for f in (self.query, self.key, self.value))
        places = self.split(
            self.place(self.table[:, self.longest - time : self.longest + time - 1])
        )
        by_place = F.pad((query + self.v) @ places.transpose(2, 3), (1, 0))
        by_place = by_place.view(batch, self.heads, -1, time)[:, :, 1:]
        by_place = by_place.view(batch, self.heads, time, 2 * time - 1)[..., :time]
        real = torch.arange(time) < length[:, None]
        hidden = ~(real[:, None] & real[:, :, None])[:, None]
        scores = ((query + self.u) @ key.transpose(2, 3) + by_place).masked_fill(hidden, -1e4)
        weights = scores.softmax(-1).masked_fill(hidden, 0)
        return (weights @ value).transpose(1, 2).reshape(batch, time, width)


class CausalStack(nn.Module):
    """Each frame depends on earlier ones, and on `lookahead` later ones in each layer."""

    def __init__(self, width=8, lookahead=0, stride=1, masked=False):
        super().__init__()
        self.lookahead, self.masked = lookahead, masked
        self.first = nn.Conv1d(width, width, 3, stride)
        self.layers = nn.ModuleList(nn.Conv1d(width, width, 3, dilation=2**i) for i in range(3))

    def forward(self, audio, length):
        if self.masked:
            audio = audio.masked_fill(~frame_mask(audio, length)[:, None], 0)
        x, length = self.first(F.pad(audio, (2, 0))), (length - 1) // self.first.stride[0] + 1
        for layer in self.layers:
            reach = 2 * layer.dilation[0]
            x = x + layer(F.pad(x, (reach - self.lookahead, self.lookahead))).relu()
            if self.masked:
                x = x * frame_mask(x, length)[:, None]
        return x, length


class Recurrence(nn.Module):
    def __init__(self, kind=nn.LSTM, width=8, **options):
        super().__init__()
        self.layers = kind(width, width, batch_first=True, **options)

    def forward(self, x):
        return self.layers(x)[0]


def with_length(module, name, shape, time_axis, outputs):
    """A subnet that takes a tensor with a batch and a time axis, and the length of each row."""
    size = shape[time_axis]
    return rm.Subnet(
        module.eval(),
        example={name: torch.randn(shape), "length": torch.tensor([size, size // 2][: shape[0]])},
        axes={name: {0: "BATCH", time_axis: "TIME"}, "length": {0: "BATCH"}},
        outputs=outputs,
    )


def over_time(module, shape, time_axis):
    return rm.Subnet(
        module.eval(),
        example={"x": torch.randn(shape)},
        axes={"x": {0: "BATCH", time_axis: "TIME"}},
        outputs=["y"],
    )
