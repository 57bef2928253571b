"""Whether molecules are seen repeatedly, and over what distance.

Among independent molecules, a localisation's surrounding disc is as often empty as the ring of equal area around
that disc, whatever the local density. Clusters hardly change that, as their members have neither empty. Blinks do:
they fill the disc and leave the ring empty.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

_NEIGHBOURS = 32
_MOST_PROBES = 12_000
_RADII = np.geomspace(0.5, 24, 48)  # in median distances to the nearest neighbour
_SURE, _SURE_OF_FEW = 1.5, 3.0  # standard errors, to propose a radius and to confirm it
_FEW = 5  # neighbours; a clump this small is seldom a cluster
_FEWEST_EMPTY_RINGS = 25
_LEAST_DROP = 0.25  # in the ratio of empty discs to empty rings
_RADIUS_PER_DROP = 1.15  # a spot's radius over that at which the ratio has made 70% of its drop
_RADIUS_PER_PRECISION = 2.2  # holds 91% of a Gaussian; the rest join as strays
_MOST_OVER_MEASURED = 2.0  # drift and optimistic precisions spread blinks up to this much further
_USUAL_BLINKS = 5.5  # up to which that radius is enough
_MOST_SINGLE = 0.1  # of the clumps; a background of molecules that are seen once makes more
_SPARSE_SINGLE = 0.14  # of the clumps; fewer are single where molecules crowd together by chance
_MOST_BLINKS = 15  # more in nearly every spot, with no dim ones beside them, is taken for clusters


class Patch(NamedTuple):
    """Localisations that lie together: positions (nm) and, if known, frames and precisions (nm)."""

    xy: np.ndarray
    frames: np.ndarray | None = None
    precisions: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Patch":
        return Patch(self.xy[rows], *(None if column is None else column[rows] for column in self[1:]))


def blink_radius(patches: Sequence[Patch]) -> float:
    """The radius (nm) that holds one molecule's localisations, or 0 if each seems to be seen once."""
    step = sum(len(patch.xy) for patch in patches) // _MOST_PROBES + 1
    distances, following, chance = [np.empty((0, _NEIGHBOURS))], [np.empty(0)], 0.0
    for patch in patches:
        patch = patch.take(np.unique(patch.xy.view(np.complex128).ravel(), return_index=True)[1])
        apart, rows = cKDTree(patch.xy, balanced_tree=False).query(patch.xy[::step], _NEIGHBOURS + 1)
        distances.append(apart[:, 1:])
        if patch.frames is not None and len(patch.xy) > _NEIGHBOURS:
            lag = np.abs(patch.frames[rows[:, 1:]] - patch.frames[::step, None])
            following.append(apart[:, 1:][lag == 1])
            longest = max(np.ptp(patch.frames) // 4, 1)
            chance += max(2 * np.count_nonzero(lag == 0), np.count_nonzero(lag <= longest) / longest)
    apart = np.concatenate(distances)
    radius = _radius_from_positions(apart, step)
    radius = _confirmed(apart, radius) if radius else 0.0
    # Positions alone take clusters of a few molecules for blinks, so frames and precisions bound what they say.
    measured = _radius_from_frames(np.concatenate(following), chance, len(apart))
    known = np.concatenate([[], *(patch.precisions for patch in patches if patch.precisions is not None)])
    if radius and not measured and len(known := known[known > 0]):
        measured = _RADIUS_PER_PRECISION * float(np.median(known))
    return float(np.clip(radius, measured, _MOST_OVER_MEASURED * measured)) if measured else radius


def _radius_from_positions(distances: np.ndarray, step: int) -> float:
    if len(distances := distances[np.isfinite(distances[:, 0])]) < _FEWEST_EMPTY_RINGS:
        return 0.0
    radii = _RADII * np.median(distances[:, 0])
    discs = len(distances) - np.sort(distances[:, 0]).searchsorted(radii)
    # A ring is empty from the radius of one neighbour until its outer edge meets the next.
    inner, outer = np.column_stack([np.zeros(len(distances)), distances[:, :-1]]), distances / np.sqrt(2)
    gaps = (outer > inner) & np.isfinite(outer)
    first, last = radii.searchsorted(inner[gaps]), radii.searchsorted(outer[gaps])
    # The localisations of one clump share its ring, so they add to the variance together.
    rings, variances = (
        np.cumsum(np.bincount(first, each, len(radii) + 1) - np.bincount(last, each, len(radii) + 1))[:-1]
        for each in (None, 1 + np.nonzero(gaps)[1] / (2 * step))
    )
    ratio = np.where(rings >= _FEWEST_EMPTY_RINGS, discs / np.maximum(rings, 1), 1.0)
    sure = (rings - discs > _SURE * np.sqrt(np.abs(variances) + discs)) & (ratio < 1 - _LEAST_DROP)
    if not sure.any():
        return 0.0

    def crossing(level: float) -> float:
        place = max(int(np.argmax(sure & (ratio <= level))), 1)
        return float(np.interp(-level, -ratio[place - 1 : place + 1], radii[place - 1 : place + 1]))

    # One molecule's drop is steep. What goes on falling far beyond its start is structure.
    return min(crossing(0.3 + 0.7 * ratio[sure].min()), 2 * crossing(1 - _LEAST_DROP))


def _confirmed(distances: np.ndarray, drop_nm: float) -> float:
    """The spots' radius, or 0 if the clumps are clusters: larger than a few, and amid single molecules."""
    radius_nm = _RADIUS_PER_DROP * drop_nm
    inner, both = ((distances < edge).sum(axis=1) for edge in (radius_nm, np.sqrt(2) * radius_nm))
    clumps, apart = 1 / (1 + inner), (both == inner) & (both < _NEIGHBOURS)  # the weights count each clump once
    single = np.average(inner == 0, weights=clumps)
    # The more blinks, the sooner the discs fill, and the further the outermost one strays. Where molecules are far
    # apart, a few in a clump's ring are its own.
    whole = (both - inner <= 0.3 * inner) & (both < _NEIGHBOURS) if single > _SPARSE_SINGLE else apart
    blinks = whole.sum() / clumps[whole].sum() if whole.any() else 1.0
    radius_nm *= np.clip(blinks / _USUAL_BLINKS, 1.0, _MOST_OVER_MEASURED)
    held = (distances < radius_nm).sum(axis=1)
    none_single = single < _MOST_SINGLE and np.average(held < _MOST_BLINKS, weights=1 / (1 + held)) > 0.3
    if not (
        _clumping(distances, drop_nm, _FEW) > _SURE_OF_FEW
        or (none_single and apart.sum() > _FEWEST_EMPTY_RINGS + 4 * np.sum(inner == 0))
        or (
            none_single
            and apart.sum() > 2 * _FEWEST_EMPTY_RINGS
            and _clumping(distances, drop_nm, _MOST_BLINKS) > _SURE_OF_FEW + 1
        )
    ):
        return 0.0
    return float(radius_nm)


def _clumping(distances: np.ndarray, drop_nm: float, most: int) -> float:
    """By how many standard errors discs outweigh their rings, where the two hold at most `most` neighbours."""
    scores = []
    for radius in drop_nm * np.geomspace(0.5, 1.2, 6):
        inner, both = ((distances[:, : most + 1] < edge).sum(axis=1) for edge in (radius, np.sqrt(2) * radius))
        excess = np.where(both <= most, (2 * inner - both) / np.maximum(both, 1), 0)
        scores.append(excess.sum() / np.sqrt(2 * np.square(excess).sum() + 1))
    return float(max(scores))


def _radius_from_frames(following: np.ndarray, chance: float, probes: int) -> float:
    """From the distances to neighbours in consecutive frames, if they far outnumber those at other lags."""
    if len(following) < 3 * chance + _FEWEST_EMPTY_RINGS:
        return 0.0
    precision_nm = np.median(following) / (2 * np.sqrt(np.log(2)))
    run = 1 / max(1 - len(following) / (2 * probes), 0.01)  # frames to a blink; a longer one strays further
    return float(precision_nm * np.sqrt(_RADIUS_PER_PRECISION**2 + 2 * np.log(run)))
