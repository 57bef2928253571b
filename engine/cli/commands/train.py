"""`nanoloupe train`: a model from traced tables."""

import argparse
from pathlib import Path

from engine.cli import model_options
from engine.cli.options import positive_integer, positive_number, print_notes, terminal_progress
from engine.cli.table_options import add_table_options
from engine.errors import InputError
from engine.smlm.segmentation.architecture import SIZES
from engine.smlm.segmentation.model_files import MODEL_SUFFIX, read_model, write_model
from engine.smlm.segmentation.training import FINE_TUNING_STEPS, FRESH_STEPS, METHODS, TrainSettings, train
from engine.storing.files import refuse_overwriting, writing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    defaults = TrainSettings()
    parser.add_argument("tables", nargs="+", type=Path, metavar="TABLE", help="tables with a gt_label column")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="MODEL", help="such as mine.safetensors")
    parser.add_argument("--method", choices=METHODS, default=defaults.method, help="(%(default)s)")
    model_options.add_label(parser)
    parser.add_argument("--fresh", action="store_true", help="start from random weights, not the shipped U-Net or LC1")
    parser.add_argument("--size", choices=SIZES, default=defaults.size, help="of a U-Net; the paper's starts fresh")
    model_options.add_weights(parser, "start from this U-Net model, or these Cellpose weights")
    parser.add_argument(
        "--steps", type=positive_integer, metavar="N", help=f"({FINE_TUNING_STEPS}, or {FRESH_STEPS} when fresh)"
    )
    parser.add_argument("--model-pixel", type=positive_number, metavar="NM", help="pixel of the images that it sees")
    parser.add_argument("--seed", type=int, default=defaults.seed, metavar="N")
    add_table_options(parser)


def run(args: argparse.Namespace) -> None:
    settings = TrainSettings(
        args.method, args.label, args.fresh, args.size, args.weights, args.steps, args.model_pixel, args.seed
    )
    refuse_overwriting([*args.tables, *filter(None, [args.weights])], [args.output])
    if args.output.is_dir():
        raise InputError(f"{args.output.name}: this is a folder; name the model's file.")
    if args.output.is_file() and args.output.stat().st_size and args.output.suffix != MODEL_SUFFIX:
        try:  # as in `-o fields/*.parquet`, where the model's name was forgotten
            read_model(args.output)
        except InputError as error:
            raise InputError(f"{args.output.name}: this file is not a model; choose another output.") from error
    fields = model_options.read_tables(args)
    # Opened first, so that a place that cannot be written to costs no training.
    with writing(args.output) as file, terminal_progress() as progress:
        model_options.download_if_asked(args, progress)
        model = train(fields, settings, progress=progress)
        write_model(model, file)
    print_notes(model.history.notes if model.history else ())
    print(f"{args.output}: a {model.method} for {model.label}, with threshold {model.threshold:.2f}")
