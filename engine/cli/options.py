"""Argument types, options and terminal output that several commands share."""

import argparse
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from engine.cli.messages import report_failure
from engine.running.batch import FileOutcome
from engine.running.progress import Progress, silent


def positive_number(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"must be above zero, got {text}")
    return value


def positive_integer(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, got {text}")
    return value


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


def report_batch(outcomes: Sequence[FileOutcome], args: argparse.Namespace, summarise: Callable[[Any], str]) -> int:
    """Print a line for each input, the failures last, and return the exit status."""
    for outcome in outcomes:
        if outcome.error is None:
            unchanged = " (already done)" if outcome.reused else ""
            print(f"{outcome.source.name} -> {outcome.outputs[0].name}{unchanged}: {summarise(outcome.summary)}")
    errors = [outcome.error for outcome in outcomes if outcome.error is not None]
    for error in errors:
        report_failure(error, args.parser)
    return 2 if errors else 0
