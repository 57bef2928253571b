import numpy as np
import pytest

from engine.afm import Stack, level, read_stack
from engine.afm.formats import Movie
from engine.afm.movies import Levelling, unusable_frames
from engine.afm.movies.simulation import simulate_movie
from tests.afm.surfaces import as_measured, domes, lattice, patch

SIDE = 160
ROW_OF_DOMES = domes(SIDE, [(x, 80) for x in range(15, 150, 19)], width=16, height=5)
CROWD = domes(SIDE, np.random.default_rng(1).uniform(0, SIDE, (70, 2)), width=16, height=3)
SURFACES = {
    "particles that fill most of some lines": ROW_OF_DOMES,
    "a crowd": CROWD,
    "low particles": 0.08 * ROW_OF_DOMES,
    "a membrane patch with proteins": patch(SIDE, 50, 4) + domes(SIDE, [(70, 70), (95, 90)], width=14, height=2),
    "a membrane with a hole": 4 - patch(SIDE, 28, 4),
    "a crystal with a hole": (4 + lattice(SIDE, 20.0)) * (1 - patch(SIDE, 28, 1)),
    "one particle that fills half of the frame": domes(SIDE, [(80, 80)], width=130, height=8),
    "one that leaves five pixels all round": domes(SIDE, [(79.5, 79.5)], width=150, height=8),
    "bare support": np.zeros((SIDE, SIDE)),
}


@pytest.mark.parametrize("name", SURFACES)
def test_the_support_comes_to_zero_and_nothing_casts_a_shadow(name):
    error = level(as_measured(SURFACES[name], frames=3)).heights - SURFACES[name]
    assert abs(error.mean()) < 0.03
    assert np.abs(error.mean(axis=2)).max() < 0.12  # a shadow would lower whole lines by nanometres
    assert error.std() < 0.11  # the noise is 0.1


@pytest.mark.parametrize("fault", ["twist", "a slope of each line's own"])
def test_the_slope_may_change_from_line_to_line(fault):
    across = np.linspace(-0.5, 0.5, SIDE)
    slopes = 6 * across if fault == "twist" else np.random.default_rng(0).normal(0, 0.5, SIDE)
    error = level(as_measured(CROWD + np.outer(slopes, across))).heights - CROWD
    assert np.sqrt(np.mean(error**2)) < 0.11


@pytest.mark.parametrize("in_rows", [False, True])
def test_a_crowd_that_hides_the_support_casts_no_shadows(in_rows):
    centres = (
        16 * np.indices((11, 11)).reshape(2, -1) if in_rows else np.random.default_rng(2).uniform(0, 160, (2, 150))
    )
    along_x, along_y = np.exp(-((np.arange(SIDE)[:, None] - centres[:, None]) ** 2) / 25)
    surface = 3 * along_y @ along_x.T
    assert (level(as_measured(surface)).heights - surface).std() < 0.2  # levelling by each line's mean gives 0.5


def test_a_lattice_keeps_its_relief_with_its_lowest_parts_at_zero():
    surface = lattice(SIDE, 20.0)
    levelled = level(as_measured(surface, frames=3)).heights
    assert (levelled - surface).std(axis=(1, 2)).max() < 0.13
    assert levelled[:, surface < 0.05].mean() == pytest.approx(0, abs=0.1)


def test_a_noiseless_simulation_is_left_as_it_is():
    np.testing.assert_allclose(level(Stack(CROWD, 1.0)).heights[0], CROWD, atol=0.01)


@pytest.mark.parametrize("gap", [np.s_[50:], np.s_[30:110], np.s_[:, 70:], np.s_[20:70, 30:130]])
def test_a_gap_does_not_tilt_or_raise_what_was_measured(gap):
    heights = as_measured(CROWD).heights
    heights[0][gap] = np.nan
    levelled = level(Movie.of(Stack(heights, 1.0)).read())
    np.testing.assert_array_equal(levelled.missing, np.isnan(heights))
    error = (levelled.heights - CROWD)[~levelled.missing]
    assert abs(error.mean()) < 0.03 and error.std() < 0.12  # the noise is 0.1


def test_without_line_levelling_the_plane_goes_and_the_streaks_stay():
    y, x = np.mgrid[:SIDE, :SIDE]
    streaks = np.where(y % 2, 0.2, -0.2)
    raw = Stack(CROWD + streaks + 0.03 * x - 0.02 * y + 100, 1.0)
    np.testing.assert_allclose(level(raw, Levelling(1, lines=False)).heights[0], CROWD + streaks, atol=0.03)
    assert level(raw, Levelling(0)) is raw


def test_the_tiles_of_a_real_file_come_out_equally_tall(data):
    heights = level(read_stack(data / "afm/stacks/squares_unlevelled_imagej.tif", pixel_nm=1, height_unit="nm")).heights
    assert np.median(heights[heights < 0.5]) == pytest.approx(0, abs=0.01)
    assert np.quantile(heights[heights > 0.5], [0.15, 0.95]) == pytest.approx([1, 1], abs=0.12)


def test_the_last_ten_frames_of_the_sample_movie_are_unusable(data):
    assert list(unusable_frames(read_stack(data / "afm/instruments/hsafm_movie.asd"))) == list(range(22, 32))
    assert unusable_frames(read_stack(data / "afm/instruments/jpk_movie.h5-jpk")) == {}
    assert unusable_frames(read_stack(data / "afm/stacks/annexin_v_hsafm.mat", pixel_nm=0.25)) == {}


def test_each_kind_of_spoilt_frame_is_named():
    movie = simulate_movie(10, 96)
    heights = movie.raw.heights
    heights[1, 60:] = 0
    heights[3] += np.random.default_rng(0).normal(0, 1.5, (96, 96))
    lost = dict.fromkeys(movie.spoilt, "the tip lost the surface")
    assert unusable_frames(movie.raw) == {1: "flat or saturated", 3: "much noisier than the rest", **lost}
    assert unusable_frames(Stack(movie.surface, 1.0)) == {}
