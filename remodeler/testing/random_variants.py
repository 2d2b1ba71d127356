"""Rewrites a valid block as a shared block with variants."""

from __future__ import annotations

from typing import Any

from remodeler.testing.choices import Dice


def split_into_variants(dice: Dice, keys: dict[str, Any]) -> dict[str, Any]:
    """Each variant states the keys that the shared block lacks, and adds its own metadata."""
    if not dice.chance(5):
        return keys
    moved = {key: keys[key] for key in dice.some(key for key in keys if key != "source")}
    names = dice.some(["prefill", "decode", "x-1"]) or ["only_"]
    metadata = moved.get("metadata", {})
    variants = {name: moved | {"metadata": {**metadata, "variant": name}} for name in names}
    shared = {key: value for key, value in keys.items() if key not in moved}
    return {"inputs": {}, "outputs": {}, **shared, "variants": variants}
