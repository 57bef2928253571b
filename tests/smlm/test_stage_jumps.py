"""Stage jumps that were planted are found, dated and corrected; none is invented; what cannot be told is said."""

import numpy as np
import pytest

from benchmarks.bench_prepare import raw_field
from benchmarks.known_jumps import SCENES, planted, recording, row_errors, with_jumps
from engine.smlm import read_field
from engine.smlm.preparation import PrepareSettings, estimate_drift, prepare
from engine.smlm.simulation import simulate_field
from tests.smlm.patterns import field_of

JUMPS = {90: (-70, 75), 1200: (2500, -3100), 2900: (0, 500)}


def assert_found(drift, jumps, *, frames_off=0, nm_off=10):
    assert [jump.frame for jump in drift.jumps] == pytest.approx(list(jumps), abs=frames_off)
    assert all(jump.earliest <= frame <= jump.latest for jump, frame in zip(drift.jumps, jumps, strict=True))
    np.testing.assert_allclose([jump.shift_nm for jump in drift.jumps], list(jumps.values()), atol=nm_off)


def errors_nm(drift, field, slow, jumps):
    frames = field.table["frame"].to_numpy()
    return row_errors(drift, field, slow[frames] + planted(jumps, frames))


@pytest.mark.parametrize(
    "scene", ["clusters, 10 µm", "100 µm, sparse", "filaments", "channels together", "channels in turn", "4 beads"]
)
def test_jumps_are_dated_to_the_frame_and_the_drift_between_them_is_corrected(scene):
    field, slow = recording(0, **SCENES[scene])
    drift = estimate_drift(with_jumps(field, JUMPS))
    assert_found(drift, JUMPS)
    assert np.median(errors := errors_nm(drift, field, slow, JUMPS)) < 3 and errors.max() < 20
    assert f"3 stage jumps were found from the {drift.source}" in drift.message and "at frame 1,200" in drift.message
    assert drift.source == ("beads" if "beads" in scene else "molecules")


def test_a_jump_that_slow_drift_hides_is_found_once_that_is_known():
    assert_found(estimate_drift(with_jumps(raw_field(0)[0], {1950: (-127, -331)})), {1950: (-127, -331)})


def test_a_small_sparse_field_gives_the_frames_that_remain_possible():
    field, slow = recording(1, **SCENES["3 µm, sparse"] | {"on_frames": 1})
    drift = estimate_drift(with_jumps(field, {1501: (500, 0)}))
    assert_found(drift, {1501: (500, 0)}, frames_off=10)
    assert f"between {drift.jumps[0].earliest:,} and {drift.jumps[0].latest:,}" in drift.message
    assert np.median(errors_nm(drift, field, slow, {1501: (500, 0)})) < 3


@pytest.mark.parametrize("method", ["beads", "molecules"])
def test_beads_and_molecules_each_find_a_jump_and_the_beads_are_still_removed(method):
    truth, jumps = simulate_field(3, size_nm=(16_000, 12_000), raw=True), {2000: (-900, 400)}
    field = with_jumps(truth.field, jumps).with_columns(blink=truth.blink)
    prepared = prepare(field, PrepareSettings(drift=method, remove_beads=True, group=False))
    assert_found(prepared.drift, jumps)
    assert np.quantile(errors_nm(prepared.drift, field, truth.drift_nm, jumps), 0.9) < 4
    assert prepared.field.table["blink"].min() >= 0 and "removal is off" not in prepared.steps[0].message


def test_beads_show_jumps_in_the_first_and_last_frames_and_one_that_is_soon_undone():
    field, _ = recording(2, beads=5, molecules=300)
    jumps = {3: (300, 0), 1500: (0, 800), 1540: (0, -800), 2997: (-150, 0)}
    assert_found(estimate_drift(with_jumps(field, jumps)), jumps)


def test_a_lone_bead_that_hops_is_overruled_by_the_molecules():
    field, slow = recording(0, beads=1)
    hopped = np.zeros(len(field), bool)
    hopped[estimate_drift(field).beads[0].rows] = True
    drift = estimate_drift(field.with_columns(x=field.table["x"] + 700 * (hopped & (field.table["frame"] >= 1000))))
    assert not drift.jumps and errors_nm(drift, field, slow, {}).max() < 10


@pytest.mark.parametrize("filters", [{}, {"photons": (0.2, None)}])
def test_a_bead_that_flickers_leaves_one_row_and_is_mentioned(filters):
    field, _ = recording(0, beads=3, molecules=10)
    field = field.take(field.table["frame"].to_numpy() % 25 > 3)
    field = field.with_columns(photons=np.random.default_rng(0).random(len(field)))
    assert "the result has 3 rows at 3 beads" in prepare(field, PrepareSettings(filters=filters)).steps[0].message


@pytest.mark.parametrize("scene", ["bleaching", "pulsed activation", "190 nm lattice", "fast drift", "1 bead"])
def test_no_jump_is_invented(scene):
    field, slow = recording(3, **SCENES[scene])
    drift = estimate_drift(field)
    assert "jump" not in drift.message and np.median(errors_nm(drift, field, slow, {})) < 3


def test_a_change_of_channel_is_no_jump_and_is_named_as_a_blind_spot():
    field, slow = recording(1, **SCENES["channels in turn"])
    drift = estimate_drift(field)
    assert not drift.jumps and errors_nm(drift, field, slow, {}).max() < 10
    assert "Channels take turns near frame 1,500" in drift.message


def test_random_points_cannot_rule_out_a_jump():
    rng = np.random.default_rng(0)
    drift = estimate_drift(field_of(rng.uniform(0, 2e4, (20_000, 2)), frame=rng.integers(4000, size=20_000)))
    assert not drift.source and "to rule out a stage jump" in drift.message


def test_a_jump_that_cannot_be_measured_is_reported():
    drift = estimate_drift(with_jumps(recording(0)[0], {1500: (40_000, 0)}))
    assert not drift.jumps and "the stage may have jumped there" in drift.message


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        ("oni_codi.parquet", 1200),
        ("thunderstorm_ecoli.csv", 700),
        ("rapidstorm_uncertainty.txt", 1000),
        ("thunderstorm_beads.csv", 100),
    ],
)
def test_a_jump_planted_in_a_real_table(data, name, frame):
    field, jumps = read_field(data / "smlm/formats" / name), {frame: (-1300, 600)}
    assert not estimate_drift(field).jumps
    assert_found(estimate_drift(with_jumps(field, jumps)), jumps, frames_off=3, nm_off=25)


# The second shows only as a steep stretch of the slow curve.
@pytest.mark.parametrize("name", ["C15_EGFR568_EREG647_FOV1", "C15_EREG568_EGFR647_FOV1"])
def test_a_real_jump_that_an_earlier_correction_only_smoothed(data, name):
    field = read_field(data / f"smlm/membrane/test/{name}.parquet")
    (jump,) = estimate_drift(field).jumps
    # The check needs none of the method: count close pairs between the 40 frames on either side.
    before, after = (
        field.xy[field.table["frame"].between(first, first + 39)] for first in (jump.frame - 40, jump.frame)
    )
    offsets = after[:, None] - before
    unmoved, moved = (np.count_nonzero(np.linalg.norm(offsets - at, axis=2) < 60) for at in ((0, 0), jump.shift_nm))
    assert moved > 10 * (unmoved + 1) and jump.length_nm > 250
