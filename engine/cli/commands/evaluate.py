"""`nanoloupe evaluate`: methods side by side on traced tables."""

import argparse
from pathlib import Path

from engine.cli import model_options
from engine.cli.options import add_scheduler, positive_integer, terminal_progress
from engine.cli.table_options import add_table_options
from engine.figures.evaluation_report import FILE_NAMES, evaluation_files
from engine.figures.segmentation import scores_table
from engine.running.scheduler import connect
from engine.smlm.formats import without_sidecars
from engine.smlm.segmentation.evaluation import METHODS, EvaluationSettings, evaluate
from engine.smlm.segmentation.ilastik import open_ilastik
from engine.smlm.segmentation.splits import SPLIT_KINDS
from engine.storing.files import writing
from engine.storing.outputs import Destination, saving
from engine.storing.unrecorded import unrecorded_result
from engine.workspace.folder import Workspace, default_workspace
from engine.workspace.smlm.models import saved_models


def add_arguments(parser: argparse.ArgumentParser) -> None:
    defaults = EvaluationSettings()
    parser.add_argument("tables", nargs="+", type=Path, metavar="TABLE", help="tables with a gt_label column")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="folder for the results")
    parser.add_argument(
        "--methods",
        nargs="+",
        default=defaults.methods,
        metavar="NAME_OR_FILE",
        help=f"saved models, or any of {', '.join(METHODS)} ({' '.join(map(str, defaults.methods))})",
    )
    parser.add_argument("--from-ilastik", type=Path, metavar="DIR", help="also score Ilastik's results in this folder")
    model_options.add_label(parser)
    parser.add_argument(
        "--split", choices=SPLIT_KINDS, default=defaults.split, help="which fields to test on (%(default)s)"
    )
    parser.add_argument("--test-share", type=float, default=defaults.test_share, metavar="SHARE", help="(%(default)s)")
    parser.add_argument("--folds", type=int, default=defaults.folds, metavar="N", help="(%(default)s)")
    parser.add_argument("--steps", type=positive_integer, metavar="N", help="for each network that is trained")
    parser.add_argument("--seed", type=int, default=defaults.seed, metavar="N")
    model_options.add_weights(parser, "Cellpose's LC1 weights")
    add_table_options(parser)
    add_scheduler(parser)


def run(args: argparse.Namespace) -> None:
    methods = (*args.methods, *([open_ilastik([args.from_ilastik])] if args.from_ilastik else []))
    weights = args.weights and args.weights.absolute()
    settings = EvaluationSettings(
        methods, args.label, args.split, args.test_share, args.folds, args.seed, args.steps, weights
    )
    unrecorded = unrecorded_result(args.output, "evaluate", FILE_NAMES)
    destination = Destination(args.output, "evaluate", without_sidecars(args.tables), unrecorded=unrecorded)
    with saving(destination, FILE_NAMES) as result:
        fields, saved = model_options.read_tables(args), saved_models(Workspace(default_workspace()))
        with connect(args.scheduler) as executor, terminal_progress() as progress:
            model_options.download_if_asked(args, progress)
            evaluation = evaluate(fields, settings, saved=saved, executor=executor, progress=progress)
        # Printed first, so that the scores outlast a disk that fills.
        print(scores_table(evaluation).to_string(index=False), *evaluation.notes, sep="\n")
        for name, content in evaluation_files(evaluation, fields).items():
            with writing(result.stage / name) as file:
                file.write(content)
    print(*result.notes, f"The report is {result.folder / 'report.html'}", sep="\n")
