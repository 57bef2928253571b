"""Accuracy and speed of segmentation: the shipped model on fields that it never saw, and training."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from benchmarks import known_cells, known_samples
from benchmarks.scores import aucnpr, cell_f1
from benchmarks.timing import best_time, data_folder, duration, print_table
from engine.smlm import Field, read_field
from engine.smlm.annotation import MEMBRANE, label_mask
from engine.smlm.rendering import Raster
from engine.smlm.segmentation import Model, SegmentSettings, open_model, segment, train
from engine.smlm.segmentation.forest import Forest, learn_from_strokes
from engine.smlm.segmentation.metrics import score
from engine.smlm.segmentation.training import probabilities
from engine.smlm.segmentation.truth import truths
from engine.smlm.simulation import simulate_field

UNTUNED_SEED = 2718


def thinned(field: Field) -> Field:
    return field.take(np.random.default_rng(0).random(len(field)) < 1 / 3)


def tripled(field: Field) -> Field:
    """Each localisation three times, each with an error of 20 nm."""
    more = field.take(np.tile(np.arange(len(field)), 3))
    x, y = (more.xy + np.random.default_rng(0).normal(0, 20, more.xy.shape)).T
    return more.with_columns(x=x, y=y)


CHANGES: dict[str, Callable[[Field], Field]] = {
    "as recorded": lambda field: field,
    "first channel only": lambda field: field.take(field.channels == 0),
    "second channel only": lambda field: field.take(field.channels == 1),
    "a third of the rows": thinned,
    "three times the rows": tripled,
}


def membrane_scores(model: Model, fields: list[Field]) -> tuple[str, str]:
    scores = score(truths(fields, MEMBRANE), probabilities(model, fields), model.threshold)
    return f"{scores['aucnpr']:.3f}", f"{scores['f1']:.3f}"


def cell_rows() -> Iterator[tuple[str, str, str]]:
    made = [known_cells.make(UNTUNED_SEED, index) for index in range(5)]
    fields = [Field(table.assign(true_cell=cell)) for table, cell, _ in made]
    cases = [(name, change, SegmentSettings()) for name, change in CHANGES.items() if "second" not in name]
    for name, change, settings in [
        *cases,
        ("membrane alone", CHANGES["as recorded"], SegmentSettings(outlines="membrane")),
    ]:
        tables = [segment(change(field), settings=settings).table for field in fields]
        scores = [cell_f1(table["true_cell"].to_numpy(), table["cell"].to_numpy()) for table in tables]
        yield name, f"{np.mean(scores):.3f}", f"{min(scores):.3f}"


def _sample_row(name: str, made: list[tuple[pd.DataFrame, np.ndarray, np.ndarray]]) -> tuple[str, ...]:
    """`made` holds each field's table, with its rows' true cells and membrane."""
    fields = [segment(Field(table[["x", "y"]])) for table, _, _ in made]
    pairs = [(field.table, cell, rim) for field, (_, cell, rim) in zip(fields, made, strict=True)]
    f1 = [cell_f1(cell, table["cell"].to_numpy(), smallest=100) for table, cell, _ in pairs if cell.any()]
    rims = [aucnpr(rim, table["membrane_probability"]) for table, _, rim in pairs if rim.any()]
    found = sum(field.history.outcome["cells"] for field in fields)
    scores = (f"{np.mean(each):.3f} ({min(each):.2f})" if each else "" for each in (f1, rims))
    return name, str(len(fields)), str(found), *scores


def sample_rows() -> Iterator[tuple[str, ...]]:
    for name in known_samples.SAMPLES:
        yield _sample_row(name, [known_samples.make(name, 3 * UNTUNED_SEED + index) for index in range(5)])
    yield _sample_row("large-packed, more", [known_samples.make("large-packed", seed) for seed in range(9000, 9010)])
    glasses = (known_samples.Sample(0, 0, 0, 0, 0, (0, 0, density)) for density in (0.02, 0.2, 0.7, 5, 20, 80))
    yield _sample_row(
        "glass, 0.02 to 80 molecules/µm²", [known_samples.make(each, 3 * UNTUNED_SEED) for each in glasses]
    )
    tables = (read_field(path).table for path in sorted((data_folder() / "smlm" / "samples").glob("ecoli_*.csv.gz")))
    yield _sample_row("real E. coli", [(table, table["true_cell"].to_numpy(), np.zeros(1, bool)) for table in tables])


def sparse_fields() -> dict[str, Field]:
    """100,000 rows over 1 mm²."""
    rng, (rods, cell, _) = np.random.default_rng(0), known_samples.make("rods", UNTUNED_SEED)
    apart = rods[["x", "y"]].to_numpy() + rng.uniform(0, 960_000, (cell.max() + 1, 2))[cell]
    layouts = {"at random": rng.uniform(0, 1e6, (100_000, 2)), "in 14 rods on a background": apart[cell > 0]}
    filled = {name: np.vstack([xy, rng.uniform(0, 1e6, (100_000 - len(xy), 2))]) for name, xy in layouts.items()}
    return {f"1 mm², {name}": Field(pd.DataFrame(xy, columns=["x", "y"])) for name, xy in filled.items()}


def speed_rows(test: list[Field], training: list[Field]) -> Iterator[tuple[str, str]]:
    usual = max(test, key=len)
    small, large = (simulate_field(5, size_nm=size).field for size in ((20_000, 20_000), (200_000, 200_000)))
    for name, field in {"20 x 20 µm": small, "50 x 80 µm": usual, "200 x 200 µm": large, **sparse_fields()}.items():
        seconds = best_time(lambda field=field: segment(field), 1 if field is large else 3)
        yield f"Segment {name}, {len(field):,} rows", duration(seconds)

    raster = Raster.covering(usual.bounds, Forest.pixel_nm)
    strokes, marked = np.indices(raster.shape)[0] % 80 < 3, raster.count(usual.xy[label_mask(usual)]) > 0
    paint = best_time(lambda: learn_from_strokes(usual, raster, marked & strokes, strokes).predict(usual), 2)
    yield "Forest from five strokes, and its prediction", duration(paint)

    start = time.perf_counter()
    model = train(sorted(training, key=len)[-3:])
    seconds = time.perf_counter() - start
    yield "Fine-tune on three fields (test AUCNPR {}, F1 {})".format(*membrane_scores(model, test)), duration(seconds)


def main() -> None:
    folder = data_folder() / "smlm" / "membrane"
    test, training = ([read_field(p) for p in sorted((folder / name).glob("*.parquet"))] for name in ("test", "train"))
    shipped = open_model("shipped")
    rows = ((name, *membrane_scores(shipped, list(map(change, test)))) for name, change in CHANGES.items())
    print_table(("Test fields", "AUCNPR", "F1"), rows)
    print_table(("Known cells", "Mean cell F1", "Lowest"), cell_rows())
    print_table(("Sample", "Fields", "Cells", "Cell F1 (lowest)", "AUCNPR (lowest)"), sample_rows())
    print_table(("Work", "Time"), speed_rows(test, training))


if __name__ == "__main__":
    main()
