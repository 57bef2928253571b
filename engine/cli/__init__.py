"""The `nanoloupe` command. Each command is a module in `commands` with `add_arguments` and `run`."""

import argparse
import atexit
import gc
import importlib
import io
import sys
from collections.abc import Sequence

from engine import __version__
from engine.after_import import after_import
from engine.cli import numbers
from engine.cli.interrupts import INTERRUPTED, exit_on_interrupt
from engine.cli.messages import report_failure
from engine.errors import EXPECTED_FAILURES

COMMANDS = {
    "app": "open the app in a browser (the default)",
    "info": "say what a file holds",
    "simulate": "simulate AFM images of a structure or trajectory",
    "quality-map": "score LAFM quality over tip radii and pixel sizes",
    "plan": "say which tip and pixel size tell two shapes apart",
    "particles": "level an AFM movie and crop its particles into a stack",
    "tip": "diagnose the tip that took a stack, and reconstruct its shape",
    "lafm": "sharpen a stack into a localisation AFM map",
    "cluster": "sort a stack's frames into conformational states",
    "fit": "fit structures to a stack's frames, rigidly or flexibly",
    "video": "write a stack as a video with scale bar and time stamp",
    "join": "join a table for each channel into one field",
    "prepare": "correct drift, group blinks and filter localisation tables",
    "segment": "find membranes and cells in localisation tables",
    "train": "train a membrane model on traced tables",
    "evaluate": "compare membrane methods on traced tables",
    "analyse": "compare clustering in membranes and cell interiors",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 2 for a fault in the input, 130 after Ctrl-C.

    Without `argv` the process is the command's own, and Ctrl-C ends it at once.
    """
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words.insert(0, "app")
    if argv is None and words[0] != "app":  # the server stops in its own way
        exit_on_interrupt()
        _collect_garbage_less_often()
        after_import("numpy", also_import="engine.cli.numpy_extras")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="replace")
    args = make_parser(words[0]).parse_args(words)
    try:
        return args.run(args) or 0
    except EXPECTED_FAILURES as error:
        report_failure(error, args.parser)
        return 2
    except KeyboardInterrupt:
        return INTERRUPTED


def make_parser(chosen: str) -> argparse.ArgumentParser:
    """Every command by name, and the `chosen` one with its arguments: only its libraries are worth loading."""
    parser = argparse.ArgumentParser(prog="nanoloupe", description="Look at membrane proteins at the nanoscale.")
    parser.add_argument("--version", action="version", version=f"nanoloupe {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == chosen:
            numbers.bound_plain_types(command)
            module = importlib.import_module(f"engine.cli.commands.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run, parser=command)
    return parser


def _collect_garbage_less_often() -> None:
    """Searching the libraries' objects, as they load and once more at exit, takes 0.2 s and finds next to nothing."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
