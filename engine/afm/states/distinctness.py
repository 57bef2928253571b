"""Whether two groups of frames are two states, or two parts of one.

A single state is never Gaussian: as other atoms come to touch the tip, it grows tails. So a better fit with two
Gaussians proves nothing. Two groups count as states if the density dips between them, or if they overlap too much
for a dip to show and yet stand well apart, measured against the molecule's ordinary motion.
"""

from dataclasses import dataclass

import numpy as np

from engine.afm.states.mixture import chance_gain, ridge, spread

FEWEST_FRAMES = 5
DIP_EVIDENCE = 6.0  # log likelihood ratio; one in about 4,000 for each place that is tried
DIP_DEPTH = 0.85  # a dip counts from this share of the lower peak, so that long stacks do not split on ripples
OVERLAP_ENDS = 6.5  # standard deviations; further apart than this, two states would show a dip
NARROWEST = 0.25  # the tails of a state lie in directions with less than this share of its spread
LABEL_COST = 1.2
SMALLEST_SHOULDER = 0.07  # of the frames; smaller bumps beside a state are as often its tail
# A tail's mean lies up to this many of its own standard deviations past its start; further if it is wide.
TAIL_EXCESS, WIDE_TAIL_EXCESS = 1.4, 1.5


@dataclass(frozen=True)
class Contrast:
    """`separation` is the distance between the means, in pooled standard deviations."""

    separation: float
    dips: bool
    stands_apart: bool


def contrast(first: np.ndarray, second: np.ndarray) -> Contrast:
    """Compare two groups of points (frame, feature)."""
    count, fewer = len(first) + len(second), min(len(first), len(second))
    gap, pooled = _gap_and_covariance(first, second)
    # Few frames know their narrow directions badly, and would find gaps there.
    variances, axes = np.linalg.eigh(pooled + ridge(pooled, min(len(gap) / count, 1.0)))
    along = gap @ axes
    separation = float(np.sqrt((along**2 / variances).sum()))
    if fewer < FEWEST_FRAMES:
        return Contrast(separation, dips=False, stands_apart=False)

    chance = chance_gain(count, min(len(gap), count // 10))
    direction = axes @ (along / variances) / max(separation, 1e-12)
    dips = _gain(count, fewer, separation**2) > chance / 2
    dips = dips and dip_evidence(first @ direction, second @ direction) > DIP_EVIDENCE
    broad = (along**2 / np.maximum(variances, NARROWEST * spread(pooled))).sum()
    return Contrast(separation, dips, separation < OVERLAP_ENDS and _gain(count, fewer, broad, LABEL_COST) > chance)


def closer_look(larger: np.ndarray, smaller: np.ndarray, floor: float) -> Contrast:
    """Like `contrast`, but into the narrow directions too. Tails lie there, so the shape must rule one out."""
    count, fewer = len(larger) + len(smaller), len(smaller)
    gap, pooled = _gap_and_covariance(larger, smaller)
    direction = np.linalg.solve(pooled + ridge(pooled, floor), gap)
    direction /= max(np.sqrt(direction @ pooled @ direction), 1e-12)
    separation = float(gap @ direction)
    if fewer < FEWEST_FRAMES or not separation > 0:
        return Contrast(separation, dips=False, stands_apart=False)

    low, high = larger @ direction, smaller @ direction
    over_chance = _gain(count, fewer, separation**2) / chance_gain(count, len(gap))
    dips = over_chance > 1.3 and dip_evidence(low, high) > DIP_EVIDENCE + 2
    start, *beyond = np.sort(np.concatenate([low, high]))[-fewer - 1 :]
    excess = TAIL_EXCESS if high.std() < 1.1 * low.std() else WIDE_TAIL_EXCESS
    has_a_peak = np.mean(beyond) - start > excess * (1 + fewer**-0.5) * np.std(beyond)
    return Contrast(separation, dips, bool(over_chance > 3 and fewer > SMALLEST_SHOULDER * count and has_a_peak))


def _gap_and_covariance(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    residuals = np.concatenate([first - first.mean(axis=0), second - second.mean(axis=0)]).astype(np.float64)
    gap = second.mean(axis=0, dtype=np.float64) - first.mean(axis=0, dtype=np.float64)
    return gap, residuals.T @ residuals / len(residuals)


def _gain(count: int, fewer: int, square_separation: float, label_cost: float = 1.0) -> float:
    """The completed likelihood: what knowing the labels saves, less what stating them costs."""
    share = fewer / count
    entropy = -share * np.log(share) - (1 - share) * np.log(1 - share)
    return float(count * (0.5 * np.log1p(share * (1 - share) * square_separation) - label_cost * entropy))


def dip_evidence(low: np.ndarray, high: np.ndarray) -> float:
    """The log likelihood ratio for some stretch between two groups of values being sparser than both their cores."""
    values = np.sort(np.concatenate([low, high]))
    cores = np.array([np.percentile(low, [15, 85]), np.percentile(high, [15, 85])])
    start, stop = cores[0].mean(), cores[1].mean()
    if not start < stop:
        return 0.0
    edges = np.linspace(start, stop, 17)
    begin, end = (edges[index] for index in np.triu_indices(len(edges), 1))
    inside, width = np.diff(np.searchsorted(values, [begin, end]), axis=0)[0], end - begin
    evidence = []
    # Each core is cut short where the stretch overlaps it.
    for left, right in ((cores[0, 0], np.minimum(cores[0, 1], begin)), (np.maximum(cores[1, 0], end), cores[1, 1])):
        peak = np.searchsorted(values, right, side="right") - np.searchsorted(values, left)
        evidence.append(_sparser(inside, DIP_DEPTH * width, peak, np.maximum(right - left, 0.02 * (stop - start))))
    return float(np.minimum(*evidence).max())


def _sparser(count: np.ndarray, width: np.ndarray, other_count: np.ndarray, other_width: np.ndarray) -> np.ndarray:
    """The Poisson log likelihood ratio for the first density being the lower; 0 where it is not."""
    density = np.maximum(count + other_count, 1) / (width + other_width)
    ratio = count * np.log(np.maximum(count, 1) / (density * width))
    ratio += other_count * np.log(np.maximum(other_count, 1) / (density * other_width))
    return np.where(count < density * width, ratio, 0.0)
