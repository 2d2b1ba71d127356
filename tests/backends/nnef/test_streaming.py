import numpy as np
import pytest
import torch
import tract

import remodeler as rm
from corpus import speech_layers as modules
from remodeler.backends.nnef import streaming
from tests.backends.nnef.running import exported
from tests.ir.running import assert_same, noise, parsed
from tests.support import cli

BOUND = """
  inputs:
    audio: {collapse_dims: [BATCH]}
    length: {bind_scalar_to_dim_size: audio.TIME}
  outputs_keep: [y]
"""


def stack(**options):
    torch.manual_seed(0)
    module = modules.CausalStack(**options)
    return modules.with_length(module, "audio", (1, 8, 30), 2, ["y", "lengths"])


def over_time(body, outputs="y"):
    signature = ", ".join(f"float {name}" for name in outputs.split())
    text = f"g (float[1, 2, T] x) => ({signature}) {{ {body} }}"
    model = parsed(
        text,
        w=noise(2, 2, 3),
        last=[2],
        ends=[2**62],
        tail=[-1000],
        start=[0],
        spare=[-2],
        up=noise(2, 3, 4),
        gates=noise(1, 3, 2),
        own=noise(1, 3, 1),
    )
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


def notes_of(result):
    return "\n".join(result.verification.notes)


def test_a_causal_stack_streams_as_torch_runs_it_whole(tmp_path):
    subnet = stack()
    result = exported(subnet, tmp_path, BOUND, pulse="TIME=4")
    assert "it matches the whole sequence, tail included" in notes_of(result)
    assert "`y` is streamed along axis 1, with a delay of 0 frames" in notes_of(result)

    model = tract.nnef().load(result.path)
    model.transform(tract.Pulse(4, symbol="TIME"))
    state, audio = model.into_runnable().spawn_state(), noise(8, 23)
    chunks = np.split(np.pad(audio, [(0, 0), (0, 1)]), 6, axis=1)
    streamed = np.concatenate([state.run([x.copy()])[0].to_numpy() for x in chunks], 1)
    whole, _ = subnet.module(torch.tensor(audio[None]), torch.tensor([23]))
    assert_same([streamed[..., :23]], [whole[0].detach().numpy()])


def test_masks_of_the_bound_length_do_not_prevent_it(tmp_path):
    result = exported(stack(masked=True, stride=2), tmp_path, BOUND, pulse="TIME=4")
    assert "it matches the whole sequence" in notes_of(result)


@pytest.mark.parametrize(
    ("body", "delay", "needs_length"),
    [
        ("y = Conv <pads = [2, 0]> (x, w)", 0, False),
        ("y = Conv (x, w)", 2, False),
        ("y = Conv <pads = [1, 1]> (x, w)", 1, False),
        ("y = Conv <pads = [2, 0], strides = [2]> (x, w)", 0, False),
        (
            "t = Transpose <perm = [2, 0, 1]> (x) y = GRU <hidden_size = 1> (t, gates, own)",
            0,
            False,
        ),
        ("u = ConvTranspose <strides = [2]> (x, up) y = Slice (u, start, spare, last)", 0, False),
        # The second layer pads with zeros where the first, fed zeros, gives something else.
        ("a = Conv <pads = [1, 1]> (x, w) y = Conv <pads = [1, 1]> (a, w)", 2, True),
    ],
)
def test_the_delay_and_the_tail_are_reported(body, delay, needs_length, tmp_path):
    notes = notes_of(exported(over_time(body), tmp_path, "{symbols: {T: {min: 3}}}", pulse="T=4"))
    assert f"with a delay of {delay} frame" in notes
    assert ("the tail is right only once tract is told T" in notes) == needs_length
    assert ("tail included" in notes) != needs_length


@pytest.mark.parametrize(
    ("body", "outputs", "cause"),
    [
        ("[all] y = Softmax <axis = 2> (x)", "y", "all of T is needed by softmax at `all`"),
        ("[mean] m = ReduceMean (x, last) y = Sub (x, m)", "y", "needed by reduce at `mean`"),
        ("y = Conv <pads = [2, 0], strides = [3]> (x, w)", "y", "stride"),
        ("y = Slice (x, tail, ends, last)", "y", "`y` has min(T, 1000) frames"),
        ("y = Relu (x) s = Shape (x) n = Cast <to = 1> (s)", "y n", "`n`, which `outputs_keep`"),
    ],
)
def test_what_prevents_it_is_named(body, outputs, cause, tmp_path):
    with pytest.raises(rm.VerificationError, match="cannot be streamed in pulses of T=4") as error:
        exported(over_time(body, outputs), tmp_path, pulse="T=4")
    assert cause in str(error.value)
    assert not list(tmp_path.glob("out/*"))


def test_a_stream_that_is_wrong_in_its_last_frame_fails(tmp_path, monkeypatch):
    honest = streaming._Stream._chunks

    def without_the_last_frame(self, trial, turn):
        (x,) = trial.inputs
        return honest(self, trial._replace(inputs=[x[..., :-1]]), turn)

    monkeypatch.setattr(streaming._Stream, "_chunks", without_the_last_frame)
    with pytest.raises(rm.VerificationError, match=r"`y` differs .* the whole sequence's"):
        exported(over_time("y = Conv <pads = [2, 0]> (x, w)"), tmp_path, pulse="T=4")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--pulse", "T"], "is not SYMBOL=N"),
        (["--pulse", "T=0"], "is not SYMBOL=N"),
        (["--pulse", "TIME=4"], "no input has an axis `TIME` to pulse along; there are `T`"),
        (["--pulse", "T=4", "--no-verify"], "verification, which is turned off"),
    ],
)
def test_a_pulse_that_cannot_be_tried_is_refused(flags, message, tmp_path):
    (tmp_path / "m.onnx").write_bytes(over_time("y = Relu (x)").SerializeToString())
    result = cli("export", tmp_path / "m.onnx", "--to", "nnef", "-o", tmp_path / "out", *flags)
    assert result.exit_code == 2
    assert message in " ".join(result.stderr.split())
