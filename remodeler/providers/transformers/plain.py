"""Makes one subnet of a model that is called once, with all its inputs."""

from __future__ import annotations

from functools import partial

from remodeler.providers.pytorch.python_draws import torch_draws
from remodeler.providers.transformers.agreement import require_same, sound_outputs
from remodeler.providers.transformers.checkpoint import Checkpoint
from remodeler.providers.transformers.inputs import Tensors
from remodeler.providers.transformers.layout_search import find_layout
from remodeler.providers.transformers.modules import Embedder, Plain
from remodeler.providers.transformers.sources import Division, LaidOutSource
from remodeler.providers.transformers.twins import with_traceable_experts


def plain(checkpoint: Checkpoint) -> Division:
    model, missing, head = checkpoint
    wrapped = partial(Embedder, head=head) if head else Plain

    def run(module: Plain, inputs: Tensors) -> Tensors:
        with torch_draws(0):  # so that runs of a random model can be compared
            outputs: Tensors = module(**inputs)
        return outputs

    layout = find_layout(model, partial(run, wrapped(model)))
    example = layout.example(model)
    own = run(wrapped(model), example)
    sound = sound_outputs(own, missing)
    module = wrapped(with_traceable_experts(model), outputs=sound)
    if module.model is not model:
        for name, result in run(module, example).items():
            require_same(model, result, own[name], "its experts give another result in one batch")
    lost = [name for name in own if name not in sound]
    return [LaidOutSource("model", module, model, layout)], lost
