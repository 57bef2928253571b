"""Argument types, options and terminal output that several commands share."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from engine.cli.messages import report_failure
from engine.cli.numbers import positive_integer as positive_integer
from engine.cli.numbers import positive_number as positive_number
from engine.running.batch import FileOutcome
from engine.running.progress import Progress, silent


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    """Add `--scheduler`; pass its value to `engine.running.scheduler.connect`."""
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler, not on this machine")


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    """A one-line progress display on a terminal; nothing when the output is piped."""
    if not sys.stderr.isatty():
        yield silent
        return

    def show(fraction: float, message: str = "", **live: Any) -> None:
        print(f"\r\x1b[K{fraction:4.0%} {message[:70]}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def print_notes(notes: Iterable[str], start: str = "") -> None:
    """Print each note once, on a line that begins with `start`."""
    for note in dict.fromkeys(notes):
        print(f"{start}{note}")


def report_batch(outcomes: Sequence[FileOutcome], args: argparse.Namespace, summarise: Callable[[Any], str]) -> int:
    """Print a line for each input, the failures last, and return the exit status."""
    for outcome in outcomes:
        if outcome.error is None:
            unchanged = " (already done)" if outcome.reused else ""
            print(f"{outcome.source.name} -> {outcome.outputs[0].name}{unchanged}: {summarise(outcome.summary)}")
            print_notes(outcome.notes, "  ")
    errors = [outcome.error for outcome in outcomes if outcome.error is not None]
    for error in errors:
        report_failure(error, args.parser)
    return 2 if errors else 0
