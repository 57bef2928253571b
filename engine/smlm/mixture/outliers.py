"""The ways in which single molecules pass for clusters: by unusually many blinks, and by imprecise ones.

Both laws have longer tails than most samples do, so that a cluster must outdo them.
"""

import numpy as np
from scipy.special import gammaln

from engine.smlm.mixture.strips import kernel

_NARROW_ODDS, _WIDE_ODDS = 0.0, -4.0  # a bright spot no wider than one molecule is next to no evidence of a cluster
# The mean squared offset of one molecule's rows within its spot, and how that varies by row and by molecule.
_ONE_MOLECULE, _ROW_SCATTER, _SPOT_SCATTER = 0.3, 0.25, 0.015
_COUNT_POWER = 3.0  # the chance of more than n blinks falls as this power of n
_FREEDOM = 5  # of the t distribution of a molecule's localisations; precisions that vary by 40% give about this
_RADIUS_PER_SCALE = 2.7  # a spot's radius over that distribution's scale
_HOSTS = 4  # the nearest spots that one may have strayed from
_MOST_STRAYS = 3.0  # expected in one spot; more would have moved their host there


def narrowness(xy: np.ndarray, spots: np.ndarray, centres: np.ndarray, radius_nm: float) -> np.ndarray:
    """The log odds, from its width, that each spot is one molecule."""
    x, y = (xy[:, axis] - centres[:, axis].take(spots) for axis in (0, 1))
    squares = (x * x + y * y) / radius_nm**2
    count, total = (np.bincount(spots, each * (squares < 1)) for each in (1.0, squares))
    freedom = (count - 1).clip(1)
    excess = (total / freedom - _ONE_MOLECULE).clip(0)
    return np.maximum(_NARROW_ODDS - excess**2 / (2 * (_ROW_SCATTER**2 / freedom + _SPOT_SCATTER**2)), _WIDE_ODDS)


def bright_odds(repeats: np.ndarray, blinks: float) -> np.ndarray:
    """The log odds of a molecule that repeats so often because its own mean is higher than `blinks`.

    They are the excess of a beta-geometric law over the geometric one.
    """
    counts, scale = np.arange(repeats.max() + 1), (_COUNT_POWER - 1) * (blinks - 1)
    tail = gammaln(scale + counts) - gammaln(scale + _COUNT_POWER + counts + 1)
    tail += np.log(_COUNT_POWER) + gammaln(scale + _COUNT_POWER) - gammaln(scale)
    odds = tail + np.log(blinks) - counts * np.log1p(-1 / blinks)
    excess, rare = np.full(len(counts), -np.inf), (counts > blinks) & (odds > 0)
    excess[rare] = odds[rare] + np.log(-np.expm1(-odds[rare]))
    return excess[repeats.astype(int)]


def stray_rows(sizes: np.ndarray, apart: np.ndarray, around: np.ndarray, radius_nm: float) -> np.ndarray:
    """The density of localisations (per nm²) that brighter neighbours scatter at each spot.

    `apart` and `around` are the distances and rows of each spot's nearest ones, itself first.
    """
    width, tails = _FREEDOM * (radius_nm / _RADIUS_PER_SCALE) ** 2, np.zeros(len(sizes))
    _add_tails(sizes, apart, around, width, min(_HOSTS + 1, apart.shape[1]), tails)
    return tails * _FREEDOM / (2 * np.pi * width)


@kernel
def _add_tails(
    sizes: np.ndarray, apart: np.ndarray, around: np.ndarray, width: float, ranks: int, tails: np.ndarray
) -> None:
    for spot in range(len(sizes)):
        for rank in range(1, ranks):
            host, spread = sizes[around[spot, rank]], 1 + apart[spot, rank] ** 2 / width
            tails[spot] += host * (host >= sizes[spot]) / np.sqrt(spread ** (_FREEDOM + 2))


def stray_molecules(rows: np.ndarray, repeats: np.ndarray, radius_nm: float, blinks: float) -> np.ndarray:
    """The density of molecules that would explain each spot as well as this density of `stray_rows` does."""
    odds = np.clip(rows * radius_nm**2 * blinks / (blinks - 1), 1e-300, _MOST_STRAYS)
    return (
        rows * blinks * np.exp(repeats * np.log(odds) - gammaln(np.arange(repeats.max() + 1) + 2)[repeats.astype(int)])
    )
