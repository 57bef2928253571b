"""What real movies have: spikes, scars, borders, terraces, and a molecule that is out of sight for a while."""

import numpy as np
import pytest

from engine.afm import Stack, find_particles, level, read_stack, sharpen, write_stack
from engine.afm.formats import Movie
from engine.afm.movies import Crop, ExampleParticle, ParticleSettings, levelled_movie
from engine.afm.movies.spikes import without_spikes
from engine.afm.movies.tracking import follow
from engine.errors import InputError
from tests.afm.surfaces import as_measured, domes

CENTRES = [(18, 20), (60, 30), (35, 62), (76, 74)]
SURFACE = domes(96, CENTRES, width=14, height=4)
Y, X = np.indices((128, 128)) - 63.5


def noisy(surface, noise=0.1, frames=1):
    return np.float32(surface + np.random.default_rng(0).normal(0, noise, (frames, *surface.shape)))


def places(particles):
    return sorted(
        set(zip(*(np.round(particles.picks[name] + 47.5).tolist() for name in ("x_nm", "y_nm")), strict=True))
    )


def test_spikes_and_scars_go_and_nothing_else_changes():
    clean = noisy(SURFACE)
    spoilt = clean.copy()
    spoilt[0, [5, 20, 50], [40, 19, 80]] += [3, 3, -3]  # the second is on a particle
    spoilt[0, 44, 10:50] += 0.8
    spoilt[0, 30, 40:85] += 3  # across a particle
    spoilt[0, 85:87, 5:40] += 2
    spoilt[0, 10, 50:90] -= 1.5
    mended, pixels = without_spikes(Stack(spoilt, 1.0))
    assert np.abs(mended.heights - SURFACE).max() < 0.6
    assert (mended.heights != clean)[spoilt == clean].sum() <= 3
    assert pixels >= (spoilt != clean).sum()


@pytest.mark.parametrize("noise", [0, 0.05, 0.3])
def test_sharp_peaks_cliffs_and_crevices_are_not_spikes(noise):
    peaks = sum(5 * np.exp(-((X - 20.3 * n) ** 2 + (Y + 40.5 - 0.2 * n) ** 2) / (2 * 0.7**2)) for n in range(-2, 3))
    cliffs = 5.0 * (np.hypot(X + 30.5, Y + 0.5) <= 4) + 5.0 * ((abs(X - 20) < 15) & (abs(Y) < 6) & (Y != 0.5))
    fibre = 2 * np.exp(-((Y - 40) ** 2) / 2) * (abs(X) < 40)
    assert without_spikes(Stack(noisy(peaks + cliffs + fibre, noise, 5), 1.0))[1] == 0


def test_crops_have_no_spikes_unless_asked():
    heights = as_measured(SURFACE, frames=3).heights
    heights[1, 22, 16] += 40
    found, kept = (find_particles(Stack(heights, 1.0), ParticleSettings(keep_spikes=keep)) for keep in (False, True))
    assert len(found) == 12 and found.stack().heights.max() < 4.5
    assert any("spikes" in note for note in found.crops.notes)
    assert levelled_movie(Movie.of(Stack(heights, 1.0)), kept.settings, []).read().heights.max() > 40


@pytest.mark.parametrize("example", [None, ExampleParticle(12.5, -17.5)])
def test_a_crop_keeps_positions_and_a_frame_time_gives_times(example):
    heights = as_measured(SURFACE, frames=4).heights
    heights[:, :, :30] += np.random.default_rng(1).normal(0, 30, (4, 96, 30))
    settings = ParticleSettings(crop=Crop(48, 48, -2, -40), frame_time_s=0.25, leave_out=(1,), example=example)
    found = find_particles(Stack(heights, 1.0), settings)
    assert places(found) == [(60, 30), (76, 74)]
    assert found.stack().times_s.tolist() == [0, 0.5, 0.75] * 2
    assert found.settings.example == example
    with pytest.raises(InputError, match="the crop holds 0 x"):
        find_particles(Stack(heights, 1.0), ParticleSettings(crop=Crop(100, 0, 200, 40)))


@pytest.mark.parametrize("blank", [np.nan, 0.0, 300.0])
@pytest.mark.parametrize("rotated", [False, True])
def test_an_alignment_border_changes_no_pick(blank, rotated):
    heights = as_measured(SURFACE, frames=8).heights
    y, x = np.indices(SURFACE.shape) - 47.5
    for frame, image in enumerate(heights):
        turn = np.exp(0.02j * frame * rotated) * (x + 1j * y)
        image[(turn.real < frame - 47) | (turn.real > 47) | (turn.imag > 41 + frame) | (turn.imag < -48)] = blank
    found = find_particles(Stack(heights, 1.0))
    assert not found.left_out and len(found) == 32 and places(found) == sorted(CENTRES)
    crops = found.stack()
    assert crops.usable.all() and crops.heights.min() > -0.6 and crops.heights.max() < 4.5


def test_a_simulations_flat_support_is_no_border():
    found = find_particles(Stack(np.tile(domes(48, [(24, 24)], width=36, height=4), (3, 1, 1)), 1.0))
    assert len(found) == 3 and not found.crops.notes


def test_a_margin_leaves_a_frame_out_only_if_it_cuts_the_particle(tmp_path):
    whole = noisy(domes(32, [(14, 16)], width=16, height=4), frames=40)
    heights = whole.copy()
    for frame, image in enumerate(heights):
        image[: 1 + frame % 4], image[:, -1 - frame % 5 :] = np.nan, np.nan
    heights[7, :, :9] = heights[9, 15:18, 13:16] = np.nan
    write_stack(Movie.of(Stack(heights, 1.0)), tmp_path / "aligned.tif")
    stack = read_stack(tmp_path / "aligned.tif")
    assert np.flatnonzero(~stack.usable).tolist() == [7, 9]
    maps = [sharpen(each).lafm.heights.ravel() for each in (stack, Stack(whole, 1.0).take(stack.usable))]
    assert np.corrcoef(maps)[0, 1] > 0.95


def test_a_particle_that_is_away_for_long_comes_back_as_itself_only_in_its_place():
    both, first, other = np.array([[0.0, 0], [40, 0]]), np.array([[0.0, 0]]), np.array([[0.0, 0], [40, 8]])
    assert follow([both, *[first] * 20, both], reach=10)[-1].tolist() == [0, 1]
    assert follow([both, *[first] * 20, other], reach=10)[-1].tolist() == [0, 2]
    assert follow([both, *[first] * 100, both], reach=10)[-1].tolist() == [0, 2]


def test_the_t1r_movie_has_one_molecule(data):
    found = find_particles(read_stack(data / "afm/stacks/t1r_movie.tif", pixel_nm=0.625, height_unit="nm"))
    assert found.count == 1 and len(found) > 650


def terrace(angle_deg, at=10):
    return ((Y - np.tan(np.radians(angle_deg)) * X - at) / 1.5).clip(0, 1)


SMALL = domes(128, np.random.default_rng(1).uniform(0, 128, (10, 2)), width=12, height=2)
HARD = {
    "a terrace at 1.5 degrees": 3 * terrace(1.5),
    "a falling one at -4 degrees": 3 - 3 * terrace(-4),
    "a low one with particles": terrace(3, -20) + SMALL,
    "stairs": 1.5 * (terrace(3, -32) + terrace(3, 0) + terrace(3, 32)),
    "a narrow tube through every line": 6 * (1 - ((X - 0.1 * Y) / 25) ** 2).clip(0),
    "a wide one": 6 * (1 - ((X - 0.1 * Y) / 48) ** 2).clip(0),
    "a chain of domes": domes(128, [(64 + 25 * np.sin(n), 18 * n) for n in range(8)], width=58, height=5),
}


@pytest.mark.parametrize("name", HARD)
def test_levelling_holds_on(name):
    error = level(as_measured(HARD[name], frames=3)).heights - HARD[name]
    assert np.sqrt(np.mean(error**2, axis=(1, 2))).max() < 0.16  # the noise is 0.1


def test_a_strong_bow_and_a_jump_of_the_tip_are_still_taken_out():
    jump = 3.0 * (Y * 128 + X > 1000)
    error = level(as_measured(SMALL - 5 * (X / 64) ** 2 + jump)).heights[0] - SMALL
    assert np.sqrt(np.mean(np.delete(error, 71, axis=0) ** 2)) < 0.12
