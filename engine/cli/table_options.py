"""Options for what a localisation table does not say about itself, shared by the commands that read one."""

import argparse
from typing import Any

from engine.cli.options import positive_number

_SETTINGS = ("columns", "unit", "pixel_nm", "decimal", "channel_names", "z_unit", "sigma_unit", "precision_unit")
# Those of `engine.smlm.formats`, which is too slow to load for a command that may not read a table.
_UNITS = ("nm", "um", "px", "angstrom", "mm", "m")


def add_table_options(parser: argparse.ArgumentParser, *, pixel_option: str | None = "--pixel") -> None:
    """Add the options; `pixel_option` is None in a command that has added one for `pixel_nm` already."""
    group = parser.add_argument_group("reading tables")
    group.add_argument(
        "--columns",
        type=_columns,
        metavar="x=NAME,y=NAME",
        help="columns by name or by number from 1, for x, y, z, frame, channel, photons, sigma, precision, "
        "p_value, duration or gt_label",
    )
    group.add_argument("--unit", choices=_UNITS, help="of positions, where the file states none")
    for quantity in ("z", "sigma", "precision"):
        group.add_argument(
            f"--{quantity}-unit",
            choices=(*_UNITS, "none"),
            metavar="UNIT",
            help=f"of {quantity}, if it differs; none keeps it as an extra column",
        )
    if pixel_option:
        group.add_argument(
            pixel_option, dest="pixel_nm", type=positive_number, metavar="NM", help="camera pixel, for lengths in px"
        )
    group.add_argument("--decimal", choices=("point", "comma"), help="decimal mark, where 1,234 could mean either")
    group.add_argument("--channel-names", type=_names, metavar="A,B", help="names for the channels, in their order")


def table_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keyword arguments for `read_field`."""
    return {name: getattr(args, name) for name in _SETTINGS if getattr(args, name, None) is not None}


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def _columns(text: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in _names(text)]
    if not all(quantity and column for quantity, _, column in pairs):
        raise argparse.ArgumentTypeError(f"must look like x=1,y=2 or x=east,y=north, got {text}")
    return {quantity.strip().lower(): column.strip() for quantity, _, column in pairs}
