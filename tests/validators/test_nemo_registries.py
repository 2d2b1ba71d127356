"""What registries of NeMo models need from the rules and the starter, with no NeMo."""

import pytest

import remodeler as rm
from remodeler.providers.loader import chosen
from remodeler.schema.starter import starter_text
from tests.support import registry, signature


@pytest.mark.parametrize(
    ("shape", "claim", "is_fine"),
    [
        ("[B, 80, T]", "[B, X__CHANNEL, T]", True),
        ("[B, 80, T]", "[B, Y__CHANNEL, T]", False),
        ("[B, 80, T]", "[B, X__TIME, T]", False),
        ("[B, T, 80]", "[B, T, X__CHANNEL]", False),
        ("[B, C, T]", "[B, X__CHANNEL, T]", False),
    ],
)
def test_a_static_feature_axis_may_be_claimed_by_name(shape, claim, is_fine):
    written = registry(f"net: {{inputs: {{x: {{original_shape: {claim}}}}}}}")
    signatures = [signature(f"x: {shape}")]
    if is_fine:
        rm.validate_registry_against_signatures(signatures, written)
        assert (
            rm.remodel_signatures(signatures, "final", rm.plan_from_registry(written))[0].inputs
            == signatures[0].inputs
        )
    else:
        with pytest.raises(rm.RegistryError, match="stale-shape"):
            rm.validate_registry_against_signatures(signatures, written)


def test_the_starter_does_not_offer_to_bind_the_length_of_a_cache():
    inputs = "x: [BATCH, T], length:int64: [BATCH], cache: [BATCH, 6], cache_len:int64: [BATCH]"
    lines = starter_text([signature(inputs)], "schema.json", as_json=False).splitlines()
    [offer] = [i for i, line in enumerate(lines) if "# bind_scalar_to_dim_size: x.T" in line]
    assert lines[offer - 3].startswith("    length:")


@pytest.mark.parametrize(
    ("subnets", "name"), [(["decoder_joint"], "joint"), (["decoder", "joint"], "decoder_joint")]
)
def test_a_subnet_of_the_other_layout_points_to_the_flag(subnets, name):
    signatures = [signature("x: [B]", name=each) for each in subnets]
    with pytest.raises(rm.RegistryError) as raised:
        rm.validate_registry_against_signatures(signatures, registry(f"{name}: {{}}"))
    assert "--split-joint-decoder" in raised.value.diagnostics[0].help
    with pytest.raises(rm.RemodelerError, match="--split-joint-decoder"):
        chosen(subnets, [name])


@pytest.mark.parametrize(
    "members", [["states_0", "states_1"], ["output_states_1", "output_states_2"]]
)
def test_the_help_for_a_tuple_offers_every_member(members):
    model = [signature("x: [B]", ", ".join(f"{name}: [B]" for name in ["outputs", *members]))]
    (found,) = rm.check("net: {outputs_keep: [outputs, states_out]}", model)
    assert found.help.endswith(", ".join(members)) and found.fix is None


def test_a_cache_that_stays_without_its_next_value():
    outputs = "outputs: [B], cache_next: [B], cache_next_len: [B]"
    model = [signature("x: [B], cache: [B], cache_len: [B]", outputs)]
    (found,) = rm.check("net: {outputs_keep: [outputs]}", model)
    assert (found.code, found.severity) == ("dropped-state", "warning")
    assert "`cache_len`" in found.message and "`cache_next_len`" in found.help
    zeros = "inputs: {cache: {constant: 0}, cache_len: {constant: 0}}"
    assert rm.check(f"net: {{outputs_keep: [outputs], {zeros}}}", model) == []
