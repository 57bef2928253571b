"""`nanoloupe tip`: diagnose the tip that took a stack, and reconstruct its shape."""

import argparse
from pathlib import Path

from engine.afm.formats import open_movie
from engine.afm.formats.series import series_files
from engine.afm.tips.report import report_names, study_tip, write_report
from engine.cli.options import print_notes
from engine.cli.stack_options import add_stack_options, assumptions, stack_options
from engine.storing.outputs import Destination, saving


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("stack", type=Path, metavar="STACK", help="frames as they were taken, not rotated")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="folder for tip.json and each tip_N.tif")
    add_stack_options(parser)


def run(args: argparse.Namespace) -> None:
    with saving(Destination(args.output, "tip", series_files(args.stack)), report_names(args.output)) as result:
        movie = open_movie(args.stack, **stack_options(args))
        stack = movie.read()
        write_report(report := study_tip(stack), result.stage)
    tips = "1 tip" if len(report.shapes) == 1 else f"{len(report.shapes)} tips"
    print(f"{args.stack.name} -> {result.folder}: {tips} in {len(stack):,} frames{assumptions(movie.assumed)}")
    print_notes([*report.sentences, *report.notes, *stack.notes, *result.notes])
