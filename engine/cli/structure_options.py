"""The arguments of every command that starts from a structure."""

import argparse
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.afm import structures
from engine.afm.structures.preparation import EXTRAS, SIDES, Preparation
from engine.cli.options import positive_integer, positive_number

_DEFAULTS = Preparation()


def add_structure_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("structure", metavar="STRUCTURE", help="a PDB, mmCIF, GRO or PSF file, or a PDB code")
    parser.add_argument("trajectories", nargs="*", type=Path, metavar="TRAJECTORY", help="its parts, in order")
    add_preparation_arguments(parser)


def add_preparation_arguments(parser: argparse.ArgumentParser, *, without: Collection[str] = ()) -> None:
    """The options of a `Preparation`. Those in `without`, such as "--frames", stay at its defaults."""

    def add(option: str, **settings: Any) -> None:
        if option not in without:
            group.add_argument(option, **settings)
        else:  # the command may have an option of its own by that name
            default = False if settings.get("action") == "store_true" else settings.get("default")
            fixed[settings.get("dest", option[2:].replace("-", "_"))] = default

    fixed: dict[str, Any] = {}
    parser.set_defaults(fixed_preparation=fixed)
    group = parser.add_argument_group("specimen")
    add("--side", choices=SIDES, default=_DEFAULTS.side, help="default: the side where more protrudes")
    add("--cytoplasm", choices=("top", "bottom"), help="which side of the file faces the cytoplasm")
    add("--frames", type=positive_integer, metavar="N", help="pick N of a trajectory, or sample N around a structure")
    add("--select", dest="selection", default="", metavar="TEXT", help='atoms to scan, such as "chainID A"')
    add("--include", action="append", choices=EXTRAS, default=[], help="scan these too; may be repeated")
    add("--no-assembly", action="store_true", help="scan the file as it is, not its biological assembly")
    add("--unaligned", action="store_true", help="keep the molecule's drift and turning")
    add("--rotate", nargs=3, type=float, default=_DEFAULTS.rotation_deg, metavar=("X", "Y", "Z"), help="in degrees")
    add("--thermal", action="store_true", help="fill a short trajectory out to --frames with thermal motion")
    add("--motion", type=positive_number, default=_DEFAULTS.motion_nm, metavar="NM", help="its size (%(default)s)")
    add("--seed", type=int, default=_DEFAULTS.seed, metavar="N", help="for all that is random")
    group = parser.add_argument_group("support (default: phosphates, else OPM's markers, else flat)")
    add("--membrane-z", type=float, metavar="NM", help="put a membrane's middle at this z of the file")
    add(
        "--membrane-thickness",
        type=positive_number,
        metavar="NM",
        help=f"between its phosphate planes ({_DEFAULTS.membrane_thickness_nm:g})",
    )
    add("--flat", action="store_true", help="rest the whole molecule on a flat support")
    add("--lay-flat", action="store_true", help="the same, turned onto its broadest face")
    add("--face", type=positive_integer, metavar="N", help="the same, on its Nth likeliest stable face")


def input_files(args: argparse.Namespace) -> list[Path]:
    """The files named, for `refuse_overwriting`."""
    return [Path(args.structure), *args.trajectories]


def specimen_from(
    args: argparse.Namespace, default_frames: int | None = None, *, to_hold: bool = False
) -> "structures.Specimen":
    """Load what the arguments name, and print its warnings. `default_frames` is for a single structure."""
    return load_named(args.structure, args.trajectories, preparation_from(args), default_frames, to_hold=to_hold)


def load_named(
    structure: str,
    trajectories: Sequence[Path],
    preparation: Preparation,
    default_frames: int | None = None,
    *,
    to_hold: bool = False,
) -> "structures.Specimen":
    """Load a file or a PDB code, and print its warnings."""
    files, origin = [Path(structure), *trajectories], ""
    if not files[0].exists() and structures.is_pdb_code(structure):
        files[0], origin, _ = structures.fetch_entry(structure)
    if (
        default_frames
        and preparation.frames is None
        and not preparation.thermal
        and structures.count_frames(files) == 1
    ):
        preparation = replace(preparation, frames=default_frames)
    specimen = structures.load_specimen(files, preparation, to_hold=to_hold)
    for warning in filter(None, (origin, *specimen.warnings)):
        print(f"nanoloupe: {specimen.name}: {warning}", file=sys.stderr)
    if specimen.seems_to_lack_membrane:
        print("nanoloupe: to do so, add --membrane-z 0", file=sys.stderr)
    return specimen


def preparation_from(args: argparse.Namespace) -> Preparation:
    asked = argparse.Namespace(**vars(args) | args.fixed_preparation)
    flat = asked.flat or asked.lay_flat or asked.face
    given = asked.membrane_z is not None or asked.membrane_thickness is not None
    if flat and given:
        args.parser.error("choose a membrane or a flat support, not both")
    if asked.face and (asked.lay_flat or asked.side != _DEFAULTS.side):
        args.parser.error("--face decides which side is up; leave out --side and --lay-flat")
    return Preparation(
        side=asked.side,
        cytoplasm=asked.cytoplasm,
        support="flat" if flat else "membrane" if given else "auto",
        membrane_z_nm=asked.membrane_z or _DEFAULTS.membrane_z_nm,
        membrane_thickness_nm=asked.membrane_thickness or _DEFAULTS.membrane_thickness_nm,
        rotation_deg=tuple(asked.rotate),
        lay_flat=asked.lay_flat,
        selection=asked.selection,
        include=tuple(asked.include),
        aligned=not asked.unaligned,
        frames=asked.frames,
        thermal=asked.thermal,
        motion_nm=asked.motion,
        seed=asked.seed,
        assembly=not asked.no_assembly,
        face=asked.face,
    )
