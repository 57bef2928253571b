import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal, norm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from engine.afm.examples import example_specimen
from engine.afm.instrument import Artefacts, SecondApex, TipSurface, trace
from engine.afm.methods import methods
from engine.afm.planning import (
    PlanSettings,
    Timing,
    moved_along_mode,
    pair_of,
    pair_of_states,
    plan_experiment,
    shape_of,
    try_plan,
    verdict,
)
from engine.afm.planning.advice import on_timing
from engine.afm.planning.close_up import CloseUp
from engine.afm.planning.difference import best_view
from engine.afm.planning.likelihood import log_likelihoods
from engine.afm.planning.matching import chain_matches
from engine.afm.planning.recording import Raster, record
from engine.afm.planning.superposition import superpose
from engine.afm.planning.timing import visits_right
from engine.afm.scanning import Grid, Tip, scan
from engine.afm.structures import Atoms, Preparation, load_specimen
from engine.afm.tips.morphology import tip_shape
from engine.errors import InputError

TIP = Tip(2.0)
TURN = Rotation.from_euler("xyz", [40, 110, -70], degrees=True).as_matrix()


@pytest.fixture(scope="module")
def enzyme():
    return example_specimen("adk", selection="backbone or name CB")


@pytest.fixture(scope="module")
def closed(enzyme):
    return shape_of(enzyme, range(1))


@pytest.fixture(scope="module")
def opening(enzyme, closed):
    """The plan for closed against open, on one cell."""
    return plan_experiment(pair_of(closed, shape_of(enzyme, range(97, 98))), PlanSettings([2], [1], 0.15))


def lifted(shape, by_nm):
    """A copy whose top 1.2 nm stands higher."""
    z = shape.positions[..., 2:]
    return replace(shape, positions=shape.positions + np.float32([0, 0, by_nm]) * (z > z.max() - 1.2))


def cell(pair, pixel_nm=1.0, noise_nm=0.2, **settings):
    plan = plan_experiment(pair, PlanSettings([TIP.radius_nm], [pixel_nm], noise_nm, **settings))
    return plan.error_rate.item(), plan.frames_needed.item()


def gap(a, b, pixel_nm, side=32):
    first, second = (scan(each.positions, each.radii, TIP, Grid((side, side), pixel_nm)).heights[0] for each in (a, b))
    return (first - second).astype(float)


@pytest.mark.parametrize(("pixel_nm", "noise_nm"), [(0.5, 0.4), (1.0, 0.2), (2.0, 0.5)])
def test_rigid_aligned_shapes_follow_the_closed_form_however_b_lies(closed, pixel_nm, noise_nm):
    other = lifted(closed, 0.1)
    score = np.linalg.norm(gap(closed, other, pixel_nm)) / (2 * noise_nm)
    pair = pair_of(closed, other.moved(TURN, np.array([3, -8, 5])), motion_nm=0)
    error_rate, frames = cell(pair, pixel_nm, noise_nm, aligned=True)
    assert 0.03 < error_rate == pytest.approx(norm.cdf(-score), abs=0.002)
    assert frames == pytest.approx(math.ceil((norm.ppf(0.95) / score) ** 2), rel=0.02)


@pytest.mark.parametrize("pixel_nm", [0.25, 1.0])
@pytest.mark.parametrize("line_noise_nm", [0.0, 0.4])
def test_the_fitted_observer_nears_the_closed_form_as_motion_vanishes(closed, pixel_nm, line_noise_nm):
    asked = {"aligned": True, "artefacts": Artefacts(line_noise_nm=line_noise_nm)}
    exact, fitted = (
        cell(pair_of(closed, lifted(closed, 0.1), motion_nm=nm), pixel_nm, 0.3 / pixel_nm, **asked) for nm in (0, 0.001)
    )
    assert 0.05 < exact[0] == pytest.approx(fitted[0], abs=0.02)
    assert exact[1] == pytest.approx(fitted[1], abs=1)


def test_line_noise_is_weighed_by_its_covariance(closed):
    other, lines = lifted(closed, 0.15), Artefacts(line_noise_nm=0.5)
    plan = plan_experiment(pair_of(closed, other, motion_nm=0), PlanSettings([2], [1], 0.3, 18, True, lines))
    rows = gap(closed, other, 1.0, 12)  # the frame that `simulate` gives
    covariance = 0.3**2 * np.eye(12) + 0.5**2
    score = np.sqrt(np.einsum("ri,ij,rj", rows, np.linalg.inv(covariance), rows)) / 2
    assert plan.error_rate.item() == pytest.approx(norm.cdf(-score), abs=0.005)


def test_with_motion_it_agrees_with_a_discriminant_on_fresh_frames(closed):
    other, random = lifted(closed, 0.25), np.random.default_rng(0)
    frames = []
    for seed, shape in enumerate((closed, other), 7):
        motion, count = shape.thermal_motion(0.1, seed), 3000
        positions = motion.shake(shape.positions, np.zeros(count, int), np.eye(3)[None], range(count))
        positions[..., 2] -= (positions[..., 2] - shape.radii).min(axis=1, keepdims=True)
        images = scan(positions, shape.radii, TIP, Grid((12, 12), 1.0)).heights.reshape(count, -1)
        frames.append(images + random.normal(0, 0.2, images.shape))
    x, y = np.stack(frames, axis=1).reshape(2 * count, -1), np.tile([0, 1], count)
    wrong = 1 - LinearDiscriminantAnalysis().fit(x[:4000], y[:4000]).score(x[4000:], y[4000:])
    pair = pair_of(closed, other)
    assert 0.05 < wrong == pytest.approx(known := cell(pair, aligned=True)[0], abs=0.03)
    assert known - 0.02 < cell(pair)[0] < 0.4


@pytest.mark.parametrize("settings", [{}, {"aligned": True}])
@pytest.mark.parametrize("motion_nm", [0, 0.1])
def test_one_shape_given_twice_is_a_coin(closed, motion_nm, settings):
    again = closed.moved(TURN, np.ones(3))
    assert cell(pair_of(closed, again, motion_nm=motion_nm), 1.5, 0.05, **settings) == (0.5, math.inf)


def test_hydrogens_and_numbering_are_no_difference():
    whole = shape_of(example_specimen("adk"), range(1))
    heavy = whole.take(whole.atoms.elements != "H")
    heavy = replace(heavy, atoms=replace(heavy.atoms, residue_numbers=heavy.atoms.residue_numbers + 500))
    pair = pair_of(whole, heavy, motion_nm=0)
    assert cell(pair, 0.5, 0.01, aligned=True) == (0.5, math.inf) and "hydrogens" in " ".join(pair.notes)


def test_a_missing_loop_counts_unless_only_common_residues_are_asked_for(closed):
    top = closed.atoms.residues[closed.positions[0, :, 2].argmax()]
    cut = closed.take(np.abs(closed.atoms.residues - top) > 4)
    pair = pair_of(closed, cut, motion_nm=0)
    assert "A has 9 residues with no partner in B" in pair.warnings[0] and cell(pair, aligned=True)[0] < 0.3
    assert cell(pair_of(closed, cut, common_only=True), aligned=True) == (0.5, math.inf)


def test_halves_of_a_trajectory_in_equilibrium_are_alike_though_its_frames_are_correlated(closed):
    motion, random = closed.thermal_motion(0.1, 0), np.random.default_rng(1)
    steps = random.standard_normal((1600, len(motion.modes)))
    for frame in range(1, len(steps)):
        steps[frame] = 0.9 * steps[frame - 1] + math.sqrt(1 - 0.9**2) * steps[frame]
    frames = closed.positions + (steps @ motion.modes).reshape(len(steps), -1, 3)[:, motion.residues].astype(np.float32)
    pair = pair_of(*(replace(closed, positions=half[:768]) for half in np.split(frames, 2)))
    assert pair.motions == (None, None) and cell(pair, 0.5, 0.05) == (0.5, math.inf)


def test_subunits_are_paired_by_where_they_lie_and_fitted_on_what_is_rigid(closed):
    turns = [Rotation.from_euler("z", 120 * copy, degrees=True).as_matrix() for copy in range(3)]
    parts = [closed.moved(np.eye(3), np.array([4, 0, 0])).moved(turn, np.zeros(3)) for turn in turns]

    def trimer(parts):
        atoms = [replace(closed.atoms, chains=np.full(len(closed.radii), name)) for name in "ABC"]
        positions = np.hstack([part.positions for part in parts])
        return replace(closed, atoms=Atoms.joined(atoms), positions=positions, radii=np.tile(closed.radii, 3))

    # A tilt of the whole would hide most of so small a rise.
    changed = trimer([parts[0].moved(np.eye(3), np.array([0, 0, 0.15])), parts[2], parts[1]])
    fit = superpose(trimer(parts), changed.moved(TURN, np.ones(3)))
    assert len(fit.apart_nm) == 3 * 214 and fit.apart_nm.max() == pytest.approx(0.15, abs=0.002)
    assert np.median(fit.apart_nm) < 0.002


def test_a_soft_mode_moves_the_furthest_residue_as_asked(closed):
    a, b = pair_of(closed, moved_along_mode(closed, 2, 0.7), motion_nm=0).shapes
    assert np.linalg.norm(a.mean - b.mean, axis=1)[a.backbone].max() == pytest.approx(0.7, abs=0.02)


def test_shapes_that_cannot_be_compared_are_refused(closed):
    membrane = shape_of(example_specimen("yiip"), range(1))
    with pytest.raises(InputError, match="no chain in common"):
        pair_of(closed, membrane)
    inside = membrane.take(membrane.in_membrane)
    with pytest.raises(InputError, match=r"No atom of .* stands above the support"):
        pair_of(membrane, inside, motion_nm=0)


def test_the_side_that_changed_shows_it_best_and_its_residues_are_named():
    membrane = shape_of(example_specimen("yiip", selection="backbone"), range(1))
    other = lifted(membrane, 0.4)
    plan = plan_experiment(pair_of(membrane, other, motion_nm=0), PlanSettings([2], [1], aligned=True))
    close_up = CloseUp(plan.pair, plan.settings, 2, 1)
    assert best_view(close_up.views, 0.2).view.name == "the cytoplasmic side"
    assert close_up.views[1].separation is None  # on that side no backbone protrudes
    difference, moved = close_up.difference(plan), (other.positions != membrane.positions).any(axis=(0, 2))
    assert difference.heights.max() == pytest.approx(0.4, abs=0.01)
    assert {int(site.residue.split()[1]) for site in difference.sites} <= set(membrane.atoms.residue_numbers[moved])
    assert {site.shape for site in difference.sites} == {"B"}


def test_the_likelihood_is_that_of_a_gaussian():
    random = np.random.default_rng(0)
    loadings, lines = random.normal(0, 0.3, (1, 8, 8, 16)).astype(np.float32), random.normal(0, 0.2, (40, 16))
    places = random.integers(0, 7, (2, 40, 2))
    frames, means, weights = random.normal(size=(11, 40)), random.normal(size=(2, 40)), random.uniform(1, 9, (2, 40))
    frames, means, weights, at, lines = (each.astype(np.float32) for each in (frames, means, weights, places, lines))
    found = log_likelihoods(frames, np.tile([0, 1], (11, 1)), means, weights, at, loadings, np.zeros(2, int), lines)
    for pose in (0, 1):
        basis = np.hstack([loadings[0, places[pose, :, 1], places[pose, :, 0]], lines])
        expected = multivariate_normal(means[pose], np.diag(1 / weights[pose]) + basis @ basis.T).logpdf(frames)
        np.testing.assert_allclose(found[:, pose] + np.log(weights[pose] / (2 * np.pi)).sum() / 2, expected, atol=0.01)


@pytest.mark.parametrize("retrace", [False, True])
def test_the_observers_frames_have_the_artefacts_that_a_scan_has(closed, retrace):
    artefacts = Artefacts(0, (60, -30), 80, second_apex=SecondApex(2, -1, 0.7), retrace=retrace)
    fine = scan(closed.positions, closed.radii, TIP, Grid((400, 400), 0.04)).heights
    pose = np.array([[[0.7, 0, 0, 0.3, -0.2]]])
    frame = record(fine, 0.04, np.zeros((1, 1), int), pose, 24, Raster.of(artefacts, 0.8, 0.8))[0]
    lying = closed.moved(Rotation.from_euler("z", 0.7).as_matrix(), np.array([0.3, -0.2, 0]))
    expected = trace(lying.positions, lying.radii, TIP, Grid((24, 24), 0.8), artefacts)
    np.testing.assert_allclose(frame.reshape(expected.shape), expected, atol=0.04)


def test_a_round_tip_given_as_a_shape_gives_the_round_tips_plan(closed):
    trace_only = closed.take(closed.backbone)
    pair = pair_of(trace_only, lifted(trace_only, 0.25))
    surface = TipSurface(tip_shape(TIP, None, 16, 0.25), 0.25)
    as_shape = cell(pair, 1.5, 0.3, artefacts=Artefacts(tip_surface=surface))[0]
    assert 0.05 < as_shape == pytest.approx(cell(pair, 1.5, 0.3)[0], abs=0.04)


def test_a_plan_is_said_tried_and_played(opening):
    assert opening.error_rate.item() < 0.01 < 0.1 < opening.at_noise(3).error_rate.item()
    assert "PeakForce-HIRS-F-B (2 nm) needs one frame on pixels of up to 1 nm" in verdict(opening)
    quiz = CloseUp(opening.pair, opening.settings, 2, 1).quiz(opening)
    assert 0 < quiz.truth.sum() < 10 and (quiz.observer == quiz.truth).all()
    trial = try_plan(opening, 2, 1)
    assert trial.clustering.count == 2 and trial.error_rate < 0.02
    assert "Frames 97 to 97" in (said := methods(trial.stack.history)) and "unknown rotation" in said

    # The states that the sorting found are as far apart as the structures that they came from.
    states = plan_experiment(pair_of_states(trial.stack, trial.clustering), PlanSettings([0.5], [1], 1.5))
    assert states.error_rate.item() == pytest.approx(opening.at_noise(1.5).error_rate.item(), abs=0.06)


def test_visits_called_right_match_a_simulated_record():
    random, lifetime, score = np.random.default_rng(0), 3.0, 0.8
    starts = random.random(200_000)
    frames = np.floor(starts + random.exponential(lifetime, len(starts))) - 1
    right = (frames >= 1) & (score * frames + np.sqrt(frames.clip(0)) * random.standard_normal(len(frames)) > 0)
    assert visits_right(lifetime, score, score) == pytest.approx(right.mean(), abs=0.005)


def test_short_lifetimes_are_best_followed_on_coarser_pixels(closed):
    settings = PlanSettings([2], [0.25, 0.5, 1, 2, 4], 0.3, aligned=True)
    plan = plan_experiment(pair_of(closed, lifted(closed, 0.1), motion_nm=0), settings)
    brief, lasting = Timing(plan, 2, 0.3), Timing(plan, 2, 30)
    assert brief.frame_times_s[2] == pytest.approx(0.2) and brief.best > lasting.best
    endless = Timing(plan, 2, 1e6)
    assert endless.tied == range(len(endless.tied)) and endless.best == 0 and len(brief.tied) == 1
    assert "followed equally well on pixels of 0.25 to" in on_timing(endless) and "best on" in on_timing(brief)
    assert Timing(plan, 2, brief.shortest_lifetimes_s[2]).visits_right[2] == pytest.approx(0.8, abs=0.005)


def test_only_a_real_structure_and_itself_have_anything_in_common_and_then_its_ligands_too(data):
    files = sorted((data / "afm/structures").glob("[125e][akfmnwi]*"))
    shapes = [shape_of(load_specimen(path)) for path in files]
    related = {(a.name, b.name) for a, b in combinations(shapes, 2) if chain_matches(a, b)}
    assert len(shapes) >= 8 and not related
    retinal = next(shape for shape in shapes if shape.name.startswith("1m0l"))
    assert pair_of(retinal, retinal, motion_nm=0).warnings == ()


def test_the_two_crystals_of_adenylate_kinase_are_fitted_on_its_core_domain(data):
    files = "1ake_adk_closed.pdb", "4ake_adk_open.pdb"
    a, b = (shape_of(load_specimen(data / "afm/structures" / name, Preparation())) for name in files)
    fit = superpose(a, b)
    core = a.atoms.residue_numbers[fit.match.a[fit.core]]
    assert len(core) > 80 and not (((core > 33) & (core < 58)) | ((core > 124) & (core < 157))).any()
    assert plan_experiment(pair_of(a, b), PlanSettings([8], [1])).error_rate.item() < 0.01
