"""A batching rule raises these errors where it cannot give a result."""


class NoRule(Exception):
    """The node cannot take all rows at once, so it runs in a loop over them."""


class NeedsGroups(Exception):
    """The original has several rows, and a node does not treat each of them on its own.

    The graph is then run on whole groups of that many rows.
    """

    node = ""


class CombinesRows(Exception):
    """The original has several rows, and a node makes one result of them."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.tensors: list[str] = []  # of the main graph, which hold that result
