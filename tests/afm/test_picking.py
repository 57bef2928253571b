import pickle
import tempfile
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.ef2_field import PIXEL_NM, ef2_centres_nm
from engine.afm import Stack, find_particles, open_movie, read_stack, write_stack
from engine.afm.formats import movie as movie_module
from engine.afm.movies import ExampleParticle, Levelling, ParticleSettings, level, picking
from engine.afm.movies.simulation import simulate_movie
from engine.afm.movies.tracking import follow
from engine.errors import InputError, MissingSettingError
from tests.afm.surfaces import as_measured, domes, lattice, lattice_points, patch


@pytest.fixture(scope="module")
def simulated():
    return simulate_movie(12, 150, seed=3)


def places(particles):
    return np.column_stack([particles.picks["x_nm"], particles.picks["y_nm"]])


def assert_picked(particles, centres, shape, within=1.0):
    """Each of `centres`, in pixels, is picked once, and nothing else is."""
    apart = cdist(places(particles), np.array(centres) - (np.array(shape[::-1]) - 1) / 2)
    assert sorted(apart.argmin(axis=1)) == list(range(len(centres)))
    assert apart.min(axis=1).max() < within


@pytest.mark.parametrize("by", ["size", "example"])
def test_each_particle_is_followed_through_the_usable_frames(simulated, by):
    clicked = ExampleParticle(*simulated.centres_nm[2, 0] + 1.5, frame=2) if by == "example" else None
    found = find_particles(simulated.raw, ParticleSettings(example=clicked))
    usable = [frame for frame in range(12) if frame not in simulated.spoilt]
    assert (found.settings.method, tuple(found.left_out)) == (by, simulated.spoilt)
    assert found.picks["frame"].tolist() == usable * 6
    apart = np.linalg.norm(places(found)[:, None] - simulated.centres_nm[found.picks["frame"]], axis=2)
    assert apart.min(axis=1).max() < 0.6
    assert np.ptp(apart.argmin(axis=1).reshape(6, -1), axis=1).max() == 0
    np.testing.assert_allclose(found.stack().times_s, found.picks["frame"] * 0.2)


def test_crops_are_the_true_surface_at_whole_pixels():
    centres = [(30, 25), (100, 40), (9, 60)]  # the last one's crop runs over the edge
    surface = domes((80, 130), centres, width=14, height=4)
    found = find_particles(as_measured(surface, noise=0.02), ParticleSettings(box_nm=25))
    assert_picked(found, centres, surface.shape, within=0.1)
    expected = domes(25, [(12, 12)], width=14, height=4)
    np.testing.assert_allclose(found.stack().heights, [expected] * 3, atol=0.1)
    assert found.settings.size_nm == pytest.approx(0.816 * 14, rel=0.05)


def test_picking_by_size_passes_over_pairs_dirt_streaks_and_particles_at_the_edge():
    singles, large = [(20, 20), (60, 25), (100, 20), (140, 30), (25, 70), (140, 75), (25, 135)], [(110, 125)]
    surface = domes(160, [*singles, (70, 75), (81, 75), (2, 100)], width=14, height=3)
    surface += domes(160, large, width=40, height=6) + domes(160, [(60, 110), (110, 60)], width=5, height=2)
    surface[150, 40:70] += 3
    assert_picked(find_particles(as_measured(surface)), singles, surface.shape)
    assert_picked(find_particles(as_measured(surface), ParticleSettings(size_nm=33)), large, surface.shape)


def test_proteins_on_a_membrane_patch_are_measured_from_the_membrane():
    centres = [(60, 65), (100, 62), (80, 85), (58, 102), (103, 100)]
    surface = patch(160, 58, 5) + domes(160, centres, width=14, height=2)
    found = find_particles(as_measured(surface))
    assert_picked(found, centres, surface.shape)
    assert found.picks["base_nm"] == pytest.approx(5, abs=0.1)
    assert np.median(found.stack().heights) == pytest.approx(0, abs=0.1)


def test_particles_only_three_times_as_tall_as_the_noise_are_found():
    centres = [(20 + 41 * i + 7 * (j % 2), 22 + 37 * j + 5 * (i % 3)) for i in range(4) for j in range(4)][::2]
    surface = domes(170, centres, width=20, height=1.5)
    assert_picked(find_particles(as_measured(surface, noise=0.5)), centres, surface.shape, within=2)


def test_one_molecule_that_fills_most_of_each_frame_is_followed():
    surface = np.sqrt(domes(64, [(31, 32)], width=52, height=25))
    found = find_particles(as_measured(surface, frames=3))
    assert (len(found), found.count) == (3, 1)
    assert found.picks["height_nm"] == pytest.approx(5, abs=0.15)


def test_particles_four_pixels_wide_are_found_but_spikes_are_not():
    centres = np.array([(20, 20), (60, 25), (25, 70), (75, 60)])
    surface = domes(96, centres, width=4.6, height=3)
    assert_picked(find_particles(as_measured(surface)), centres, surface.shape)
    with pytest.raises(MissingSettingError, match="no particles stand clear"):
        find_particles(as_measured(domes(96, centres, width=1, height=5)))


def test_a_tall_lump_of_dirt_does_not_set_the_size():
    centres = [(15 + 27 * i + 5 * (i % 2), 18 + 30 * j + 3 * i) for i in range(5) for j in range(2)]
    surface = domes(160, centres, width=12, height=2) + domes(160, [(80, 120)], width=42, height=25)
    assert_picked(find_particles(as_measured(surface)), centres, surface.shape)


def test_the_roughness_of_a_real_support_is_not_picked(data):
    found = find_particles(open_movie(data / "afm/instruments/bruker_fastscan.001"))
    assert len(found) < 8
    assert found.particle_at(0, 19.5, -27.3) is not None  # the one molecule that stands clear


@pytest.mark.parametrize("method", ["size", "example"])
def test_nothing_is_picked_in_or_across_a_gap(method):
    centres = [(30, 30), (90, 30), (130, 60), (40, 100), (100, 130)]
    heights = as_measured(domes(160, centres, width=14, height=3), frames=4).heights
    heights[0, 90:] = heights[1, 27:29] = heights[1, 58:62, 128:132] = heights[2] = heights[3, :, 120:] = np.nan
    found = find_particles(Stack(heights, 1.0), ParticleSettings(method=method, size_nm=11))
    nearest = cdist(places(found) + 79.5, centres)
    assert nearest.min(axis=1).max() < 1
    picked = {frame: sorted(nearest.argmin(axis=1)[found.picks["frame"] == frame]) for frame in (0, 1, 3)}
    assert picked == {0: [0, 1, 2], 1: [3, 4], 3: [0, 1, 3, 4]}
    assert found.left_out == {2: "missing data"}
    assert found.stack().usable.all() and "frames 0-1, 3" in found.stack().notes[0]


def test_frames_that_were_saved_as_left_out_stay_out_and_keep_their_numbers(simulated):
    movie = replace(simulated.raw.take(slice(3)), left_out=np.array(["", "blurred", ""]), movie_frames=np.arange(5, 8))
    found = find_particles(movie, ParticleSettings(keep_unusable=True))
    assert found.left_out == {1: "blurred"}
    assert (set(found.picks["frame"]), set(found.stack().movie_frames)) == ({0, 2}, {5, 7})


def test_noise_has_no_particles():
    with pytest.raises(MissingSettingError, match="no particles stand clear"):
        find_particles(as_measured(np.zeros((150, 150)), frames=4))
    with pytest.raises(InputError, match="no particles of about 12 nm"):
        find_particles(as_measured(np.zeros((150, 150)), frames=4), ParticleSettings(size_nm=12))


def test_an_example_tells_shapes_of_one_size_apart_at_any_angle():
    rods, rings = [(30, 30), (120, 40), (75, 80), (35, 125)], [(80, 28), (25, 78), (125, 120)]
    turns = [np.array([np.cos(angle), np.sin(angle)]) for angle in (0, 0.7, 1.5, 2.4)]
    beads = [centre + step * turn for centre, turn in zip(rods, turns, strict=True) for step in range(-8, 9, 2)]
    surface = domes(150, beads, width=10, height=3)
    surface += (domes(150, rings, width=20, height=5) - domes(150, rings, width=13, height=5)).clip(0)
    for centres in (rods, rings):
        clicked = ExampleParticle(centres[0][0] - 73, centres[0][1] - 75)
        found = find_particles(as_measured(surface), ParticleSettings(example=clicked))
        assert_picked(found, centres, surface.shape, within=1.5)


@pytest.mark.parametrize("square", [False, True])
@pytest.mark.parametrize("clicked", [False, True])
def test_a_drifting_lattice_is_picked_on_its_oligomers(square, clicked):
    shifts = [(2.0 * frame, -1.0 * frame) for frame in range(5)]
    movie = as_measured(np.array([lattice(160, 22.0, shift, square=square) for shift in shifts]), noise=0.3)
    found = find_particles(movie, ParticleSettings(example=ExampleParticle(5.5, 0.5) if clicked else None))
    assert found.on_lattice
    assert found.settings.size_nm == pytest.approx(22, abs=1)
    points = lattice_points(160, 22.0, square=square) - 79.5
    apart = cdist(places(found) - np.array(shifts)[found.picks["frame"]], points)
    assert apart.min(axis=1).max() < 1.5
    assert set(np.flatnonzero(np.abs(points).max(axis=1) < 55)) <= set(apart.argmin(axis=1))
    assert len({*zip(found.picks["particle"], apart.argmin(axis=1), strict=True)}) == found.count


def test_following_bridges_a_gap_and_a_jump_of_the_stage():
    start = np.random.default_rng(0).uniform(-2, 2, (9, 2)) + 30 * np.indices((3, 3)).reshape(2, -1).T
    frames = [
        start,
        start[1:] + 1,
        start[::-1] + np.array([9, 1]),
        np.empty((0, 2)),
        np.vstack([start + np.array([9, 2]), [200, 0]]),
    ]
    numbers = [each.tolist() for each in follow(frames, reach=5)]
    assert numbers == [[*range(9)], [*range(1, 9)], [*range(8, -1, -1)], [], [*range(10)]]


def test_dropped_picks_leave_the_stack(simulated):
    found = find_particles(simulated.raw)
    kept = found.without([1, (4, 0)])
    rows = [row for row in range(60) if row // 10 != 1 and row != 40]
    np.testing.assert_array_equal(kept.stack().heights, found.stack().heights[rows])
    assert kept.stack().particles.tolist() == [row // 10 for row in rows]
    assert kept.stack().movie_frames.tolist() == found.picks["frame"][rows].tolist()
    with pytest.raises(InputError, match="no particle 6"):
        found.without([6])


@pytest.mark.parametrize("method", ["size", "example"])
def test_the_ef2_field(data, method):
    field = read_stack(data / "afm/stacks/ef2_field_nm.tiff", pixel_nm=PIXEL_NM, height_unit="nm")
    apart = cdist(places(find_particles(field, ParticleSettings(method=method))), ef2_centres_nm(data))
    assert (apart.min(axis=0) < 3).mean() >= 0.95
    assert (apart.min(axis=1) < 3).mean() >= 0.95


def test_the_sample_movie_is_annexin_v_and_its_crops_are_threefold(data):
    from scipy.ndimage import rotate

    found = find_particles(open_movie(data / "afm/instruments/hsafm_movie.asd"))
    assert found.settings.size_nm == pytest.approx(17.7, abs=0.7)
    assert len(found) > 300 and found.count < 35 and found.picks["frame"].max() == 21
    mean, middle = found.stack().mean().heights[0], np.s_[10:-10, 10:-10]
    assert np.corrcoef(mean[middle].ravel(), rotate(mean, 120, reshape=False)[middle].ravel())[0, 1] > 0.7


def test_a_long_movie_streams_and_gives_the_same_crops(tmp_path, monkeypatch):
    movie = Stack(np.tile(simulate_movie(8, 96).raw.heights, (12, 1, 1)), 0.6)
    write_stack(movie, tmp_path / "long.tif")
    settings = ParticleSettings(Levelling(1), size_nm=10, method="size", box_nm=30)
    expected = find_particles(movie, settings).stack().heights
    monkeypatch.setattr(picking, "_SURVEYED_PIXELS", 1)
    monkeypatch.setattr(movie_module, "_CHUNK_PIXELS", 2**14)
    with tempfile.TemporaryFile() as spool:
        tracemalloc.start()
        write_stack(find_particles(open_movie(tmp_path / "long.tif"), settings, spool=spool).crops, tmp_path / "a.tif")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < min(movie.heights.nbytes, expected.nbytes) / 2
    np.testing.assert_array_equal(read_stack(tmp_path / "a.tif").heights, expected)


def test_a_job_gets_the_files_name_and_not_its_frames(tmp_path, simulated):
    write_stack(simulated.raw, tmp_path / "movie.tif")
    sent = pickle.dumps(open_movie(tmp_path / "movie.tif"))
    assert len(sent) < 1000
    np.testing.assert_array_equal(level(pickle.loads(sent).read()).heights, level(simulated.raw).heights)
