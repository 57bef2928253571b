import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from benchmarks.bench_states import annexin_errors
from engine.afm import Stack, offload
from engine.afm.registration import Poses, apply_poses, register, registered_mean
from engine.afm.registration.local import register_locally
from engine.afm.registration.resampling import grid_points, sample
from engine.errors import InputError
from tests.afm.particles import TRIMER, planted


@pytest.mark.parametrize(("shape", "pixel_nm"), [((28, 28), 0.45), ((21, 30), 0.7), ((96, 90), 0.15)])
def test_any_turn_and_shift_is_found_to_a_fraction_of_a_pixel(shape, pixel_nm):
    truth = planted([60], turn=180, shift=1.5, wobble=0, noise=0.02, shape=shape, pixel_nm=pixel_nm)
    poses = register(truth.stack)
    assert truth.angle_errors(poses.angle_deg).max() < 0.6
    origins = poses.to_reference(truth.shift_nm, np.arange(60))
    assert np.abs(origins - origins.mean(axis=0)).max() < 0.1 * max(pixel_nm, 0.45)


def test_a_trimers_angles_lie_in_one_sector_about_its_own_axis():
    truth = planted([80], [TRIMER], turn=180, shift=1.0, shape=(32, 32))
    poses = register(truth.stack, symmetry=3)
    assert np.abs(poses.angle_deg).max() <= 60
    assert truth.angle_errors(poses.angle_deg, 3).max() < 3
    assert np.abs(poses.shift_nm - truth.shift_nm).mean() < 0.05


def test_an_aligned_stack_stays_as_it_is():
    poses = register(planted([40], wobble=0, noise=0.01).stack)
    assert np.abs(poses.angle_deg).max() < 0.3
    assert np.abs(poses.shift_nm).max() < 0.02


def test_undoing_poses_agrees_with_scipy():
    stack = planted([1], noise=0).stack
    back = apply_poses(stack, Poses(np.array([30.0]), np.array([[0.9, -0.45]])), fill_nm=0).heights[0]
    # Rows run upwards, so what SciPy calls a positive turn is clockwise here.
    expected = ndimage.rotate(ndimage.shift(stack.heights[0], (1, -2)), 30, reshape=False)
    np.testing.assert_allclose(back, expected, atol=0.04)


def test_the_mean_counts_only_the_frames_that_cover_a_pixel():
    stack = Stack(np.array([np.full((8, 8), 1.0), np.full((8, 8), 3.0)]), 1.0)
    mean = registered_mean(stack, Poses(np.zeros(2), np.array([[0.0, 0], [4, 0]])))
    np.testing.assert_allclose(mean.heights[0], np.tile([2.0] * 4 + [1.0] * 4, (8, 1)), atol=1e-6)


@given(st.lists(st.floats(-180, 180), min_size=6, max_size=6))
def test_poses_compose_and_invert_as_their_action_on_points_does(numbers):
    first, second = (Poses(np.array(numbers[i : i + 1]), np.array([numbers[i + 1 : i + 3]])) for i in (0, 3))
    point, frame = np.array([[1.0, 2.0]]), np.zeros(1, int)
    both = second.after(first).to_reference(point, frame)
    np.testing.assert_allclose(both, first.to_reference(second.to_reference(point, frame), frame), atol=1e-9)
    np.testing.assert_allclose(first.inverse().to_reference(first.to_reference(point, frame), frame), point, atol=1e-9)


def test_the_papers_local_search_gives_poses_in_the_same_terms():
    truth = planted([12], turn=12, shift=0.4, wobble=0, noise=0)
    poses = register_locally(truth.stack, np.arange(12), 0)
    expected = Poses(truth.angle_deg, truth.shift_nm)
    expected = expected.after(expected.take(slice(1)).inverse())
    np.testing.assert_allclose(poses.angle_deg, expected.angle_deg, atol=0.5)
    np.testing.assert_allclose(poses.shift_nm, expected.shift_nm, atol=0.05)


def test_a_frame_with_a_hole_is_named():
    stack = planted([5]).stack
    stack.heights[3, 4, 5] = np.nan
    with pytest.raises(InputError, match=r"Frame 3 .* NaN"):
        register(stack)


def test_the_search_goes_to_a_gpu_and_a_wrong_one_is_dropped(monkeypatch):
    stack, sent = planted([20], turn=180).stack, []
    expected = register(stack).angle_deg
    device = SimpleNamespace(to_device=lambda array: sent.append(array) or array)
    monkeypatch.setitem(sys.modules, "engine.afm.offload.runtime", device)
    monkeypatch.setattr(offload, "_failures", [])
    monkeypatch.setattr(offload, "_checked", set())
    monkeypatch.setattr(offload, "worth_trying", lambda array, work: not offload._failures)
    np.testing.assert_array_equal(register(stack).angle_deg, expected)
    assert sent
    device.to_device = np.zeros_like
    offload._checked.clear()
    with pytest.warns(RuntimeWarning, match="search of angles"):
        np.testing.assert_array_equal(register(stack).angle_deg, expected)


def test_measured_annexin_gets_its_authors_angles(data):
    assert np.median(annexin_errors()) < 2


@pytest.mark.parametrize("points", [1, 5, 8, 37])
def test_sampling_is_exact_on_a_quadratic_and_fills_the_outside(points):
    def surface(x, y):
        return 1 + 0.3 * x - 0.2 * y + 0.1 * x * y + 0.05 * x**2

    stack = Stack(surface(*grid_points((12, 15), 0.5).T).reshape(12, 15), 0.5)
    places = np.random.default_rng(points).uniform(-1.2, 1.2, (points, 2))
    places[2::3] += 9
    fill, poses = -np.arange(points), Poses(np.array([90.0, 0.0]), np.array([[0.1, -0.2], [0, 0]]))
    values, (x, y) = sample(stack, np.zeros(2, int), poses, places, fill), places.T
    np.testing.assert_allclose(values, np.where(x > 5, fill, [surface(0.1 - y, x - 0.2), surface(x, y)]), atol=1e-5)
