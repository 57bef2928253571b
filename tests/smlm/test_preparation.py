"""Drift, blinks, beads and filters against what was planted."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.bench_prepare import drift_error, raw_field, rms_apart
from engine.errors import InputError
from engine.smlm import read_field
from engine.smlm.preparation import PRESETS, PrepareSettings, estimate_drift, group_blinks, prepare
from engine.smlm.simulation import simulate_field
from tests.smlm.patterns import field_of

AS_READ = PrepareSettings(drift="off", group=False)


@pytest.fixture(scope="module")
def beaded():
    return simulate_field(3, size_nm=(16_000, 12_000), raw=True)


@pytest.mark.parametrize(("index", "required_nm"), [(0, 2), (1, 5)], ids=["channels together", "channels in turn"])
def test_drift_and_blinks_of_a_known_field(index, required_nm):
    field, blinks, drift = raw_field(index)
    before = field.table.copy()
    prepared = prepare(field)
    assert drift_error(prepared.drift.per_frame(), drift) < required_nm
    assert len(prepared.field) == pytest.approx(blinks, rel=0.03)
    assert [(step.rows_in, step.rows_out) for step in prepared.steps] == [
        (len(field), len(field)),
        (len(field), len(prepared.field)),
    ]
    pd.testing.assert_frame_equal(field.table, before)


def test_real_beads_give_their_authors_curve(data):
    drift = estimate_drift(read_field(data / "smlm/formats/bstore_fiducials.dat"))
    theirs = pd.read_csv(data / "smlm/formats/bstore_fiducials_drift.dat")
    assert drift.source == "beads" and drift.per_frame()["frame"].tolist() == theirs["frame"].tolist()
    assert rms_apart(drift.per_frame()[["dx_nm", "dy_nm"]], theirs[["xS", "yS"]]) < 10


def test_a_real_field_that_was_corrected_before_is_left_alone(data):
    field = read_field(data / "smlm/formats/oni_codi.parquet")
    np.testing.assert_array_equal(prepare(field).field.xy, field.xy)


@pytest.mark.parametrize("kind", ["no drift", "no repeats", "few rows", "no frames", "one frame"])
def test_positions_stay_without_drift_or_evidence_and_the_user_is_told(kind):
    rng, still = np.random.default_rng(0), simulate_field(1, size_nm=(16_000, 12_000)).field
    field = {
        "no drift": still,
        "no repeats": field_of(rng.uniform(0, 2e4, (20_000, 2)), frame=rng.integers(4000, size=20_000)),
        "few rows": still.take(np.arange(0, len(still), 300)),
        "no frames": field_of(still.xy),
        "one frame": field_of(still.xy, frame=1),
    }[kind]
    prepared = prepare(field, PrepareSettings(group=False))
    np.testing.assert_array_equal(prepared.field.xy, field.xy)
    assert prepared.steps[0].message.startswith("Positions are unchanged: ")
    assert not prepared.drift.per_frame()[["dx_nm", "dy_nm"]].to_numpy().any()


def test_beads_give_the_drift_and_only_their_surroundings_are_removed(beaded):
    prepared = prepare(beaded.field.with_columns(blink=beaded.blink), PrepareSettings(remove_beads=True, group=False))
    assert prepared.drift.source == "beads" and drift_error(prepared.drift.per_frame(), beaded.drift_nm) < 2
    assert prepared.field.table["blink"].min() >= 0
    assert len(prepared.field) > 0.98 * np.count_nonzero(beaded.blink >= 0)


def test_a_loose_bead_is_outvoted(beaded):
    loose = (beaded.blink < 0) & (np.hypot(*(beaded.field.xy - beaded.beads_nm[0]).T) < 1000)
    field = beaded.field.with_columns(x=beaded.field.table["x"] + loose * beaded.field.table["frame"] / 10)
    assert drift_error(estimate_drift(field).per_frame(), beaded.drift_nm) < 2


@pytest.mark.parametrize(("beads", "stretch"), [(2, 0), (9, 0.002)], ids=["shift", "affine"])
def test_channels_are_aligned_on_beads(beads, stretch):
    rng = np.random.default_rng(1)
    places, molecule = rng.uniform(0, 4e4, (beads, 2)), [[2e4, 3e4]]
    xy = np.vstack([np.repeat(places, 100, axis=0) + rng.normal(0, 3, (100 * beads, 2)), molecule])
    frames = np.arange(len(xy)) % 100
    both = np.vstack([xy, xy * (1 + stretch) + [70, -40]])
    field = field_of(both, frame=np.tile(frames, 2), channel=np.repeat([0, 1], len(xy)))
    aligned = prepare(replace(field, channel_names=("a", "b")), replace(AS_READ, align_channels=True)).field
    np.testing.assert_allclose(aligned.xy, np.vstack([xy, xy]), atol=0.01)


@pytest.mark.parametrize(
    ("apart_nm", "frame", "channel", "blinks"),
    [(60, 12, 0, 1), (60.1, 11, 0, 2), (0, 13, 0, 2), (0, 11, 1, 2), (10, 10, 0, 2)],
)
def test_two_rows_are_one_blink_within_60_nm_and_2_frames_in_one_channel(apart_nm, frame, channel, blinks):
    assert len(group_blinks(field_of([[apart_nm, 0], [0, 0]], frame=[frame, 10], channel=[channel, 0]))) == blinks


def test_a_blink_is_its_rows_weighted_mean_and_keeps_z_and_other_columns():
    columns = {"z": [0.0, 50], "photons": [400.0, 100], "precision": [10.0, 20], "remark": ["first", "second"]}
    (blink,) = group_blinks(field_of([[0, 0], [10, 20]], frame=[4, 6], **columns)).table.to_dict("records")
    assert blink.pop("remark") == "first"
    expected = {"x": 2, "y": 4, "z": 10, "frame": 4, "duration": 3, "photons": 500, "precision": 80**0.5}
    assert blink == pytest.approx(expected)


def test_a_bead_of_100_000_rows_is_one_blink():
    xy = np.random.default_rng(2).normal(0, 3, (100_000, 2))
    assert group_blinks(field_of(xy, frame=np.arange(100_000))).table["duration"].tolist() == [100_000]


def test_the_paper_s_preset_removes_what_the_paper_does():
    good = {"frame": 0, "channel": 0, "photons": 30_000, "sigma": 75, "p_value": 0.01, "precision": 25}
    kept = [{}, *({"frame": frame} for frame in range(4999, 0, -500)), {"sigma": 200}]
    kept += [{"channel": 1, "frame": frame} for frame in (5000, 7000, 9999)]
    removed = [{"photons": 30_001}, {"sigma": 74}, {"sigma": 201}, {"p_value": 0.011}, {"precision": 26}]
    removed += [{"frame": 5000}, {"channel": 1, "frame": 4999}, *({"x": -1e3, "frame": frame} for frame in range(6))]
    rows = pd.DataFrame([{"x": 1e3 * number, "y": 0.0, **good, **row} for number, row in enumerate(kept + removed)])
    field = replace(field_of([]), table=rows, channel_names=("647", "568"))
    prepared = prepare(field, PRESETS["paper"])
    assert prepared.field.table["x"].tolist() == rows["x"][: len(kept)].tolist()
    assert [step.rows_in - step.rows_out for step in prepared.steps] == [0, 1, 1, 1, 2, 1, 1, 5, 1]
    assert len(prepare(field).field) == len(rows) - 5


def test_cropping_and_frame_windows_by_name(beaded):
    settings = replace(AS_READ, crop_nm=(2000, 9000, 1000, 5000), frame_windows={"ligand": (None, 99)})
    expected = beaded.field.table.query("2000 <= x <= 9000 and 1000 <= y <= 5000 and (channel == 0 or frame < 100)")
    pd.testing.assert_frame_equal(prepare(beaded.field, settings).field.table, expected.reset_index(drop=True))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        *(({"group_frames": frames}, "whole number from 1 to") for frames in (10**20, 10**400, 0, 1.5, np.nan)),
        *(({"group_nm": distance}, "grouping distance") for distance in (1e40, 1e-300, -1, np.nan)),
        ({"crop_nm": (0, np.nan, 0, 1)}, "from low to high"),
        ({"filters": {"photons": (1e9, None)}}, "no rows are left after this step: Photons"),
        ({"filters": {"photons": (5, 1)}}, "from low to high"),
        ({"frame_windows": {"actin": (0, 1)}}, "no channel actin; it has Receptor, Ligand"),
    ],
)
def test_impossible_settings_are_named(beaded, changes, cause):
    with pytest.raises(InputError, match=cause):
        prepare(beaded.field, replace(AS_READ, **changes))
