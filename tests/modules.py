"""Small PyTorch modules for tests."""

import inspect

import torch
from torch import nn


class Lambda(nn.Module):
    """A function as a module, with its parameters' names. A first parameter `m` gets the module."""

    def __init__(self, function, **layers):
        super().__init__()
        for name, layer in layers.items():
            setattr(self, name, layer)
        takes_module = next(iter(inspect.signature(function).parameters), None) == "m"

        def forward(m, *args, **kwargs):
            return function(m, *args, **kwargs) if takes_module else function(*args, **kwargs)

        parameters = list(inspect.signature(function).parameters.values())[takes_module:]
        own = inspect.Parameter("m", inspect.Parameter.POSITIONAL_ONLY)
        forward.__signature__ = inspect.Signature([own, *parameters])
        self.__class__ = type("Lambda", (Lambda,), {"forward": forward})
        self.eval()


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))
