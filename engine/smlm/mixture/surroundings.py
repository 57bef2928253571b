"""Judging fitted clusters by the data around them: whether a valley parts two, and what one stands out from.

A fit would tile a dense patch or a band with Gaussians. But such pieces have no valleys between them, and are no denser
than what lies beside them.
"""

import numpy as np

from engine.smlm.mixture.components import components
from engine.smlm.mixture.fitting import COLUMNS, EVIDENCE, MOLECULES, XX, XY, YY, Spots, X, Y, long_variance, variances
from engine.smlm.mixture.strips import Strips, kernel, within

_VALLEY = 0.7  # the density midway between two clusters, over that at their centres, under which they are two
_ALONG, _ACROSS = 0.25, 1.5  # the half-axes within which those are measured: of their distance, and in deviations
_MOAT = 2.5, 5.0  # standard deviations between which a cluster's surroundings lie
_MOAT_MOLECULES, _WIDEST_MOAT = 30, 14.0  # they widen to hold so many of the background's, up to so many deviations
_LEAST_COVER = 0.25  # of the surroundings, that a band or a corner still fills


def groups_of(
    clusters: np.ndarray, pairs: np.ndarray, spots: Spots, molecules: np.ndarray, radius_nm: float
) -> np.ndarray:
    """A number for each cluster, shared by those of the `pairs` that no valley parts."""
    one, other = clusters[pairs]
    dx, dy = (other - one)[:, [X, Y]].T + 1e-9 * np.sqrt(one[:, XX])
    squared = dx**2 + dy**2
    across = _ACROSS**2 * np.minimum(variances(one), variances(other))
    along = np.maximum(_ALONG**2 * squared, np.maximum(across / 4, radius_nm**2))
    shapes, stretch = np.zeros_like(one), (along - across) / squared
    shapes[:, XX], shapes[:, XY], shapes[:, YY] = across + stretch * dx**2, stretch * dx * dy, across + stretch * dy**2
    shapes = np.stack([shapes] * 3)
    shapes[..., X], shapes[..., Y] = (one[:, axis] + step * [[0], [0.5], [1]] for axis, step in ((X, dx), (Y, dy)))
    held = _sums(spots.strips, molecules.reshape(-1, 1), np.vstack(shapes), np.ones(3 * len(one))).reshape(3, -1)
    joined = pairs[:, 2 * held[1] > _VALLEY * (held[0] + held[2])]
    return components(len(clusters), joined[0], joined[1:].T)


def united(clusters: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """One cluster for each group, with its mean and covariance."""
    whole, sizes = np.zeros((groups.max(initial=-1) + 1, COLUMNS)), clusters[:, MOLECULES]
    whole[:, MOLECULES], whole[:, EVIDENCE] = (np.bincount(groups, each) for each in (sizes, clusters[:, EVIDENCE]))
    shares = sizes / whole[groups, MOLECULES]
    for axis in (X, Y):
        whole[:, axis] = np.bincount(groups, shares * clusters[:, axis])
    dx, dy = (clusters - whole[groups])[:, [X, Y]].T
    for column, product in ((XX, dx * dx), (XY, dx * dy), (YY, dy * dy)):
        whole[:, column] = np.bincount(groups, shares * (clusters[:, column] + product))
    return whole


def floors(clusters: np.ndarray, spots: Spots, molecules: np.ndarray, spot_densities: np.ndarray) -> np.ndarray:
    """The density of molecules around each cluster, other clusters included.

    It is averaged over spots and not over area, so that the emptiness beyond an outline does not lower it.
    """
    values = np.column_stack([np.ones(len(molecules)), molecules, np.log(spot_densities), spots.background])
    disc = np.pi * variances(clusters)
    within_moat = _sums(spots.strips, values, clusters, np.full(len(clusters), _MOAT[0]))
    background = (within_moat[:, -1] / within_moat[:, 0].clip(1)).clip(1e-300)
    edge = np.sqrt(_MOAT[0] ** 2 + _MOAT_MOLECULES / background / disc).clip(_MOAT[1], _WIDEST_MOAT)
    count, total, logs, _ = (_sums(spots.strips, values, clusters, edge) - within_moat).T
    over_area = 1 / (_LEAST_COVER * disc * (edge**2 - _MOAT[0] ** 2))
    return total * np.minimum(np.exp(logs / count.clip(1)) / count.clip(1), over_area)


@kernel
def _sums(strips: Strips, values: np.ndarray, shapes: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Of each column of values, over the spots within `edges` standard deviations of each shape's centre."""
    sums, near = np.zeros((len(shapes), values.shape[1])), np.empty(len(values), np.int64)
    for row in range(len(shapes)):
        shape, edge = shapes[row], edges[row]
        limit = edge * edge * (shape[XX] * shape[YY] - shape[XY] * shape[XY])
        for place in range(within(strips, shape[X], shape[Y], edge * np.sqrt(long_variance(shape)), near)):
            spot = near[place]
            dx, dy = strips.x[spot] - shape[X], strips.y[spot] - shape[Y]
            if shape[YY] * dx * dx - 2 * shape[XY] * dx * dy + shape[XX] * dy * dy < limit:
                for column in range(values.shape[1]):
                    sums[row, column] += values[spot, column]
    return sums
