"""Whether two groups of frames are two basins, or two parts of one state or motion.

A better fit with two Gaussians proves nothing, since no state is Gaussian. Nor does a dip along a straight line: among
many features some line makes a step of any bent path. So frames are placed along the curve through both groups, by
arc length. The groups are basins if that path has a deep valley, or if each is no longer than noise makes it and
they are more concentrated than the parts of an evenly filled path can be.
"""

from enum import IntEnum

import numpy as np

from engine.afm.states import thresholds
from engine.afm.states.bridges import bridge_evidence, valley_evidence
from engine.afm.states.curves import along_curve
from engine.afm.states.mixture import chance_gain, ridge
from engine.afm.states.sequence import independent_share, switches_by_jumps

_KNOTS, _ROUNDS = 3, 4


class Verdict(IntEnum):
    SAME = 0
    SUGGESTED = 1
    ESTABLISHED = 2


def separation(gap: np.ndarray, pooled: np.ndarray, count: float) -> float:
    """The length of a gap in standard deviations. Few frames know narrow directions badly, and would find gaps."""
    return float(np.sqrt(gap @ np.linalg.solve(pooled + ridge(pooled, min(len(gap) / count, 1.0)), gap)))


def judge(points: np.ndarray, side: np.ndarray, moments: np.ndarray | None = None) -> Verdict:
    """Test the division of points (frame, feature) by the mask `side`. `moments` is their order in time, if any."""
    fewer = int(min(side.sum(), (~side).sum()))
    if fewer < thresholds.FEWEST_IN_STATE:
        return Verdict.SAME
    centres = np.array([points[~side].mean(axis=0), points[side].mean(axis=0)])
    gap, residuals = centres[1] - centres[0], points - centres[side.astype(int)]
    pooled = residuals.T.astype(np.float64) @ residuals / len(points)

    def metric(floor: float) -> np.ndarray:
        variances, axes = np.linalg.eigh(pooled + ridge(pooled, max(floor, min(len(gap) / len(points), 1.0))))
        return (axes / np.sqrt(variances)).astype(np.float32)

    narrow = metric(thresholds.GAP_FLOOR)
    start = points @ (narrow @ (gap @ narrow))
    worth, worth_along = independent_share(residuals @ narrow, start, side, moments)
    if switches_by_jumps(points @ gap, side, moments):  # whatever drifts does so in both, and did not make them
        worth = worth_along = 1.0
    count, share = worth * len(points), fewer / len(points)
    chance = chance_gain(count, min(len(gap), len(points) // 10)) / count
    if _gain(share, separation(gap, pooled, count)) < chance / 2:
        return Verdict.SAME

    if worth_along * valley_evidence(start, side, thresholds.GAP_DEPTH) > thresholds.VALLEY_EVIDENCE:
        return Verdict.ESTABLISHED
    place, across = along_curve(points, start, metric(thresholds.PATH_FLOOR), knots=_KNOTS, rounds=_ROUNDS)
    low, high = place[~side], place[side]
    width = np.sqrt((low.var() * len(low) + high.var() * len(high)) / len(place)) + 1e-12
    apart = max(high.mean() - low.mean(), 0) / width
    gain = _gain(share, apart) - chance
    # The choice of the groups can itself cut a valley into few frames or a tail, so it must beat chance twice over.
    beats_chance = gain > max(chance, thresholds.VALLEY_GAIN)
    if (
        beats_chance
        and worth_along * valley_evidence(place, side, thresholds.VALLEY_DEPTH) > thresholds.VALLEY_EVIDENCE
    ):
        return Verdict.ESTABLISHED

    noise = np.sqrt(np.linalg.eigvalsh(across.T @ across / len(across))[-1])
    is_compact = max(low.std(), high.std()) < thresholds.WIDEST_OVERLAP * noise
    if not (is_compact and share > thresholds.SMALLEST_SHOULDER and gain > thresholds.OFFERED_GAIN):
        return Verdict.SAME
    fewest = thresholds.FEWEST_IN_STATE
    if apart < thresholds.OVERLAP_ENDS:
        gain += thresholds.BRIDGE_WEIGHT * bridge_evidence(place / width, side) / fewer
        fewest = thresholds.FEWEST_IN_OVERLAP
    if gain > thresholds.OVERLAP_GAIN and worth * fewer >= fewest:
        return Verdict.ESTABLISHED
    return Verdict.SUGGESTED if gain > thresholds.OFFERED_GAIN else Verdict.SAME


def _gain(share: float, apart: float) -> float:
    """The completed likelihood for each frame: what knowing its label saves, less what stating it costs."""
    entropy = -share * np.log(share) - (1 - share) * np.log(1 - share)
    return float(0.5 * np.log1p(share * (1 - share) * apart**2) - entropy)
