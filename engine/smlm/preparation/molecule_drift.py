"""Drift without beads, from molecules that blink again at the same place.

Two halves of the field, which share no molecule, each refine a rough curve on their own. How well their curves
agree, and whether each sharpens the other half, says whether the estimate can be trusted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np

from engine.running.parallel import over_cores
from engine.smlm.preparation.blinks import Blinks, tile_lots
from engine.smlm.preparation.chains import GrowingGrid
from engine.smlm.preparation.curves import Evidence, Knots, fit_curve, usual_size
from engine.smlm.preparation.jumps import Jump
from engine.smlm.preparation.rough_drift import follow_drift

_FEWEST_BLINKS = 100  # in each half
_MOST_BLINKS = 400_000
_MOST_PAIRS = 4_000_000
_MOST_STAGES = 6
_LEAST_SHARE = 0.02
FEWEST_REPEATS = 5.0
CLEAR_OF_ERROR = 3.0  # a drift of fewer times the error is not tried for its sharpening
_WIDTHS_NM = 48.0 / 2 ** (np.arange(16) / 3)  # of the Gaussian that weighs a pair by its distance
_REACH_IN_WIDTHS = 3.5


@dataclass(frozen=True)
class MoleculeFit:
    """A curve, and the grounds for believing it.

    Attributes
    ----------
    size_nm, error_nm : float
        The drift, and half the difference between the halves' curves, that nine blinks in ten stay under.
    repeats, sharpening : float
        In standard deviations of chance: how many blinks have a close partner, and how much each half's curve
        draws the other half's blinks together (0 for a drift that is not clear of the error).
    """

    knots: Knots
    curve: np.ndarray
    size_nm: float
    error_nm: float
    repeats: float
    sharpening: float


@dataclass(frozen=True)
class _HalfFit:
    curve: np.ndarray
    evidence: Evidence
    width_nm: float
    repeats: float


def fit_molecules(blinks: Blinks, first_frame: int, last_frame: int, jumps: Sequence[Jump] = ()) -> MoleculeFit | None:
    """Fit a curve to blinks in frame order, from which `jumps` were subtracted; None if there are too few."""
    halves = _halves(blinks)
    if min(map(len, halves)) < _FEWEST_BLINKS:
        return None
    knots = Knots.over(first_frame, last_frame, int(np.clip(sum(map(len, halves)) // 50, 16, 200)), jumps)
    # A random order makes the pairs that a crowded cell keeps a fair sample in time.
    shuffled = [half.take(np.random.default_rng(0).permutation(len(half))) for half in halves]
    rough = follow_drift(halves, knots.frames)
    one, other = over_cores(lambda k, _: _refine(shuffled[k], knots, rough), 2, chunk=1)
    width_nm = max(one.width_nm, other.width_nm)
    curve = _step_towards(fit_curve(one.evidence + other.evidence, knots), (one.curve + other.curve) / 2, width_nm)
    basis, channels = knots.basis(halves[0].frames), halves[0].channels
    size_nm, error_nm = usual_size(basis @ curve, channels), usual_size(basis @ (one.curve - other.curve), channels) / 2
    sharpening, swapped = 0.0, (other.curve, one.curve)
    if size_nm >= CLEAR_OF_ERROR * error_nm:
        gains = np.concatenate(over_cores(lambda k, _: _gains(shuffled[k], knots, swapped[k], width_nm), 2, chunk=1))
        sharpening = float(gains.sum() / np.sqrt(2 * (gains**2).sum() + 1e-12))
    return MoleculeFit(knots, curve, size_nm, error_nm, min(one.repeats, other.repeats), sharpening)


def _halves(blinks: Blinks) -> list[Blinks]:
    """Deal square tiles to two halves. A large field gives only some of its tiles, so molecules stay whole."""
    for tile_nm in (4000, 2000, 1000, 500, 250):
        tiles = tile_lots(blinks.xy, tile_nm)
        counts = np.bincount(tiles, minlength=1)
        if counts.max() < min(len(blinks), 2 * _MOST_BLINKS) / 16:
            break
    counts[np.cumsum(counts) - counts > 2 * _MOST_BLINKS] = 0
    half = np.empty(len(counts), np.int8)
    half[np.argsort(-counts, kind="stable")] = (np.arange(len(counts)) + 1) // 2 % 2
    half[counts == 0] = -1
    chosen = [np.flatnonzero(half[tiles] == k) for k in range(2)]
    return [blinks.take(rows[:: 1 + len(rows) // (2 * _MOST_BLINKS)]) for rows in chosen]


def _close_pairs(xy: np.ndarray, channels: np.ndarray, width_nm: float) -> np.ndarray:
    reach_nm = _REACH_IN_WIDTHS * width_nm
    most = int(np.clip(12 * len(xy), _MOST_PAIRS // 8, _MOST_PAIRS))
    for per_cell in (24, 6, 2, 1):
        grid = GrowingGrid(xy, channels, reach_nm)
        pairs, complete = grid.pairs(0, len(xy), reach_nm, per_cell=per_cell, most=most, adding=True)
        if complete:
            break
    return pairs


def _refine(blinks: Blinks, knots: Knots, curve: np.ndarray) -> _HalfFit:
    """Newton steps that draw close pairs together, with a narrower idea of close as the picture sharpens."""
    basis, width_nm = knots.basis(blinks.frames), float(_WIDTHS_NM[0])
    for stage in range(_MOST_STAGES):
        pairs, began = _close_pairs(blinks.xy - basis @ curve, blinks.channels, width_nm), curve
        for _ in range(2):
            xy = blinks.xy - basis @ curve
            damping = _damping(pairs, *_closeness(xy, pairs, width_nm))
            evidence, repeats = _evidence(xy, blinks.frames, pairs, width_nm, damping, knots, curve)
            curve = _step_towards(fit_curve(evidence, knots, orders=(2,)), curve, width_nm / 2)
        best_nm = _best_width(blinks.xy - basis @ curve, pairs, damping, width_nm)
        settled = usual_size(basis @ (curve - began), blinks.channels) < 0.07 * width_nm and best_nm > 0.7 * width_nm
        if stage and (settled or repeats < FEWEST_REPEATS):
            break
        width_nm = best_nm
    return _HalfFit(curve, evidence, width_nm, repeats)


def _step_towards(target: np.ndarray, curve: np.ndarray, longest_nm: float) -> np.ndarray:
    """Pairs say nothing about shifts much longer than their width."""
    step = target - curve
    return curve + np.clip(step - np.median(step, axis=0), -longest_nm, longest_nm)


def _evidence(
    xy: np.ndarray,
    frames: np.ndarray,
    pairs: np.ndarray,
    width_nm: float,
    damping: np.ndarray,
    knots: Knots,
    curve: np.ndarray,
) -> tuple[Evidence, float]:
    """What the pairs say about the curve, and by how many standard deviations they are closer than chance.

    Every pair is a spring that adds noise, but only those from one molecule resist a shift. Each mode of the
    curve is therefore trusted by the share of its springs that do.
    """
    basis = knots.basis(frames)
    forces, held, between = np.zeros_like(xy), np.zeros((2, len(xy))), np.zeros((2, knots.count, knots.count))
    chance = _pull(xy, pairs, width_nm, damping, *knots.locate(frames), forces, held, between)
    springs, resisting = ((basis.T * held[k]) @ basis - between[k] - between[k].T for k in range(2))
    # The trace of stiffness that is added stands in for modes that no spring holds.
    root = np.linalg.cholesky(springs + 1e-9 * max(springs.max(), 1) * np.eye(knots.count))
    inverse = np.linalg.inv(root)
    shares, modes = np.linalg.eigh(inverse @ resisting @ inverse.T)
    felt = root @ modes * np.clip(shares, _LEAST_SHARE, 1)
    pulled = modes.T @ (inverse @ (basis.T @ forces))
    noise = (forces**2).sum() / (2 * held[0].sum() + 1e-12) + 1e-4
    evidence = Evidence(felt @ felt.T / noise, felt @ (felt.T @ curve + pulled) / noise)
    return evidence, float(held[1].sum() / 2 / np.sqrt(chance + 1e-12))


def _best_width(xy: np.ndarray, pairs: np.ndarray, damping: np.ndarray, widest_nm: float) -> float:
    """The width, down to half the present one, that leaves the least variance in the shifts."""
    sample = slice(None, None, 1 + len(pairs) // 100_000)
    distances = np.hypot(*(xy[pairs[sample, 0]] - xy[pairs[sample, 1]]).T)
    counts, edges = np.histogram(distances, 100, (0, 4 * widest_nm), weights=damping[sample])
    widths = _WIDTHS_NM[(widest_nm >= _WIDTHS_NM) & (0.45 * widest_nm < _WIDTHS_NM)]
    distances = (edges[1:] + edges[:-1]) / 2
    exponents = (distances / widths[:, None]) ** 2 / 2
    resistance = ((1 - exponents) * np.exp(-exponents)) @ counts
    return float(widths[np.argmax(resistance / np.sqrt((distances**2 * np.exp(-2 * exponents)) @ counts + 1e-12))])


def _gains(blinks: Blinks, knots: Knots, curve: np.ndarray, width_nm: float) -> np.ndarray:
    """How much closer each blink is to the others once `curve` is subtracted."""
    before, after = (
        _closeness(xy, _close_pairs(xy, blinks.channels, width_nm), width_nm)[1]
        for xy in (blinks.xy, blinks.xy - knots.basis(blinks.frames) @ curve)
    )
    return np.log(after / before)


@numba.njit(cache=True, nogil=True)
def _closeness(xy: np.ndarray, pairs: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian of each pair's distance, and its sum for each point, counting the point itself as 1."""
    weights, totals = np.empty(len(pairs)), np.ones(len(xy))
    for k in range(len(pairs)):
        i, j = pairs[k, 0], pairs[k, 1]
        weights[k] = np.exp(-((xy[i, 0] - xy[j, 0]) ** 2 + (xy[i, 1] - xy[j, 1]) ** 2) / (2 * width * width))
        totals[i] += weights[k]
        totals[j] += weights[k]
    return weights, totals


@numba.njit(cache=True, nogil=True)
def _damping(pairs: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Less say for pairs in a crowd: a spot that blinks a thousand times has a million, but is only one spot."""
    damping = np.empty(len(pairs))
    for k in range(len(pairs)):
        root = np.sqrt((totals[pairs[k, 0]] - weights[k] + 1) * (totals[pairs[k, 1]] - weights[k] + 1))
        damping[k] = 1 / (root * np.sqrt(root))
    return damping


@numba.njit(cache=True, nogil=True)
def _pull(
    xy: np.ndarray,
    pairs: np.ndarray,
    width: float,
    damping: np.ndarray,
    before: np.ndarray,
    share: np.ndarray,
    forces: np.ndarray,
    held: np.ndarray,
    between: np.ndarray,
) -> float:
    """Sum the springs (index 0) and their resistance (1), which averages 0 over chance pairs; return its variance."""
    chance = 0.0
    for k in range(len(pairs)):
        i, j = pairs[k, 0], pairs[k, 1]
        dx, dy = xy[i, 0] - xy[j, 0], xy[i, 1] - xy[j, 1]
        exponent = (dx * dx + dy * dy) / (2 * width * width)
        weight = np.exp(-exponent) * damping[k]
        forces[i, 0] += weight * dx
        forces[i, 1] += weight * dy
        forces[j, 0] -= weight * dx
        forces[j, 1] -= weight * dy
        both = weight, weight * (1 - exponent)
        row, column, late_i, late_j = before[i], before[j], share[i], share[j]
        for kind in range(2):
            held[kind, i] += both[kind]
            held[kind, j] += both[kind]
            early, late = both[kind] * (1 - late_i), both[kind] * late_i
            between[kind, row, column] += early * (1 - late_j)
            between[kind, row, column + 1] += early * late_j
            between[kind, row + 1, column] += late * (1 - late_j)
            between[kind, row + 1, column + 1] += late * late_j
        chance += both[1] ** 2
    return chance
