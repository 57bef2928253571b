"""`nanoloupe particles`: level an AFM movie and crop its particles into a stack."""

import argparse
import functools
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine import limits
from engine.afm.formats import open_movie
from engine.afm.formats.series import series_files
from engine.afm.formats.writer import WRITTEN_SUFFIXES, check_output_name
from engine.afm.movies import Crop, ExampleParticle, Levelling, ParticleSettings
from engine.afm.movies.export import LEVELLED_SUFFIX, PICKS_SUFFIX, save_particles
from engine.afm.movies.levelling import ORDERS
from engine.afm.movies.particles import Drop
from engine.afm.movies.settings import METHODS
from engine.cli.numbers import Bounded, whole_number
from engine.cli.options import add_scheduler, positive_number, print_notes, report_batch, terminal_progress
from engine.cli.stack_options import add_stack_options, assumptions, stack_options
from engine.errors import EXPECTED_FAILURES, InputError
from engine.running import scheduler
from engine.running.batch import run_batch
from engine.storing.outputs import Destination, saving
from engine.storing.receipts import OutputReceipt
from engine.storing.unrecorded import without_digests
from engine.wording import counted

_FRAME = Bounded(0, limits.FRAMES.most - 1)
_NUMBERS = (
    ("--size", "size_nm", "NM", "a particle's width as the tip shows it, or a lattice's spacing"),
    ("--min-height", "min_height_nm", "NM", "by size: the least height above the surroundings"),
    ("--min-correlation --min-likeness", "min_likeness", "R", "by example: the least correlation with it, up to 1"),
    ("--box", "box_nm", "NM", "the side of a crop"),
    ("--max-step", "max_step_nm", "NM", "the furthest that a particle moves between frames"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("movies", nargs="+", type=Path, metavar="MOVIE", help="files, or a folder of them")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=Path,
        metavar="STACK.tif|DIR",
        help="one stack, for which the files are joined as one movie; or a folder, which gets a stack for each file",
    )
    parser.add_argument("--levelled", action="store_true", help=f"also write the whole frames as STEM{LEVELLED_SUFFIX}")
    parser.add_argument(
        "--crop",
        type=float,
        nargs=4,
        metavar=("X0", "Y0", "X1", "Y1"),
        help="use only the part between these corners, in nm from the centre",
    )
    parser.add_argument("--frame-time", type=positive_number, metavar="S", help="in seconds, in place of the file's")
    add_scheduler(parser)

    levelling = parser.add_argument_group("levelling", "Frames are counted from 0.")
    levelling.add_argument(
        "--order",
        type=int,
        choices=ORDERS,
        default=Levelling.order,
        help="0: do not level; 1: a plane; 2 or 3: the scanner's bow too (default: %(default)s)",
    )
    levelling.add_argument("--no-lines", dest="lines", action="store_false", help="do not level line by line")
    levelling.add_argument(
        "--leave-out",
        type=_frames,
        nargs="+",
        default=[],
        metavar="N[-M]",
        help="frames to skip, besides unusable ones",
    )
    levelling.add_argument("--keep-unusable", action="store_true", help="use the frames that were found unusable")
    levelling.add_argument("--keep-spikes", action="store_true", help="do not remove spikes and scars")

    picking = parser.add_argument_group("picking", "Whatever is not given is worked out from the movie.")
    picking.add_argument("--method", choices=METHODS, default=ParticleSettings.method, help="default: %(default)s")
    picking.add_argument(
        "--example", type=float, nargs=2, metavar=("X", "Y"), help="pick what looks like this, in nm from the centre"
    )
    picking.add_argument("--example-frame", type=_FRAME, default=0, metavar="N", help="default: %(default)s")
    for options, name, unit, meaning in _NUMBERS:
        picking.add_argument(*options.split(), dest=name, type=positive_number, metavar=unit, help=meaning)
    picking.add_argument(
        "--drop",
        type=_drop,
        nargs="+",
        default=[],
        metavar="PARTICLE[:FRAME]",
        help=f"wrong picks, as STEM{PICKS_SUFFIX} numbers them",
    )
    add_stack_options(parser)


def run(args: argparse.Namespace) -> int:
    settings = ParticleSettings(
        levelling=Levelling(args.order, args.lines),
        method=args.method,
        example=ExampleParticle(args.example[0], args.example[1], args.example_frame) if args.example else None,
        leave_out=tuple(frame for frames in args.leave_out for frame in frames),
        keep_unusable=args.keep_unusable,
        crop=Crop(*args.crop) if args.crop else None,
        frame_time_s=args.frame_time,
        keep_spikes=args.keep_spikes,
        **{name: getattr(args, name) for _, name, _, _ in _NUMBERS},
    )
    task = functools.partial(save_particles, settings=settings, drops=args.drop, options=stack_options(args))
    files = [file for given in args.movies for file in series_files(given)]
    beside = [PICKS_SUFFIX] + [LEVELLED_SUFFIX] * args.levelled
    output: Path = args.output
    if output.is_dir() or not output.suffix or (len(files) > 1 and output.suffix.lower() not in WRITTEN_SUFFIXES):
        if output.is_file():
            raise InputError(f"{output.name}: this is a file; name a folder, or a stack that ends in .tif.")
        with scheduler.connect(args.scheduler) as executor, terminal_progress() as progress:
            outcomes = run_batch(
                task, files, output, [".tif", *beside], command="particles", executor=executor, progress=progress
            )
        return report_batch(outcomes, args, _summarise)
    check_output_name(output)
    if args.scheduler:
        raise InputError("A scheduler shares out the files of a batch; give a folder as the output.")
    names = [output.name, *(output.stem + suffix for suffix in beside)]
    stem = output.name.removesuffix(".tif")  # as a batch would have it
    destination = Destination(output.parent, "particles", files, stem, output.name, _unrecorded_side_files(output))
    with saving(destination, names) as result, terminal_progress() as progress:
        summary = task(files, *(result.stage / name for name in names), progress=progress)
    print(f"{files[0].name if len(files) == 1 else f'{len(files)} files'} -> {output.name}: {_summarise(summary)}")
    print_notes(result.notes, "  ")
    return 0


def _unrecorded_side_files(stack: Path) -> OutputReceipt | None:
    """What lies beside a stack that this command wrote, as the stack's own settings show, with no receipt."""
    with suppress(*EXPECTED_FAILURES):
        if "particles" in open_movie(stack).settings:
            return without_digests((), (stack.stem + suffix for suffix in (PICKS_SUFFIX, LEVELLED_SUFFIX)))
    return None


def _summarise(summary: dict[str, Any]) -> str:
    crops = f"{counted(summary['crops'], 'crop')} of {summary['side']} x {summary['side']} pixels"
    line = f"{crops} from {counted(summary['particles'], 'particle')}, picked {summary['picking']}"
    return "\n  ".join(filter(None, [line + assumptions(summary["assumed"]), summary["left_out"], *summary["notes"]]))


def _frames(text: str) -> range:
    first, _, last = text.partition("-")
    frames = range(_FRAME(first), _FRAME(last or first) + 1)
    if not frames:
        raise argparse.ArgumentTypeError(f"must look like 7 or 22-31, got {text}")
    return frames


def _drop(text: str) -> Drop:
    particle, colon, frame = text.partition(":")
    if not particle.isdecimal() or (colon and not frame.isdecimal()):
        raise argparse.ArgumentTypeError(f"must look like 7 or 7:12, got {text}")
    return (whole_number(particle), whole_number(frame)) if colon else whole_number(particle)
