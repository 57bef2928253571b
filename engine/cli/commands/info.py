"""`nanoloupe info`: say what a file holds."""

import argparse
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from engine.afm import formats as afm_formats  # by attribute, as each kind of file has slow libraries of its own
from engine.afm import structures
from engine.afm.formats.text import TEXT_SUFFIXES, looks_like_matrix
from engine.afm.structures.formats.unpacking import ending_of
from engine.cli.options import positive_number
from engine.cli.stack_options import add_stack_options, stack_options
from engine.cli.table_options import add_table_options, table_options
from engine.errors import reading, require_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="an AFM file, a localisation table or a structure")
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    parser.add_argument(
        "--pixel", dest="pixel_nm", type=positive_number, metavar="NM", help="image or camera pixel, if not in the file"
    )
    add_stack_options(parser, pixel_option=None)
    add_table_options(parser, pixel_option=None)


def run(args: argparse.Namespace) -> None:
    facts = _describe(args.file, args)
    print(json.dumps(facts) if args.json else "\n".join(_lines(facts)))


def _describe(path: Path, args: argparse.Namespace) -> dict[str, Any]:
    require_file(path)
    ending = ending_of(path)
    if ending in structures.STRUCTURE_SUFFIXES + structures.TRAJECTORY_SUFFIXES:
        return structures.describe_structure(path)
    if _is_afm_file(path, ending, args):
        return afm_formats.describe_stack(path, **stack_options(args))
    from engine.smlm.formats import describe_field  # pandas is slow to load

    return describe_field(path, **table_options(args))


def _is_afm_file(path: Path, ending: str, args: argparse.Namespace) -> bool:
    """Text and MATLAB files can hold either images or localisations."""
    if path.suffix.lower() in TEXT_SUFFIXES:
        for_images, for_tables = (options(args).keys() - {"pixel_nm"} for options in (stack_options, table_options))
        return not for_tables and (bool(for_images) or looks_like_matrix(path))
    if ending == ".mat":
        from engine.storing import matlab

        with reading(path, "a MATLAB file"):
            return "saveloc" not in matlab.variables(path)  # SMAP's
    from engine.afm.formats.detection import FORCE_SUFFIXES, PICKLE_SUFFIXES, STACK_SUFFIXES

    return ending in STACK_SUFFIXES | FORCE_SUFFIXES | PICKLE_SUFFIXES


def _lines(facts: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in facts.items():
        if isinstance(value, Mapping):
            if value:
                yield f"{indent}{name}:"
                yield from _lines(value, indent + "  ")
        elif name == "notes":
            yield from (f"{indent}note: {note}" for note in value)
        elif value != []:
            yield f"{indent}{name}: {_text(value)}"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.6g}"
    return "not stated" if value is None else str(value)
