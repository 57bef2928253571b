"""States against smooth motion, the use of time, and how sure a state is."""

from dataclasses import fields, replace
from itertools import product

import numpy as np
import pytest
from scipy.stats import chi2, spearmanr

from benchmarks.bench_motion import dwell_error, known_movie, sort_movie
from benchmarks.known_motion import remembering
from benchmarks.scores import state_agreement
from engine.afm import Stack
from engine.afm.examples import example_specimen
from engine.afm.simulation import Imaging, StackAtoms, simulate
from engine.afm.states import ClusterSettings, cluster_frames, markov, with_count
from engine.afm.states.bridges import bridge_evidence
from engine.afm.states.curves import along_curve
from engine.afm.states.kinetics import kinetics
from engine.afm.states.motion import frame_at, motion_density, motion_maps, moving_residues
from engine.afm.states.robustness import tallest_height
from engine.afm.states.sequence import autocorrelation_time
from engine.afm.states.support import state_support
from engine.afm.states.tables import frames_table, rates_table, states_table
from engine.errors import InputError
from engine.figures.motion import density_figure
from tests.afm.bumps import places, spots
from tests.afm.particles import BODY, planted

ALIGNED = ClusterSettings(aligned=True)
ARM_NM = 3.0


def swinging(angle, noise=0.05, seed=0):
    """A body with a lobe on an arm, at these angles in radians."""
    rng, pixels = np.random.default_rng(seed), places((24, 24), 0.5)
    heights = rng.normal(0, noise, (len(angle), 24, 24))
    for place, top in [*BODY, (ARM_NM * np.exp(1j * (angle - 2)), 2.2)]:
        wobble = 0.05 * (rng.normal(size=len(angle)) + 1j * rng.normal(size=len(angle)))
        heights += top * np.exp(-(np.abs(pixels - (place + wobble)[:, None, None]) ** 2) / 1.6)
    return Stack(heights, 0.5, 0.1 * np.arange(len(angle)))


def hopping(frames, dwell, seed=0):
    return np.cumsum(np.random.default_rng(seed).random(frames) < 1 / dwell) % 2


@pytest.fixture(scope="module")
def swing():
    angle = np.random.default_rng(1).uniform(-0.8, 0.8, 800)
    stack = swinging(angle)
    return angle, stack, cluster_frames(stack, ALIGNED)


def test_a_swing_is_one_state_whose_motion_follows_it(swing):
    angle, stack, found = swing
    assert found.count == 1
    assert abs(spearmanr(frames_table(stack, found).motion, angle)[0]) > 0.99
    edges, counts = motion_density(found, 0)
    assert counts.sum() == 800
    assert counts[5:-5].min() > 0.4 * counts.max()
    assert density_figure(edges, counts, found.motion[:5], 0).data[0].y.tolist() == counts.tolist()


@pytest.mark.parametrize("place", [0.1, 0.5, 0.9])
def test_the_maps_and_the_frame_at_a_place_show_the_lobe_there(swing, place):
    angle, stack, found = swing
    expected = 0.77 * (2 * place - 1) * np.sign(spearmanr(found.motion, angle)[0])
    assert angle[frame_at(found, 0, place)] == pytest.approx(expected, abs=0.08)
    lobes = spots(motion_maps(stack, found, 0, place).lafm)
    assert np.abs(lobes - ARM_NM * np.exp(1j * (expected - 2))).min() < 0.3


def test_a_place_or_state_that_does_not_exist_is_refused(swing):
    with pytest.raises(InputError, match="numbered 0 to 0"):
        frame_at(swing[2], 1, 0.5)
    with pytest.raises(InputError, match="must be a number"):
        frame_at(swing[2], 0, np.nan)


def test_stages_cut_from_a_swing_do_not_recur(swing):
    _, stack, found = swing
    support = state_support(stack, with_count(found, 3))
    assert support.recurrence.tolist() == [0, 0, 0]
    assert any("not established" in note for note in support.notes)


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_random_walk_is_one_state_wherever_it_lingers(seed):
    angle = 0.5 * remembering(np.random.default_rng(seed).standard_normal(600), 0.995)
    assert cluster_frames(swinging(angle, seed=seed), replace(ALIGNED, correct_tip=False)).count == 1


def test_copies_of_frames_change_nothing():
    stack = planted([60, 40]).stack
    once, copies = cluster_frames(stack, ALIGNED), np.random.default_rng(0).permutation(np.arange(100).repeat(5))
    again = cluster_frames(stack.take(copies), ALIGNED)
    for name in ("state", "confidence", "motion"):
        np.testing.assert_allclose(getattr(again, name), getattr(once, name)[copies], atol=1e-4)
    assert with_count(again, 3).sizes.sum() == 500
    assert "Copies of other frames: 400" in again.notes[0]
    assert all(getattr(again, field.name) is not None for field in fields(again) if field.name != "left_out")


def test_frames_that_repeat_under_fresh_noise_make_no_states():
    heights = planted([40], wobble=0.15).stack.heights.repeat(10, axis=0)
    heights += np.random.default_rng(0).normal(0, 0.02, heights.shape).astype(np.float32)
    assert cluster_frames(Stack(heights, 0.45), ALIGNED).count == 1


def test_time_keeps_noise_from_making_switches_for_each_of_two_interleaved_particles():
    state = np.column_stack([hopping(700, 25, seed) for seed in (1, 2)])
    stack = swinging(0.6 * state.ravel(), noise=1.5)
    stack = replace(stack, times_s=0.1 * np.arange(700).repeat(2), particles=np.tile([0, 1], 700))
    found, switches = cluster_frames(stack, ALIGNED), np.count_nonzero(np.diff(state, axis=0))
    assert state_agreement(state.ravel(), found.state) > 0.98
    motion = kinetics(stack, found)
    assert motion.transitions.sum() == pytest.approx(switches, rel=0.1)
    dwells_s = np.sort(0.1 * np.bincount(state.ravel()) / (switches / 2))[::-1]
    np.testing.assert_allclose(motion.mean_dwell, dwells_s, rtol=0.15)
    alone = cluster_frames(Stack(np.random.default_rng(0).permutation(stack.heights), 0.5), ALIGNED)
    assert alone.count == 2
    assert not len(alone.moments)


def test_forward_backward_equals_the_sum_over_all_paths():
    rng = np.random.default_rng(0)
    likelihood, chances, shares = rng.random((5, 3)), rng.dirichlet(np.ones(3), 3), rng.dirichlet(np.ones(3))
    steps, posterior, switches = np.array([0.0, 1, 1, 0, 1]), np.zeros((5, 3)), np.zeros((3, 3))
    for path in product(range(3), repeat=5):
        moves = [chances[path[at - 1], path[at]] if steps[at] else shares[path[at]] for at in range(5)]
        weight = np.prod(moves * likelihood[range(5), path])
        posterior[range(5), path] += weight
        for at in np.flatnonzero(steps):
            switches[path[at - 1], path[at]] += weight
    context, counted = markov._forward_backward(likelihood, steps, chances, shares)
    found = context * likelihood
    np.testing.assert_allclose(found / found.sum(axis=1, keepdims=True), posterior / posterior[0].sum())
    np.testing.assert_allclose(counted, switches / posterior[0].sum())


def test_rates_have_exact_intervals_and_too_few_switches_give_a_sentence():
    state = np.tile(np.repeat([0, 1], [30, 10]), 8)
    stack = swinging(0.8 * state)
    rates = rates_table(kinetics(stack, cluster_frames(stack, ALIGNED)))
    np.testing.assert_allclose(rates.rate_per_s, [8 / 24, 7 / 8])
    np.testing.assert_allclose(rates.low_per_s, chi2.ppf(0.025, [16, 14]) / 2 / [24, 8])
    np.testing.assert_allclose(rates.high_per_s, chi2.ppf(0.975, [18, 16]) / 2 / [24, 8])
    short = stack.take(slice(120))
    found = cluster_frames(short, ALIGNED)
    assert "too few switches" in kinetics(short, found).notes[0]
    assert states_table(short, found).mean_dwell_s.isna().all()


def test_a_state_says_what_it_only_follows():
    state = hopping(400, 15)
    stack = swinging(0.8 * state)
    found = cluster_frames(stack, ALIGNED)
    support = state_support(stack, found)
    assert (support.recurrence.tolist(), support.only_follows, support.notes) == ([1, 1], ["", ""], ())

    def follows(stack=stack, **poses):
        return state_support(stack, replace(found, poses=replace(found.poses, **poses))).only_follows[1].split()

    assert follows(replace(stack, times_s=stack.times_s + 100 * state)) == ["time"]
    assert follows(replace(stack, particles=state)) == ["particle"]
    wander = np.random.default_rng(0).uniform(0, 1, 400)
    assert "angle" in follows(angle_deg=180 * (state + wander))
    assert "position" in follows(shift_nm=2 * (np.column_stack([state, state]) + wander[:, None]))
    assert state_support(stack, cluster_frames(stack)).only_follows == ["", ""]  # registered, though it lies still
    taller = swinging(np.zeros(400))
    taller.heights[state == 1] *= 1.2
    assert state_support(taller, cluster_frames(taller, ALIGNED)).only_follows == ["", "size"]


def test_arc_length_on_a_half_circle():
    angle = np.random.default_rng(0).uniform(0, np.pi, 2000)
    points = 10 * np.column_stack([np.cos(angle), np.sin(angle)]).astype(np.float32)
    place, _ = along_curve(points, -points[:, 0], np.eye(2, dtype=np.float32), knots=10, rounds=4)
    assert np.polyfit(angle, place, 1)[0] == pytest.approx(10, rel=0.03)


def test_the_bridge_tells_two_peaks_from_an_even_path_of_the_same_separation():
    rng = np.random.default_rng(0)
    peaks, path = rng.normal(3.6 * (np.arange(4000) % 2) - 1.8), rng.normal(rng.uniform(-3.3, 3.3, 4000), 0.5)
    assert bridge_evidence(peaks, peaks > 0) > 3
    assert bridge_evidence(path, path > 0) < -3


def test_the_autocorrelation_time_of_an_autoregression():
    series = remembering(np.random.default_rng(0).standard_normal((5000, 8)), 0.8)
    assert autocorrelation_time(series) == pytest.approx((1 + 0.8) / (1 - 0.8), rel=0.1)


def test_spikes_do_not_set_the_noise_tests_scale():
    heights = planted([50]).stack.heights
    spiked = heights.copy()
    spiked[np.arange(50), 3, np.arange(50) % 28] = 80
    assert tallest_height(spiked) == pytest.approx(tallest_height(heights), rel=0.01)
    assert tallest_height(heights) == pytest.approx(heights.max(), rel=0.2)


def test_the_opening_of_adenylate_kinase_is_one_motion_of_its_lids():
    specimen, imaging = example_specimen("adk", lay_flat=True), Imaging()
    stack = simulate(specimen, imaging)
    found = cluster_frames(stack, ALIGNED)
    assert found.count == 1
    assert spearmanr(found.motion, np.arange(98))[0] > 0.95
    moving = moving_residues(StackAtoms(specimen, imaging, stack), found, 0)
    numbers = moving.residue.str.split().str[1].astype(int)
    assert (numbers.between(122, 159) | numbers.between(30, 59)).all()  # the LID and NMP domains
    assert moving.moves_nm.min() > 1


@pytest.mark.parametrize("name", ["flat-swing-turning", "two-wells", "slow-noisy", "double-tip"])
def test_secyeg_movies(data, name):
    truth = known_movie(name, 7, 1200)
    stack, found = sort_movie(truth)
    assert found.count == truth["state"].max() + 1
    assert found.tip_corrected == (name == "double-tip")
    if found.count == 1:
        assert abs(spearmanr(found.motion, truth["swing_deg"])[0]) > 0.95
    else:
        assert state_agreement(truth["state"], found.state) > 0.97
        assert dwell_error(truth, stack, found) < 0.15


def test_frames_that_a_ghost_first_turns_upside_down_form_no_state():
    _, found = sort_movie(known_movie("tip-changes", 909))  # 128 of its frames first register 180° off
    assert found.count == 1
