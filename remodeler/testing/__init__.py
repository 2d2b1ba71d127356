"""Hypothesis strategies, and a check of a provider against the protocol."""

from remodeler.extras import require

require("testing", "`remodeler.testing`")

from remodeler.testing.provider import check_provider  # noqa: E402
from remodeler.testing.random_faults import faulty_registries  # noqa: E402
from remodeler.testing.random_registries import registries  # noqa: E402
from remodeler.testing.random_signatures import signatures, sizes  # noqa: E402

__all__ = ["check_provider", "faulty_registries", "registries", "signatures", "sizes"]
