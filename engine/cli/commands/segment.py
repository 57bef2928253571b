"""`nanoloupe segment`: membranes and cells, as columns added to each table."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from engine.cli import model_options
from engine.cli.messages import report_failure
from engine.cli.numbers import positive_number, share
from engine.cli.options import add_scheduler, print_notes, report_batch, terminal_progress
from engine.cli.table_options import add_table_options, table_options
from engine.errors import naming
from engine.running.batch import run_batch, run_each
from engine.running.progress import Progress
from engine.running.scheduler import connect
from engine.smlm.formats import read_field, without_sidecars
from engine.smlm.segmentation.batches import segment_file
from engine.smlm.segmentation.model import Model
from engine.smlm.segmentation.model_files import open_model
from engine.smlm.segmentation.settings import SHIPPED, SegmentSettings
from engine.storing.files import writing
from engine.storing.outputs import Destination, saving
from engine.storing.unrecorded import without_digests
from engine.wording import counted
from engine.workspace.folder import Workspace, default_workspace
from engine.workspace.smlm.models import saved_models

_CELLPOSE = "cellpose-pretrained"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    defaults = SegmentSettings()
    parser.add_argument("tables", nargs="+", type=Path, metavar="TABLE")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="gets STEM.parquet for each")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--model",
        default=SHIPPED,
        metavar="NAME_OR_FILE",
        help=f"shipped (the default), otsu, {_CELLPOSE}, a model file, or the name of a model in the workspace",
    )
    source.add_argument("--to-ilastik", action="store_true", help="write images and labels for Ilastik instead")
    source.add_argument("--from-ilastik", type=Path, metavar="DIR", help="use Ilastik's results for those images")
    parser.add_argument("--threshold", type=share, metavar="P", help="lowest membrane probability (the model's own)")
    parser.add_argument(
        "--outlines",
        choices=("network", "membrane"),
        default=defaults.outlines,
        help="outline cells with the shipped network (the default), or from the model's membrane alone",
    )
    parser.add_argument("--smallest-cell", type=float, metavar="UM2", help="in µm² (to suit the sample's scale)")
    parser.add_argument(
        "--least-confidence",
        type=share,
        default=defaults.least_confidence,
        metavar="P",
        help="a cell under this is doubtful, and is not analysed (%(default)s)",
    )
    parser.add_argument("--regions", type=Path, metavar="FILE", help="take the cells from Fiji ROIs or a label image")
    parser.add_argument(
        "--region-pixel", type=positive_number, metavar="NM", help="their pixel, if the file does not state it"
    )
    parser.add_argument("--export-regions", action="store_true", help="also write STEM.rois.zip and STEM.labels.tif")
    model_options.add_weights(parser, f"Cellpose's LC1 weights, for {_CELLPOSE}")
    add_table_options(parser)
    add_scheduler(parser)


def run(args: argparse.Namespace) -> int:
    if args.to_ilastik:
        return _export_for_ilastik(args)
    if args.weights and args.model != _CELLPOSE:
        args.parser.error(f"--weights goes with --model {_CELLPOSE}; give your own model with --model")
    if args.regions and len(without_sidecars(args.tables)) > 1:
        args.parser.error("--regions belong to one field, so give one table")
    if args.region_pixel is not None and not args.regions:
        args.parser.error("--region-pixel goes with --regions")
    settings = SegmentSettings(args.threshold, args.outlines, args.smallest_cell, args.least_confidence)
    regions, suffixes = None, [".parquet"]
    if args.regions or args.export_regions:
        from engine.smlm.segmentation.exchange import LABEL_SUFFIX, ROI_SUFFIX, read_regions

        regions = read_regions(args.regions, args.region_pixel) if args.regions else None
        suffixes += [ROI_SUFFIX, LABEL_SUFFIX] * args.export_regions
    with connect(args.scheduler) as executor, terminal_progress() as progress:
        read, model = partial(read_field, **table_options(args)), _chosen_model(args, progress)
        task = partial(segment_file, read=read, model=model, settings=settings, regions=regions)
        tables = without_sidecars(args.tables)
        outcomes = run_batch(
            task, tables, args.output, suffixes, command="segment", executor=executor, progress=progress
        )
    return report_batch(outcomes, args, _describe)


def _chosen_model(args: argparse.Namespace, progress: Progress) -> Model:
    if args.from_ilastik:
        from engine.smlm.segmentation.ilastik import open_ilastik

        return open_ilastik([args.from_ilastik])
    if args.model == _CELLPOSE:
        from engine.smlm.segmentation.training import pretrained_cellpose

        model_options.download_if_asked(args, progress)
        return pretrained_cellpose(args.weights)
    return open_model(args.model, saved_models(Workspace(default_workspace())), others=[_CELLPOSE])


def _export_for_ilastik(args: argparse.Namespace) -> int:
    task = partial(_export_table, folder=args.output, options=table_options(args))
    with terminal_progress() as progress:
        outcomes = list(run_each(task, without_sidecars(args.tables), progress=progress))
    for outcome in outcomes:
        if outcome.error is None:
            names, notes = outcome.result()
            print(f"{outcome.item.name} -> {', '.join(names)}")
            print_notes(notes, "  ")
    errors = [outcome.error for outcome in outcomes if outcome.error is not None]
    for error in errors:
        report_failure(error, args.parser)
    return 2 if errors else 0


def _export_table(table: Path, *, folder: Path, options: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Return the names of the files, and notes."""
    from engine.smlm.segmentation.ilastik import exported_name, ilastik_files

    with naming(table.name):
        field = read_field(table, **options)
        files = ilastik_files(field)
        # The names end in the field's identity, so files that have them and no receipt were made from it.
        unrecorded = without_digests((), files)
        destination = Destination(folder, "to-ilastik", [table], exported_name(field), unrecorded=unrecorded)
        with saving(destination, files) as result:
            for name, content in files.items():
                with writing(result.stage / name) as file:
                    file.write(content)
    return list(files), [*field.notes, *result.notes]


def _describe(summary: dict[str, Any]) -> str:
    found = (
        f"{summary['labelled'] / summary['rows']:.0%} of {summary['rows']:,} localisations are {summary['label']}; "
        f"{counted(summary['cells'], 'cell')}, {len(summary['edge_cells'])} cut by the edge."
    )
    return " ".join([found, *summary["notes"]])
