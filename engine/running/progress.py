"""How long work tells a page or a terminal how far it has come."""

from typing import Any, Protocol


class Progress(Protocol):
    def __call__(self, fraction: float, message: str = "", **live: Any) -> None:
        """Report the share done; `live` carries partial results, such as a loss curve so far."""


def silent(fraction: float, message: str = "", **live: Any) -> None:
    """The default: report to nobody."""


def part(progress: Progress, start: float, stop: float) -> Progress:
    """A reporter for a step that takes the whole from `start` to `stop`."""

    def report(fraction: float, message: str = "", **live: Any) -> None:
        progress(start + (stop - start) * fraction, message, **live)

    return report
