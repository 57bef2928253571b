from pathlib import Path

import numpy as np
import pandas as pd

from engine.smlm import Field, read_field, write_field
from engine.smlm.annotation import Brush, Tracing, apply_tracing
from engine.smlm.preparation import PrepareSettings, prepare
from engine.smlm.preparation.methods import SENTENCES
from engine.smlm.simulation import simulate_field

SAMPLES = Path(__file__).parents[1] / "samples"


def table(path, rows=6):
    values = np.arange(rows)
    pd.DataFrame({"x [px]": 10.5 * values, "y [px]": values, "frame": values, "photons": values}).to_csv(path)
    return path


def test_a_prepared_renamed_or_converted_table_is_the_same_recording(tmp_path):
    field = read_field(table(tmp_path / "cells.csv"), pixel_nm=100)
    prepared = prepare(field, PrepareSettings(crop_nm=(0, 3000, 0, 3000))).field
    write_field(apply_tracing(prepared, Tracing([Brush([(0, 0)], 50, "nucleus")])), tmp_path / "other name.parquet")
    traced = read_field(tmp_path / "other name.parquet")
    assert (traced.history.caption, traced.history.origins) == ("read → prepared → traced", field.history.origins)
    assert (traced.label_map[2], "nucleus" in traced.unfinished, traced.settings) == ("nucleus", True, {})

    field.table[::-1].rename(columns={"x": "x [nm]", "y": "y [nm]"}).to_parquet(tmp_path / "converted.parquet")
    (origin,) = field.history.origins
    rescaled = read_field(tmp_path / "cells.csv", pixel_nm=130)
    for same in (read_field(tmp_path / "converted.parquet"), rescaled, Field(field.table)):
        assert same.history.origins[0].digests & origin.digests
    assert rescaled.history.key != field.history.key
    assert not read_field(table(tmp_path / "b.csv", 7), pixel_nm=100).history.origins[0].digests & origin.digests


def test_a_table_of_format_1_gives_its_steps_to_its_history():
    field = read_field(next(SAMPLES.glob("workspace-1/fields/simulated-2/prepared-*")))
    assert (field.history.caption, field.history.simulated, field.settings) == ("simulated → prepared", True, {})
    assert field.history.origins[0].id == simulate_field(1).field.history.origins[0].id
    assert field.label_map == {0: "background", 1: "membrane"}
    assert SENTENCES["prepared"]([field.history]).startswith("No drift was subtracted; the field was cropped")


def test_the_methods_say_what_was_done_and_not_what_was_only_asked(tmp_path):
    fields = [read_field(table(tmp_path / f"{rows}.csv", rows), pixel_nm=100) for rows in (6, 7)]
    filters = {"photons": (2, None), "sigma": (75, 200)}
    prepared = [
        prepare(field, PrepareSettings(drift="off", align_channels=True, filters=filters, group=group)).field
        for field, group in zip(fields, (True, False), strict=True)
    ]
    traced = apply_tracing(prepared[0], Tracing([Brush([(2100, 200)], 50)]))
    assert SENTENCES["read"]([field.history for field in fields]).endswith(
        "13 localisations). The camera pixel was 100 nm."
    )
    assert SENTENCES["prepared"]([field.history for field in prepared]) == (
        "No drift was subtracted; photon counts from 2 were kept; localisations within 60 nm and at most 2 frames "
        "apart were merged into one blink (1 of 2 fields). This left 9 of 13 localisations."
    )
    assert SENTENCES["traced"]([traced.history]) == (
        "Labels were traced in 1 field (1 stroke); of 4 localisations, this marked 1 as membrane. "
        "The tracing of 1 field had not been marked as done."
    )


def test_a_simulated_field_repeats_and_its_truth_fits_its_rows():
    first, again = (simulate_field(3, size_nm=(20_000, 15_000), raw=True) for _ in range(2))
    pd.testing.assert_frame_equal(first.field.table, again.field.table)
    assert first.cell[first.membrane].min() >= 1
    beads = first.field.take(first.blink < 0)
    still = beads.xy - first.drift_nm[beads.table["frame"]]
    assert np.linalg.norm(still[:, None] - first.beads_nm, axis=2).min(axis=1).mean() < 5
