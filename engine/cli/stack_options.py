"""Options for what an AFM file does not say about itself, shared by the commands that read one."""

import argparse
from collections.abc import Mapping
from typing import Any

from engine.cli.options import positive_number

_SETTINGS = ("pixel_nm", "pixel_y_nm", "height_unit", "frame_axis", "first_row", "channel")


def add_stack_options(parser: argparse.ArgumentParser, *, pixel_option: str | None = "--pixel") -> None:
    """Add the options; `pixel_option` is None in a command that has added one for `pixel_nm` already."""
    group = parser.add_argument_group("reading AFM files")
    if pixel_option:
        group.add_argument(
            pixel_option, dest="pixel_nm", type=positive_number, metavar="NM", help="pixel size, in place of the file's"
        )
    group.add_argument("--pixel-y", dest="pixel_y_nm", type=positive_number, metavar="NM", help="if not square")
    group.add_argument(
        "--height-unit", choices=("nm", "um", "m", "angstrom", "pm"), help="for a file that states no length"
    )
    group.add_argument("--frame-axis", choices=("first", "last"), help="the axis of a bare array that counts frames")
    group.add_argument("--first-row", choices=("top", "bottom"), help="where a bare array's first row lies")
    group.add_argument("--channel", metavar="NAME", help="a channel or variable (default: the height)")


def stack_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keyword arguments for `read_stack` and `open_movie`."""
    return {name: getattr(args, name) for name in _SETTINGS if getattr(args, name, None) is not None}


def assumptions(assumed: Mapping[str, str]) -> str:
    """A clause that names what was worked out for a file (`Movie.assumed`), as the options that change it."""
    options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in assumed.items())
    return f" (not stated in the file, so read as {options})" if assumed else ""
