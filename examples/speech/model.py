"""A small transducer with random weights: an encoder, a stateful decoder and a joint."""

import torch
from torch import nn

import remodeler as rm

MELS, HIDDEN, TOKENS = 80, 64, 32


class Encoder(nn.Module):
    """Subsamples by 8, and attends to the frames that `length` says are real."""

    def __init__(self):
        super().__init__()
        widths = [(MELS, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, HIDDEN)]
        self.convolutions = nn.ModuleList(nn.Conv1d(a, b, 3, 2, 1) for a, b in widths)
        self.project = nn.Linear(HIDDEN, 3 * HIDDEN)

    def forward(self, audio, length):
        for convolution in self.convolutions:
            audio, length = convolution(audio).relu(), (length + 1) // 2
        frames = audio.transpose(1, 2)
        query, key, value = self.project(frames).chunk(3, dim=-1)
        padding = torch.arange(frames.shape[1], device=frames.device) >= length[:, None]
        scores = (query @ key.transpose(1, 2) / HIDDEN**0.5).masked_fill(padding[:, None], -1e4)
        return frames + scores.softmax(-1) @ value, length


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(TOKENS, HIDDEN)
        self.lstm = nn.LSTM(HIDDEN, HIDDEN, num_layers=2, batch_first=True)

    def forward(self, tokens, states):
        return self.lstm(self.embed(tokens), states)


class Joint(nn.Module):
    def __init__(self):
        super().__init__()
        self.classify = nn.Linear(HIDDEN, TOKENS)

    def forward(self, encoded, predicted):
        return self.classify((encoded[:, :, None] + predicted[:, None]).tanh()).log_softmax(-1)


def build():
    torch.manual_seed(0)
    states = (torch.zeros(2, 1, HIDDEN), torch.zeros(2, 1, HIDDEN))
    return {
        "encoder": rm.Subnet(
            Encoder().eval(),
            example={"audio": torch.randn(1, MELS, 50), "length": torch.tensor([50])},
            axes={"audio": {0: "BATCH", 2: "TIME"}, "length": {0: "BATCH"}},
            outputs=["features", "lengths"],
        ),
        "decoder": rm.Subnet(
            Decoder().eval(),
            example={"tokens": torch.tensor([[3, 17, 31]]), "states": states},
            axes={"tokens": {0: "BATCH", 1: "STEPS"}, "states": {1: "BATCH"}},
            outputs=["predicted", "states_0", "states_1"],
        ),
        "joint": rm.Subnet(
            Joint().eval(),
            example={"encoded": torch.randn(1, 7, HIDDEN), "predicted": torch.randn(1, 3, HIDDEN)},
            axes={"encoded": {0: "BATCH", 1: "FRAMES"}, "predicted": {0: "BATCH", 1: "STEPS"}},
            outputs=["logits"],
        ),
    }
