"""The parts of a NeMo model as plain modules. Their parameters name the subnets' inputs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from nemo.collections.asr.modules import ConformerEncoder
from nemo.core.classes.common import is_typecheck_enabled, typecheck
from torch import Tensor

from remodeler.providers.nemo.limits import chunk_range
from remodeler.providers.nemo.replica import replica
from remodeler.torch_internals import assume, is_jit_tracing


@contextmanager
def _untyped() -> Iterator[None]:
    """NeMo's type checks tag the tensors that pass, and stop a tracer."""
    was_enabled = is_typecheck_enabled()
    typecheck.set_typecheck_enabled(False)
    try:
        yield
    finally:
        typecheck.set_typecheck_enabled(was_enabled)


def _is_traced() -> bool:
    return bool(torch.compiler.is_compiling() or is_jit_tracing())


class _Part(torch.nn.Module):
    def __init__(self, part: torch.nn.Module) -> None:
        super().__init__()
        self.part: Any = replica(part)
        self.training = False


class Preprocessor(_Part):
    def forward(self, input_signal: Tensor, length: Tensor) -> Any:
        # NeMo would broadcast one signal over many lengths, which no caller means.
        if not _is_traced() and len(length) > len(input_signal):
            raise ValueError("there are more lengths than signals")
        with _untyped():
            return self.part(input_signal=input_signal, length=length)


class Encoder(_Part):
    def forward(self, audio_signal: Tensor, length: Tensor) -> Any:
        with _untyped():
            # `forward` grows the positional table, which a trace cannot. Other runs keep to it,
            # so that an export is compared with what NeMo really gives.
            if _is_traced() and isinstance(self.part, ConformerEncoder):
                return self.part.forward_for_export(audio_signal, length)
            return self.part(audio_signal=audio_signal, length=length)


class StreamingEncoder(_Part):
    def __init__(self, part: torch.nn.Module) -> None:
        super().__init__(part)
        self.frames = chunk_range(part)

    def forward(
        self,
        audio_signal: Tensor,
        length: Tensor,
        cache_last_channel: Tensor,
        cache_last_time: Tensor,
        cache_last_channel_len: Tensor,
    ) -> Any:
        if torch.compiler.is_compiling():  # which cannot size the caches' slices without bounds
            frames = audio_signal.shape[2]
            for bound in (frames >= self.frames.least, frames <= self.frames.greatest):
                assume(bound)
        with _untyped():
            return self.part.forward_for_export(
                audio_signal, length, cache_last_channel, cache_last_time, cache_last_channel_len
            )


class Head(_Part):
    def forward(self, encoder_output: Tensor) -> Any:
        with _untyped():
            return self.part(encoder_output=encoder_output)


class FrameHead(_Part):
    def forward(self, encoder_output: Tensor) -> Any:
        with _untyped():
            return self.part(encoder_output.transpose(1, 2))


class Decoder(_Part):
    def forward(self, targets: Tensor, target_length: Tensor, states: tuple[Tensor, ...]) -> Any:
        with _untyped():
            outputs, states = self.part.predict(targets, state=states, add_sos=False)
        return outputs.transpose(1, 2), target_length, *states


class Joint(_Part):
    def forward(self, encoder_outputs: Tensor, decoder_outputs: Tensor) -> Any:
        with _untyped():
            return self.part.joint(encoder_outputs.transpose(1, 2), decoder_outputs.transpose(1, 2))


class DecoderJoint(torch.nn.Module):
    def __init__(self, decoder: Decoder, joint: Joint) -> None:
        super().__init__()
        self.decoder, self.joint = decoder, joint
        self.training = False

    def forward(
        self,
        encoder_outputs: Tensor,
        targets: Tensor,
        target_length: Tensor,
        input_states_1: Tensor,
        input_states_2: Tensor,
    ) -> Any:
        predicted, *rest = self.decoder(targets, target_length, (input_states_1, input_states_2))
        return self.joint(encoder_outputs, predicted), *rest
