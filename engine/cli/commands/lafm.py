"""`nanoloupe lafm`: sharpen a stack, or each of several, into a localisation AFM map."""

import argparse
import functools
from dataclasses import fields
from pathlib import Path
from typing import Any

from engine.afm.formats.series import series_files
from engine.afm.formats.writer import WRITTEN_SUFFIXES, check_output_name
from engine.afm.sharpening.export import sharpen_file
from engine.afm.sharpening.settings import FINDERS, SharpenSettings
from engine.cli.options import add_scheduler, positive_integer, positive_number, report_batch, terminal_progress
from engine.cli.stack_options import add_stack_options, assumptions, stack_options
from engine.errors import InputError
from engine.running.batch import run_batch
from engine.running.scheduler import connect
from engine.storing.files import refuse_overwriting
from engine.storing.staging import replacing
from engine.wording import counted

_SUFFIXES = (".lafm.tif", ".mean.tif", ".frc.csv")
_DEFAULTS = SharpenSettings()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("stacks", nargs="+", type=Path, metavar="STACK", help="frames of one particle each")
    in_folder = ", ".join(f"STEM{suffix}" for suffix in _SUFFIXES)
    add("-o", "--output", type=Path, required=True, metavar="MAP.tif", help=f"or a folder, which gets {in_folder}")
    add("--aligned", action="store_true", help="the frames are aligned already; skip registration")
    add("--symmetry", type=positive_integer, default=_DEFAULTS.symmetry, metavar="N", help="average N equal sectors")
    add("--no-tip-correction", dest="correct_tip", action="store_false", help="map the frames with the tip's faults")
    add("--mean", type=Path, metavar="MEAN.tif", help="write the mean image beside a single map")
    add("--curve", type=Path, metavar="FRC.csv", help="write the resolution curve beside a single map")
    add_scheduler(parser)
    add = parser.add_argument_group("peaks and map").add_argument
    add("--finder", choices=FINDERS, default=_DEFAULTS.finder, help="paper suits frames without noise (%(default)s)")
    add("--threshold", type=float, default=_DEFAULTS.threshold, metavar="K", help="times the noise (%(default)s)")
    add("--expand", type=positive_integer, default=_DEFAULTS.expand, metavar="N", help="finer pixels (%(default)s)")
    add(
        "--sigma",
        dest="sigma_nm",
        type=positive_number,
        default=_DEFAULTS.sigma_nm,
        metavar="NM",
        help="width that each peak is drawn with (%(default)s)",
    )
    add("--seed", type=int, default=_DEFAULTS.seed, metavar="N", help="for the start of registration")
    add_stack_options(parser)


def run(args: argparse.Namespace) -> int:
    settings = SharpenSettings(**{field.name: getattr(args, field.name) for field in fields(SharpenSettings)})
    task = functools.partial(sharpen_file, settings=settings, options=stack_options(args))
    if args.output.is_dir() or not args.output.suffix or len(args.stacks) > 1:
        _check_folder(args)
        with connect(args.scheduler) as executor, terminal_progress() as progress:
            outcomes = run_batch(
                task, args.stacks, args.output, _SUFFIXES, command="lafm", executor=executor, progress=progress
            )
        return report_batch(outcomes, args, _summarise)
    with replacing(_checked_files(args)) as staged, terminal_progress() as progress:
        paths = staged[args.output], staged.get(args.mean), staged.get(args.curve)
        summary = task(args.stacks[0], *paths, progress=progress)
    print(f"{args.stacks[0].name} -> {args.output.name}: {_summarise(summary)}")
    return 0


def _check_folder(args: argparse.Namespace) -> None:
    if args.output.is_file() or (args.output.suffix.lower() in WRITTEN_SUFFIXES and not args.output.is_dir()):
        raise InputError(f"{args.output.name}: give a folder for a map of each stack, or one stack and a .tif name.")
    if args.mean or args.curve:
        raise InputError("--mean and --curve are for a single map; a folder gets both without asking.")


def _checked_files(args: argparse.Namespace) -> list[Path]:
    if args.scheduler:
        raise InputError("--scheduler spreads a batch; give a folder as the output.")
    for image in filter(None, (args.output, args.mean)):
        check_output_name(image)
    outputs = [path for path in (args.output, args.mean, args.curve) if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("The map, the mean image and the curve each need a name of their own.")
    refuse_overwriting(series_files(args.stacks[0]), outputs)
    return outputs


def _summarise(summary: dict[str, Any]) -> str:
    counts = f"{counted(summary['peaks'], 'peak')} in {counted(summary['frames'], 'frame')}"
    return "\n  ".join([f"{counts}{assumptions(summary['assumed'])}; {summary['resolution']}", *summary["notes"]])
