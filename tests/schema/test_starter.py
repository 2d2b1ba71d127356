import pytest

import remodeler as rm
from remodeler.schema.starter import starter_text
from tests.support import registry, signature


def layers(form, count=6):
    return ", ".join(form.replace("#", str(i)) for i in range(count))


@pytest.mark.parametrize(
    ("inputs", "outputs", "keys", "kept"),
    [
        (
            f"ids: [B], {layers('past_#_key: [B, 4], past_#_value: [B, 4]')}",
            f"logits: [B], {layers('new_#_key: [B], new_#_value: [B, 2]')}",
            ["ids", "past_*"],
            ["logits", "new_*"],
        ),
        (layers("p#k: [1], p#v: [2]"), layers("a#: [1], b#: [1]"), ["p*k", "p*v"], None),
        (layers("'#x': [1]"), "y: [1]", ["*x"], ["y"]),
        (layers("x_#: [1]", 4), layers("y_#: [1]", 4), None, None),
        (layers("x_#: [#]"), "y: [1]", None, None),
        (f"{layers('x_#: [1]')}, x_len: [1]", f"y_all: [1], {layers('y_#: [1]')}", None, None),
    ],
)
@pytest.mark.parametrize("as_json", [False, True])
def test_many_like_tensors_share_a_pattern_that_changes_nothing(
    inputs, outputs, keys, kept, as_json
):
    raw = signature(inputs, outputs)
    text = starter_text([raw], "shapes.schema.json", as_json=as_json)
    assert rm.check(text, [raw]) == rm.check(text) == []
    block = registry(text).to_dict()["net"]
    assert list(block["inputs"]) == (keys or [t.name for t in raw.inputs])
    assert block["outputs_keep"] == (kept or [t.name for t in raw.outputs])
    (final,) = rm.remodel_signatures([raw], rm.Stage.FINAL, rm.plan_from_registry(registry(text)))
    assert (final.inputs, final.outputs) == (raw.inputs, raw.outputs)
