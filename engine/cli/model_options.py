"""What the segment, train and evaluate commands share."""

import argparse
from pathlib import Path

from engine.cli.options import print_notes
from engine.cli.table_options import table_options
from engine.running.progress import Progress
from engine.smlm.annotation.edits import MEMBRANE
from engine.smlm.field import Field
from engine.smlm.formats import read_field, without_sidecars
from engine.smlm.segmentation.cellpose_weights import LC1_URL, LICENCE_NOTE, download_weights, lc1_path


def add_label(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--label", default=MEMBRANE, metavar="NAME", help="the traced label to find (%(default)s)")


def add_weights(parser: argparse.ArgumentParser, meaning: str) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--weights", type=Path, metavar="FILE", help=meaning)
    group.add_argument("--download-lc1", action="store_true", help=f"fetch {LC1_URL}, once. {LICENCE_NOTE}")


def download_if_asked(args: argparse.Namespace, progress: Progress) -> None:
    if args.download_lc1 and not lc1_path().is_file():
        download_weights(LC1_URL, lc1_path(), progress)


def read_tables(args: argparse.Namespace) -> list[Field]:
    """Read the tables, and print what their notes say."""
    fields = [read_field(path, **table_options(args)) for path in without_sidecars(args.tables)]
    for field in fields:
        print_notes(field.notes, f"{field.source}: ")
    return fields
