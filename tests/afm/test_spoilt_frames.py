"""Frames that the scan spoilt stay out of maps and states, and frames of an unusual molecule stay in."""

import numpy as np
import pytest

from engine.afm import Stack, cluster_frames, read_stack, sharpen
from engine.afm.spoilt_frames import NOISY, SATURATED, TIP_LOST, spoilt_frames
from engine.afm.states import Clustering
from engine.afm.states.tables import frames_table
from engine.workspace.afm.archive import read_archive, write_archive
from tests.afm.particles import planted

REASONS = {**dict.fromkeys(range(10, 22), TIP_LOST), 30: SATURATED, 31: SATURATED, 32: SATURATED, 40: NOISY}


def spoilt_stack():
    truth, rng = planted([70, 30], turn=180), np.random.default_rng(1)
    heights = truth.stack.heights
    heights[10:20, 15:] += 2
    heights[20:22] += rng.normal(0, 1, (2, 28, 1))
    heights[30], heights[31, 14:], heights[32, :20] = 50, 0, 9
    heights[40] += rng.normal(0, 2, (28, 28))
    return truth


def test_spoilt_frames_are_no_state_and_keep_their_rows(tmp_path):
    truth = spoilt_stack()
    write_archive(cluster_frames(truth.stack), tmp_path / "states.npz")
    found = read_archive(Clustering, tmp_path / "states.npz")
    good = np.setdiff1d(range(100), list(REASONS))
    assert found.state[good].tolist() == truth.state[good].tolist()
    table = frames_table(truth.stack, found)
    assert table.left_out[table.state.isna()].to_dict() == REASONS


def test_the_map_is_that_of_the_good_frames():
    stack = spoilt_stack().stack
    result, expected = sharpen(stack), sharpen(stack.take(np.setdiff1d(range(100), list(REASONS))))
    np.testing.assert_allclose(result.lafm.heights, expected.lafm.heights, atol=1e-3)
    assert result.notes[-1].startswith("Left out: 16 of 100 frames")


@pytest.mark.parametrize("noise_nm", [0, 0.05, 0.3])
@pytest.mark.parametrize("side", [12, 31])
def test_no_molecule_is_taken_for_a_fault(side, noise_nm):
    rng, (y, x) = np.random.default_rng(side), np.mgrid[:side, :side] / (side - 1) - 0.5

    def dome(length, width, height, angles):
        along = (x + 1j * y) * np.exp(1j * np.reshape(angles, (-1, 1, 1)))
        return height * np.sqrt(np.clip(1 - (along.real / length) ** 2 - (along.imag / width) ** 2, 0, 1))

    padded = dome(0.25, 0.2, 3, np.zeros(100)) + rng.normal(0, noise_nm, (100, side, side))
    padded[:8, : side // 4] = 0
    assert spoilt_frames(Stack(padded, 0.5)) == {}
    for heights in (
        dome(0.7, 0.12, 4, rng.uniform(0, 7, 200)),  # longer than the frame
        np.concatenate([dome(0.15, 0.15, 1, np.zeros(95)), dome(0.45, 0.25, 6, np.zeros(5))]),  # seldom tall
        np.concatenate([dome(1, 1, 0, np.zeros(90)), dome(0.4, 0.15, 4, np.zeros(10))]),  # seldom there
        np.concatenate([dome(0.55, 0.55, 3, np.zeros(90)), dome(0.2, 0.2, 3, np.zeros(10))]),  # seldom small
    ):
        assert spoilt_frames(Stack(heights + rng.normal(0, noise_nm, heights.shape), 0.5)) == {}


def test_real_movies(data):
    assert list(spoilt_frames(read_stack(data / "afm/instruments/hsafm_movie.asd"))) == list(range(22, 32))
    assert spoilt_frames(read_stack(data / "afm/stacks/annexin_v_hsafm.mat", pixel_nm=0.25)) == {}
