"""`nanoloupe simulate`: a structure or trajectory to a stack of AFM images."""

import argparse
from pathlib import Path

from engine.afm.formats import write_stack
from engine.afm.formats.writer import check_output_name
from engine.afm.scanning import Tip
from engine.afm.simulation import Imaging, simulate
from engine.cli.options import add_scheduler, positive_number, terminal_progress
from engine.cli.structure_options import add_structure_arguments, input_files, specimen_from
from engine.running.scheduler import connect
from engine.storing.files import refuse_overwriting

_DEFAULTS = Imaging()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="STACK.tif")
    add = parser.add_argument_group("microscope").add_argument
    add("--tip-radius", type=float, default=_DEFAULTS.tip.radius_nm, metavar="NM", help="default: %(default)s")
    add("--half-angle", type=float, default=_DEFAULTS.tip.half_angle_deg, metavar="DEG", help="default: %(default)s")
    add("--pixel", type=positive_number, default=_DEFAULTS.pixel_nm, metavar="NM", help="default: %(default)s")
    add("--noise", type=float, default=_DEFAULTS.noise_nm, metavar="NM", help="standard deviation of each height")
    add("--jitter", type=float, default=_DEFAULTS.jitter_nm, metavar="NM", help="that of each frame's x and y")
    add_structure_arguments(parser)
    add_scheduler(parser)


def run(args: argparse.Namespace) -> None:
    check_output_name(args.output)
    refuse_overwriting(input_files(args), [args.output])
    imaging = Imaging(Tip(args.tip_radius, args.half_angle), args.pixel, args.noise, args.jitter, args.seed)
    specimen = specimen_from(args)
    with connect(args.scheduler) as executor, terminal_progress() as progress:
        stack = simulate(specimen, imaging, executor=executor, progress=progress)
    write_stack(stack, args.output)
    frames, rows, columns = stack.heights.shape
    print(*specimen.summary, sep="\n")
    print(
        f"{args.output.name}: {stack.settings['code']}, {frames:,} x {rows} x {columns} at {stack.pixel_nm:g} nm a "
        f"pixel, up to {stack.heights.max():.2f} nm high"
    )
