"""The provider refuses a model with this error."""

from remodeler.model.errors import RemodelerError


class Unsupported(RemodelerError):
    def __init__(self, model: str, reason: str) -> None:
        super().__init__(model, reason)

    def __str__(self) -> str:
        model, reason = self.args
        return (
            f"{model} is not supported, since {reason}: write a factory that returns an "
            "`rm.Subnet` for it, and name that as `file.py:factory`"
        )
