"""The radius within which a localisation counts as sitting on the other channel, measured from the field.

The width of a peak in a pair correlation is found without fitting its background: the pairs in a disc, less those in
the ring of equal area around it, per nm of the disc's radius, are greatest at 2.16 standard deviations of a Gaussian.
"""

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from engine.smlm.neighbours import build_grid, locate
from engine.smlm.preparation.blinks import tile_lots

# All widths are standard deviations, per axis, of the offset between two localisations.
WIDTHS_PER_RADIUS = 3.0  # holds 99% of a Gaussian, and most of the tails that uneven precision adds
_USUAL_WIDTH_NM = 25.0  # where neither blinks nor partners show one
_USUAL_LINK_NM, _LONGEST_LINK_NM = 8.0, 30.0  # what labels add; the latter is two pairs of antibodies
_WIDEST_NM = 85.0  # clusters some 250 nm across; anything wider is taken for uneven stain
_DISC_PER_WIDTH = 2.16
_STEPS_PER_RING = 4  # of the ladder of radii, from a disc to its ring's outer edge
_LADDER_NM = 2.0 * 2 ** (np.arange(63) / (2 * _STEPS_PER_RING))
_SURE = 4.0  # standard errors, for a peak to count
_LEAST_EXCESS = 0.1  # of the disc's pairs; a field's edge or an uneven stain gives less
_LEAST_FALL = 0.1  # beyond a peak; a thin membrane gives a plateau instead
_MOST_PROBES = 10_000
_TILE_NM, _LOTS = 1000.0, 64


def meeting_radii(first: np.ndarray, second: np.ndarray) -> list[float]:
    """In nm: one that holds each channel's own clusters, and then, if it differs, one that holds only its blinks."""
    *own, between = map(_peak_widths, _discs(first, second))
    ends = ([widths[end] for widths in own if widths] or [0.0] for end in (-1, 0))
    return list(dict.fromkeys(_radius(float(np.sqrt(np.mean(np.square(widths)))), between) for widths in ends))


def _radius(width: float, between: list[float]) -> float:
    """From the channels' own width, 0 if they show none, or a wider peak between them that labels can explain."""
    widest = np.hypot(width or _USUAL_WIDTH_NM, _LONGEST_LINK_NM)
    if shared := [each for each in between if each <= widest]:
        return WIDTHS_PER_RADIUS * max(width, shared[-1])
    return WIDTHS_PER_RADIUS * float(np.hypot(width or _USUAL_WIDTH_NM, _USUAL_LINK_NM))


def _discs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs in each disc, as (lot of tiles, radius): within each channel, and between them."""
    channels = np.repeat([0, 1], [len(first), len(second)])
    grid = build_grid(np.vstack([first, second]), _LADDER_NM[-1], groups=channels, cells_per_radius=(4, 1))
    sums = np.zeros((2, 2, _LOTS, len(_LADDER_NM)))
    for own, (start, stop) in enumerate(((0, len(first)), (len(first), len(grid)))):
        probes = np.arange(start, stop, 1 + (stop - start) // _MOST_PROBES)
        lots = tile_lots(np.column_stack([grid.x[probes], grid.y[probes]]), _TILE_NM) % _LOTS
        for other in (0, 1):
            step = (other - own) * grid.group_step
            _count_ladder(grid.keys, grid.x, grid.y, grid.row_step, step, probes, lots, _LADDER_NM**2, sums[own, other])
    discs = sums.cumsum(axis=-1)
    return discs[0, 0], discs[1, 1], discs[0, 1] + discs[1, 0]


def _peak_widths(discs: np.ndarray) -> list[float]:
    """From the narrowest to the widest."""
    contrast = 2 * discs[:, :-_STEPS_PER_RING] - discs[:, _STEPS_PER_RING:]
    radii, total = _LADDER_NM[: contrast.shape[1]], contrast.sum(axis=0)
    score = np.convolve(total / radii, [0.25, 0.5, 0.25], "same")
    peaks = np.flatnonzero(
        (score == sliding_window_view(np.pad(score, _STEPS_PER_RING, "edge"), 2 * _STEPS_PER_RING + 1).max(axis=1))
        & (total > _SURE * np.sqrt(np.square(contrast).sum(axis=0)))
        & (total > _LEAST_EXCESS * discs[:, :-_STEPS_PER_RING].sum(axis=0))
        & (radii <= _DISC_PER_WIDTH * _WIDEST_NM)
    )
    falling = [peak for peak in peaks if score[peak : peak + 7].min() < (1 - _LEAST_FALL) * score[peak]]
    return [float(radii[peak]) / _DISC_PER_WIDTH for peak in falling]


@numba.njit(cache=True, nogil=True)
def _count_ladder(
    keys: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    row_step: int,
    group_step: int,
    probes: np.ndarray,
    lots: np.ndarray,
    ladder2: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each probe's neighbours share one vote, so that a few bright aggregates do not set the width."""
    counts = np.zeros(len(ladder2))
    for index in range(len(probes)):
        probe, total = probes[index], 1.0
        for row in range(-1, 2):
            key = keys[probe] + group_step + row * row_step
            start, stop = locate(keys, key - 4), locate(keys, key + 5)
            stride = 1 + (stop - start) // 128
            for other in range(start + index % stride, stop, stride):
                distance2 = (x[other] - x[probe]) ** 2 + (y[other] - y[probe]) ** 2
                if 0 < distance2 < ladder2[-1]:
                    counts[max(int(_STEPS_PER_RING * np.log2(distance2 / ladder2[0]) + 1), 0)] += stride
                    total += stride
        for rung in range(len(counts)):
            sums[lots[index], rung] += counts[rung] / total
            counts[rung] = 0
