"""`nanoloupe lafm`: sharpen a stack, or each of several, into a localisation AFM map."""

import argparse
import functools
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from engine.afm.formats import open_movie, write_stack
from engine.afm.formats.series import series_files
from engine.afm.formats.writer import WRITTEN_SUFFIXES, check_output_name
from engine.afm.sharpening.export import recorded_map, write_curve, write_peaks
from engine.afm.sharpening.maps import Sharpened, sharpen
from engine.afm.sharpening.methods import drawn_with
from engine.afm.sharpening.resolution import measure_resolution
from engine.afm.sharpening.settings import FINDERS, SharpenSettings
from engine.cli.options import add_scheduler, positive_integer, positive_number, report_batch, terminal_progress
from engine.cli.stack_options import add_stack_options, assumptions, stack_options
from engine.errors import InputError, naming
from engine.running.batch import run_batch
from engine.running.progress import Progress, part, silent
from engine.running.scheduler import connect
from engine.storing.files import refuse_overwriting, writing
from engine.storing.staging import replacing
from engine.wording import counted

if TYPE_CHECKING:
    from engine.afm.structures import Specimen

_SUFFIXES = (".lafm.tif", ".mean.tif", ".frc.csv")
_DEFAULTS = SharpenSettings()


class _Extras(NamedTuple):
    """The files that only a single map has beside it, and the 3D map's options."""

    peaks: Path | None = None
    picture: Path | None = None
    volume: Path | None = None
    voxel_nm: float | None = None
    specimen: "Specimen | None" = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("stacks", nargs="+", type=Path, metavar="STACK", help="frames of one particle each")
    in_folder = ", ".join(f"STEM{suffix}" for suffix in _SUFFIXES)
    add("-o", "--output", type=Path, required=True, metavar="MAP.tif", help=f"or a folder, which gets {in_folder}")
    add("--aligned", action="store_true", help="the frames are aligned already; skip registration")
    add("--symmetry", type=positive_integer, default=_DEFAULTS.symmetry, metavar="N", help="average N equal sectors")
    add("--no-tip-correction", dest="correct_tip", action="store_false", help="map the frames with the tip's faults")
    add = parser.add_argument_group("beside a single map").add_argument
    add("--mean", type=Path, metavar="MEAN.tif", help="write the mean image")
    add("--curve", type=Path, metavar="FRC.csv", help="write the resolution curve")
    add("--peaks", type=Path, metavar="PEAKS.csv", help="write every peak's place and height")
    add(
        "--picture", type=Path, metavar="MAP.png", help="draw the mean image, the map, and its true heights; or as .svg"
    )
    add("--volume", type=Path, metavar="MAP.mrc", help="write the 3D-LAFM map")
    add("--voxel", type=positive_number, metavar="NM", help="its voxels' side (about a quarter of a pixel)")
    add("--structure", type=Path, metavar="FILE", help="fit this structure, and write the 3D map in its coordinates")
    add("--membrane-z", type=float, metavar="NM", help="the structure has a membrane's middle at this z")
    add_scheduler(parser)
    add = parser.add_argument_group("peaks and map").add_argument
    add("--finder", choices=FINDERS, default=_DEFAULTS.finder, help="paper suits frames without noise (%(default)s)")
    add("--threshold", type=float, default=_DEFAULTS.threshold, metavar="K", help="times the noise (%(default)s)")
    add("--expand", type=positive_integer, metavar="N", help="finer pixels (from the data; paper: 3)")
    add("--sigma", dest="sigma_nm", type=positive_number, metavar="NM", help="peak width (from the data; paper: 0.3)")
    add(
        "--smoothing",
        dest="smoothing_nm",
        type=float,
        metavar="NM",
        help="of each frame, a Gaussian's width (from the data)",
    )
    hint = "map the maxima of curvature, which bumps on a slope have too (from the data)"
    add("--shoulders", action=argparse.BooleanOptionalAction, help=hint)
    add("--seed", type=int, default=_DEFAULTS.seed, metavar="N", help="for the start of registration")
    add_stack_options(parser)


def run(args: argparse.Namespace) -> int:
    settings = SharpenSettings(**{field.name: getattr(args, field.name) for field in fields(SharpenSettings)})
    if (args.structure or args.voxel) and not args.volume:
        raise InputError("--structure and --voxel are for the 3D map; add --volume MAP.mrc.")
    if args.membrane_z is not None and not args.structure:
        raise InputError("--membrane-z is for a structure; add --structure FILE.")
    task = functools.partial(sharpen_file, settings=settings, options=stack_options(args))
    if args.output.is_dir() or not args.output.suffix or len(args.stacks) > 1:
        _check_folder(args)
        with connect(args.scheduler) as executor, terminal_progress() as progress:
            outcomes = run_batch(
                task, args.stacks, args.output, _SUFFIXES, command="lafm", executor=executor, progress=progress
            )
        return report_batch(outcomes, args, _summarise)
    outputs, specimen = _checked_files(args), _specimen(args) if args.structure else None
    with replacing(outputs) as staged, terminal_progress() as progress:
        peaks, picture, volume = map(staged.get, (args.peaks, args.picture, args.volume))
        extras = _Extras(peaks, picture, volume, args.voxel, specimen)
        paths = staged[args.output], staged.get(args.mean), staged.get(args.curve)
        summary = task(args.stacks[0], *paths, extras=extras, progress=progress)
    print(f"{args.stacks[0].name} -> {args.output.name}: {_summarise(summary)}")
    return 0


def sharpen_file(
    source: Path,
    map_path: Path,
    mean_path: Path | None,
    curve_path: Path | None,
    *,
    settings: SharpenSettings,
    options: dict[str, Any],
    extras: _Extras | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Read a stack with the `options` of `open_movie`, and write its map and whatever else is named."""
    movie, extras = open_movie(source, **options), extras or _Extras()
    share = 0.25 if extras.volume else 0.5
    with naming(movie.source):
        result = sharpen(movie.read(), settings, progress=part(progress, 0.0, share))
        resolution = measure_resolution(result, part(progress, share, 2 * share))
        of_volume = _write_volume(result, extras, extras.volume, part(progress, 0.5, 1.0)) if extras.volume else ()
    write_stack(lafm := recorded_map(result, resolution), map_path)
    if mean_path:
        write_stack(result.mean, mean_path)
    if curve_path:
        write_curve(resolution, curve_path)
    if extras.peaks:
        write_peaks(result, extras.peaks)
    if extras.picture:
        from engine.figures.sharpening import map_picture
        from engine.storing.stamping import stamped

        with writing(extras.picture) as file:
            file.write(stamped(map_picture(result, extras.picture.suffix.lower()), extras.picture.name, lafm.history))
    counts = {"frames": result.frames_used, "peaks": len(result.peaks)}
    notes = (drawn_with(result.used), *result.stack.notes, *result.notes, *of_volume)
    return {**counts, "resolution": str(resolution), "notes": notes, "assumed": movie.assumed}


def _write_volume(result: Sharpened, extras: _Extras, path: Path, progress: Progress) -> tuple[str, ...]:
    """Returns what to say of it. Fitting and its libraries load only here."""
    from engine.afm.sharpening import lafm_volume, volume_resolution, write_mrc

    placement, notes = None, tuple[str, ...]()
    if specimen := extras.specimen:
        from engine.afm.fitting import Molecule, fit_structure, measured_tip_nm
        from engine.afm.sharpening.placing import placement_on

        tip_nm = measured_tip_nm(result.stack)
        fit = fit_structure(
            result.mean, Molecule.of(specimen), measured_tip_nm=tip_nm, progress=part(progress, 0.0, 0.8)
        )
        placement = placement_on(fit, specimen)
        fitted = f"It is in the coordinates of {specimen.name}, whose fit has a correlation of {fit.score:.3f}."
        stretched = [f"Its heights are stretched, as the tip pressed the molecule down by {fit.pressed:.0%}."]
        notes = (fitted, *stretched * (round(fit.pressed, 2) > 0), *specimen.warnings, *fit.notes)
    volume = lafm_volume(result, voxel_nm=extras.voxel_nm, placement=placement)
    resolution = volume_resolution(result, part(progress, 0.8, 1.0))
    write_mrc(volume.with_resolution(resolution), path)
    size = " × ".join(map(str, volume.density.shape[::-1]))
    return f"3D map: {size} voxels of {volume.voxel_nm:g} nm; {resolution}", *notes


def _specimen(args: argparse.Namespace) -> "Specimen":
    from engine.afm.structures import Preparation, load_specimen

    given = {} if args.membrane_z is None else {"support": "membrane", "membrane_z_nm": args.membrane_z}
    return load_specimen([args.structure], Preparation(**given))


def _check_folder(args: argparse.Namespace) -> None:
    if args.output.is_file() or (args.output.suffix.lower() in WRITTEN_SUFFIXES and not args.output.is_dir()):
        raise InputError(f"{args.output.name}: give a folder for a map of each stack, or one stack and a .tif name.")
    if args.mean or args.curve:
        raise InputError("--mean and --curve are for a single map; a folder gets both without asking.")
    if args.peaks or args.picture or args.volume:
        raise InputError("--peaks, --picture and --volume are for a single map; give one stack and a .tif name.")


def _checked_files(args: argparse.Namespace) -> list[Path]:
    if args.scheduler:
        raise InputError("--scheduler spreads a batch; give a folder as the output.")
    for image in filter(None, (args.output, args.mean)):
        check_output_name(image)
    kinds: list[tuple[Path | None, Sequence[str]]] = [(args.peaks, (".csv",)), (args.volume, (".mrc", ".map"))]
    if args.picture:
        from engine.figures.height_pictures import PICTURE_SUFFIXES  # the figures load only for a picture

        kinds.append((args.picture, PICTURE_SUFFIXES))
    for path, suffixes in kinds:
        if path and path.suffix.lower() not in suffixes:
            raise InputError(f"{path.name}: its name must end in {' or '.join(suffixes)}.")
    outputs = [path for path in (args.output, args.mean, args.curve, args.peaks, args.picture, args.volume) if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("The map and the files beside it each need a name of their own.")
    refuse_overwriting([*series_files(args.stacks[0]), *filter(None, [args.structure])], outputs)
    return outputs


def _summarise(summary: dict[str, Any]) -> str:
    counts = f"{counted(summary['peaks'], 'peak')} in {counted(summary['frames'], 'frame')}"
    return "\n  ".join([f"{counts}{assumptions(summary['assumed'])}; {summary['resolution']}", *summary["notes"]])
