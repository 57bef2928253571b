"""The paper's two tests, as `scipy.stats` gives them. Loading that takes longer than analysing a small field."""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import ndtr, ndtri

_MOST_EXACT = 8  # values in the smaller sample; with more, U is nearly normal
# Royston's fits (1995, algorithm AS R94): corrections of the two outermost weights, in powers of 1 / sqrt(n); and the
# mean and log deviation of the transformed statistic, in powers of n up to 11 values, and of log n beyond.
_OUTER_WEIGHTS = (
    (0, 0.221157, -0.147981, -2.07119, 4.434685, -2.706056),
    (0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633),
)
_FEW, _BOUND_OF_FEW = 11, (-2.273, 0.459)
_LAW_OF_FEW = (0.544, -0.39978, 0.025054, -6.714e-4), (1.3822, -0.77857, 0.062767, -0.0020322)
_LAW_OF_MANY = (-1.5861, -0.31082, -0.083751, 0.0038915), (-0.4803, -0.082676, 0.0030302)


def shapiro_p(sample: np.ndarray) -> float:
    """Shapiro and Wilk's test of normality, for 3 to 5,000 values that are not all alike."""
    n = len(sample)
    scores = -ndtri((np.arange(1, n // 2 + 1) - 0.375) / (n + 0.25))  # of the upper half, from the outside
    weights = scores / np.sqrt(2 * scores @ scores)
    if n > 3:
        outer = 2 if n > 5 else 1
        weights[:outer] += [polyval(n**-0.5, fit) for fit in _OUTER_WEIGHTS[:outer]]
        weights[outer:] *= np.sqrt((0.5 - np.sum(weights[:outer] ** 2)) / np.sum(weights[outer:] ** 2))
    ranked = np.sort(sample)
    w = (weights @ (ranked[::-1] - ranked)[: n // 2]) ** 2 / (n * ranked.var())
    if w >= 1:
        return 1.0
    if n == 3:
        return max(1 - 6 / math.pi * math.acos(math.sqrt(w)), 0.0)
    if n > _FEW:
        value, (mean, log_deviation) = math.log1p(-w), (polyval(math.log(n), fit) for fit in _LAW_OF_MANY)
    else:
        value = -math.log(polyval(n, _BOUND_OF_FEW) - math.log1p(-w))
        mean, log_deviation = (polyval(n, fit) for fit in _LAW_OF_FEW)
    return float(ndtr((mean - value) / math.exp(log_deviation)))


def mann_whitney(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """U of the first sample, and the two-sided p. Both are sorted.

    It is exact for a small sample without ties, and otherwise corrected for ties and continuity.
    """
    u = float(second.searchsorted(first, "left").sum() + second.searchsorted(first, "right").sum()) / 2
    (few, many), n = sorted((len(first), len(second))), len(first) + len(second)
    lower = min(u, few * many - u)
    ties = np.unique(np.concatenate([first, second]), return_counts=True)[1].astype(float)
    if few <= _MOST_EXACT and len(ties) == n:
        tail = _arrangements(few, many, int(lower)).sum() / math.comb(n, few)
    else:
        variance = few * many / 12 * (n + 1 - np.sum(ties**3 - ties) / (n * (n - 1)))
        tail = ndtr((lower - few * many / 2 + 0.5) / np.sqrt(variance)) if len(ties) > 1 else 1.0
    return u, min(2 * float(tail), 1.0)


def _arrangements(few: int, many: int, most: int) -> np.ndarray:
    """How many orders of the two samples give each U up to `most`: the Gaussian binomial's coefficients."""
    counts = np.zeros(most + 1 + few)
    counts[0] = 1
    for size in range(1, few + 1):
        counts[many + size :] -= counts[: max(len(counts) - many - size, 0)].copy()
        for start in range(size):
            counts[start::size] = counts[start::size].cumsum()
    return counts[: most + 1]
