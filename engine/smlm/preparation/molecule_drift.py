"""Drift without beads, from molecules that blink again at the same place.

Two halves of the field, which share no molecule, each refine a rough curve on their own. How well their curves
agree, and whether each sharpens the other half, says whether the estimate can be trusted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from engine.running.parallel import over_cores
from engine.smlm.preparation.blinks import Blinks, in_some_tiles, tile_lots
from engine.smlm.preparation.curves import Evidence, Knots, fit_curve, subtract_curve, usual_size
from engine.smlm.preparation.jumps import Jump
from engine.smlm.preparation.rough_drift import follow_drift
from engine.smlm.preparation.springs import Pull, close_pairs, closeness, count_lengths, pull_of

_FEWEST_BLINKS = 100  # in each half
_MOST_BLINKS = 400_000
_PAIRS_PER_BLINK, _PAIRS = 12, (500_000, 4_000_000)  # in each half, and the least and most that this is kept to
_FIRST_STAGE_THINNING = 5  # it has fewer pairs, as it only prepares the next
_MOST_STAGES = 6
_LEAST_SHARE = 0.02
FEWEST_REPEATS = CLEAR_SHARPENING = 5.0  # standard deviations
_TRIAL_BLINKS = 5000  # in each half; sharpening that is twice clear in so many is not measured in all
CLEAR_OF_ERROR = 3.0  # a drift of fewer times the error is not tried for its sharpening
_WIDTHS_NM = 48.0 / 2 ** (np.arange(16) / 3)  # of the Gaussian that weighs a pair by its distance
_SAME_WIDTH = 0.7  # a width within this factor is not worth another stage
_SHORT_STEP = 0.45  # widths; over so short a way the springs are as good as linear, and one Newton step is enough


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
    rough = follow_drift(halves, knots.frames)
    one, other = over_cores(lambda k, _: _refine(halves[k], knots, rough), 2, chunk=1)
    width_nm = max(one.width_nm, other.width_nm)
    curve = _step_towards(fit_curve(one.evidence + other.evidence, knots), (one.curve + other.curve) / 2, width_nm)
    size_nm, error_nm = _size(curve, knots, halves[0]), _size(one.curve - other.curve, knots, halves[0]) / 2
    clear = size_nm >= CLEAR_OF_ERROR * error_nm
    sharpening = _sharpening(halves, knots, (other.curve, one.curve), width_nm) if clear else 0.0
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
    dealt = half.take(tiles)

    def take(k: int, _: int) -> Blinks:
        rows = np.flatnonzero(dealt == k)
        return blinks.take(rows[:: 1 + len(rows) // (2 * _MOST_BLINKS)])

    return over_cores(take, 2, chunk=1)


def _size(curve: np.ndarray, knots: Knots, blinks: Blinks) -> float:
    some = slice(None, None, 1 + len(blinks) // 2000)
    return usual_size(knots.at(curve, blinks.frames[some]), blinks.channels[some])


def _most_pairs(blinks: Blinks) -> int:
    return int(np.clip(_PAIRS_PER_BLINK * len(blinks), *_PAIRS))


def _refine(blinks: Blinks, knots: Knots, curve: np.ndarray) -> _HalfFit:
    """Newton steps that draw close pairs together, with a narrower idea of close as the picture sharpens."""
    places, channels, located = blinks.xy, blinks.channels, knots.locate(blinks.frames)
    width_nm = float(_WIDTHS_NM[0])
    for stage in range(_MOST_STAGES):
        most = _most_pairs(blinks) // (1 if stage else _FIRST_STAGE_THINNING)
        order, pairs = close_pairs(subtract_curve(places, *located, curve), channels, width_nm, most)
        places, channels, located = places.take(order, 0), channels[order], (located[0][order], located[1][order])
        for _ in range(2):
            pull = pull_of(subtract_curve(places, *located, curve), pairs, width_nm, located, knots.count)
            evidence, began = _evidence(pull, curve), curve
            curve = _step_towards(fit_curve(evidence, knots, orders=(2,)), curve, width_nm / 2)
            if arrived := np.abs(curve - began).max() < _SHORT_STEP * width_nm:
                break
        best_nm = _best_width(subtract_curve(places, *located, curve), pairs, pull.damping, width_nm)
        if stage and ((arrived and best_nm > _SAME_WIDTH * width_nm) or pull.repeats < FEWEST_REPEATS):
            break
        width_nm = best_nm
    return _HalfFit(curve, evidence, width_nm, pull.repeats)


def _step_towards(target: np.ndarray, curve: np.ndarray, longest_nm: float) -> np.ndarray:
    """Pairs say nothing about shifts much longer than their width."""
    step = target - curve
    return curve + np.clip(step - np.median(step, axis=0), -longest_nm, longest_nm)


def _evidence(pull: Pull, curve: np.ndarray) -> Evidence:
    """What the springs say about the curve.

    Every pair is a spring that adds noise, but only those from one molecule resist a shift. Each mode of the
    curve is therefore trusted by the share of its springs that do.
    """
    # The trace of stiffness that is added stands in for modes that no spring holds.
    trace = 1e-9 * max(pull.stiffness.max(), 1) * np.eye(len(curve))
    stiffness, resistance = pull.stiffness + trace, pull.resistance + 2 * _LEAST_SHARE * trace
    if linalg.lapack.dpotrf(resistance - _LEAST_SHARE * stiffness)[1]:  # some mode has less than the least share
        shares, modes = linalg.eigh(resistance, stiffness, check_finite=False)
        modes = stiffness @ modes
        resistance = modes * np.clip(shares, _LEAST_SHARE, 1) @ modes.T
    root = linalg.cholesky(stiffness, lower=True, check_finite=False)
    solved = linalg.solve_triangular(root, np.hstack([resistance, pull.forces]), lower=True, check_finite=False)
    felt, pulled = solved[:, :-2], solved[:, -2:]
    return Evidence(felt.T @ felt / pull.noise, felt.T @ (felt @ curve + pulled) / pull.noise)


def _best_width(xy: np.ndarray, pairs: np.ndarray, damping: np.ndarray, widest_nm: float) -> float:
    """The width, down to half the present one, that leaves the least variance in the shifts."""
    counts, distances = np.zeros(100), (np.arange(100) + 0.5) * widest_nm / 25
    count_lengths(xy, pairs, damping, 1 + len(pairs) // 50_000, 25 / widest_nm, counts)
    widths = _WIDTHS_NM[(widest_nm >= _WIDTHS_NM) & (0.45 * widest_nm < _WIDTHS_NM)]
    exponents = (distances / widths[:, None]) ** 2 / 2
    resistance = ((1 - exponents) * np.exp(-exponents)) @ counts
    return float(widths[np.argmax(resistance / np.sqrt((distances**2 * np.exp(-2 * exponents)) @ counts + 1e-12))])


def _sharpening(halves: Sequence[Blinks], knots: Knots, curves: Sequence[np.ndarray], width_nm: float) -> float:
    """By how many standard deviations the curves draw the halves' blinks together."""

    def of(parts: Sequence[Blinks]) -> float:
        gains = np.concatenate(over_cores(lambda k, _: _gains(parts[k], knots, curves[k], width_nm), 2, chunk=1))
        return float(gains.sum() / np.sqrt(2 * (gains**2).sum() + 1e-12))

    large = min(map(len, halves)) > 2 * _TRIAL_BLINKS
    if large and (trial := of([in_some_tiles(half, _TRIAL_BLINKS, 2000) for half in halves])) >= 2 * CLEAR_SHARPENING:
        return trial
    return of(halves)


def _gains(blinks: Blinks, knots: Knots, curve: np.ndarray, width_nm: float) -> np.ndarray:
    """How much closer each blink is to the others once `curve` is subtracted."""
    gains = np.zeros(len(blinks))
    for sign, xy in ((-1, blinks.xy), (1, subtract_curve(blinks.xy, *knots.locate(blinks.frames), curve))):
        order, pairs = close_pairs(xy, blinks.channels, width_nm, _most_pairs(blinks))
        gains[order] += sign * np.log(closeness(xy.take(order, 0), pairs, width_nm)[1])
    return gains
