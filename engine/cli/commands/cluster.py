"""`nanoloupe cluster`: sort a stack's frames into conformational states."""

import argparse
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from engine.afm.formats import open_movie
from engine.afm.localisation import EXPAND, SIGMA_NM
from engine.afm.states import METHODS, ClusterSettings, cluster_frames, state_maps
from engine.afm.states.export import result_files, write_folder
from engine.afm.states.maps import MIN_CONFIDENCE
from engine.afm.states.robustness import noise_test
from engine.afm.states.settings import NETWORKS, REGISTRATIONS, THRESHOLDS
from engine.cli.options import positive_integer, positive_number, terminal_progress
from engine.cli.stack_options import add_stack_options, assumptions, stack_options
from engine.errors import InputError
from engine.storing.files import from_record, refuse_overwriting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    usual = ClusterSettings()
    parser.add_argument("stack", type=Path, metavar="STACK", help="frames of one particle each")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="folder for tables and maps")
    parser.add_argument("--aligned", action="store_true", help="the frames are aligned already; skip registration")
    parser.add_argument("--method", choices=METHODS, default=usual.method, help="default: %(default)s")
    parser.add_argument("--states", type=positive_integer, metavar="N", help="how many (default: find out)")
    parser.add_argument("--seed", type=int, default=usual.seed, metavar="N", help="default: %(default)s")

    maps = parser.add_argument_group("outputs")
    maps.add_argument(
        "--min-confidence",
        type=_share,
        default=MIN_CONFIDENCE,
        metavar="P",
        help="leave less certain frames out of the maps (default: %(default)s)",
    )
    maps.add_argument("--expand", type=positive_integer, default=EXPAND, metavar="N", help="LAFM: default %(default)s")
    maps.add_argument("--sigma", type=positive_number, default=SIGMA_NM, metavar="NM", help="LAFM: default %(default)s")
    maps.add_argument("--stacks", action="store_true", help="also write each state's registered frames")
    maps.add_argument("--noise-test", action="store_true", help="also sort again with noise added, and compare")

    paper = parser.add_argument_group("the paper's methods")
    paper.add_argument("--network", choices=NETWORKS, default=usual.network, help="default: %(default)s")
    paper.add_argument(
        "--registration", choices=REGISTRATIONS, default=usual.registration, help="all angles (default), or pystackreg"
    )
    for name, (methods, meaning) in THRESHOLDS.items():
        option = f"--{name.replace('_', '-')}"
        text = f"{', '.join(methods)}: {meaning.lower()} this masked SSIM (default: %(default)s)"
        paper.add_argument(option, type=_share, default=getattr(usual, name), metavar="S", help=text)
    add_stack_options(parser)


def run(args: argparse.Namespace) -> None:
    settings = ClusterSettings(**{field.name: getattr(args, field.name) for field in fields(ClusterSettings)})
    if args.output.exists() and not args.output.is_dir():
        raise InputError(f"{args.output.name}: this is a file, and the output must be a folder.")
    movie = open_movie(args.stack, **stack_options(args))
    stack = movie.read()
    with terminal_progress() as progress:
        clustering = cluster_frames(stack, settings, progress=progress)
        noise = noise_test(stack, clustering, progress=progress) if args.noise_test else None
    maps = state_maps(stack, clustering, min_confidence=args.min_confidence, expand=args.expand, sigma_nm=args.sigma)
    files = result_files(stack, clustering, maps, min_confidence=args.min_confidence, stacks=args.stacks, noise=noise)

    outdated = [path for path in _earlier_outputs(args.output) if path.name not in files]
    refuse_overwriting([args.stack], [*(args.output / name for name in files), *outdated])
    write_folder(files, args.output)
    for path in outdated:  # a map of a state that this run does not have would pass for one of its own
        path.unlink()

    shares = ", ".join(f"{share:.1%}" for share in clustering.shares)
    states = "1 state" if clustering.count == 1 else f"{clustering.count} states ({shares})"
    print(f"{args.stack.name} -> {args.output}: {len(stack):,} frames in {states}{assumptions(movie.assumed)}")
    for note in clustering.notes:
        print(note)


def _share(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"must be from 0 to 1, got {text}")
    return value


def _earlier_outputs(folder: Path) -> list[Path]:
    """The files in `folder` that an earlier run recorded as its own."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = from_record((folder / "settings.json").read_bytes())
        return [path for path in folder.iterdir() if "clustering" in record and path.name in record["files"]]
    return []
