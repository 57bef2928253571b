"""Counting, block by block, the localisations that have no partner nearby: where they are, and when shifted.

A shift moves whole neighbourhoods, so each channel keeps its blinks and clusters; and it is short, so both keep the
stain. The near shift is two meeting radii, which just clears a true partner. The far one is twice that.
"""

from dataclasses import dataclass
from functools import cache

import numba
import numpy as np

from engine.smlm.colocalisation.directions import DIRECTIONS
from engine.smlm.colocalisation.spots import Spots, merge
from engine.smlm.neighbours import build_grid, seek

NEAR_RADII = 2.0
RINGS = 4  # of equal width within the meeting radius, for the null of the cross-correlation
DRAWS = 8  # evenly spread near shifts that are kept apart, to show how much chance varies
BLOCK_RADII = 10.0  # a block's side: few clusters straddle two
_REACH_RADII = 2 * NEAR_RADII + 1
_PIXELS_PER_RADIUS, _COLUMNS = 16, 4
_MOST_NEIGHBOURS = 400  # beyond this many, localisations are so crowded that a sample of them says as much
# The columns of a tally: localisations in all; those alone as they lie; and those alone after each kind of shift.
_ALL, _OBSERVED, _NEAR, _FAR, _NEAR_ALONG, _FAR_ALONG, _DRAWN = 0, 1, 2, 3, 4, 6, 8


@dataclass(frozen=True, eq=False)
class Tally:
    """A row for each block. "Alone" counts localisations with no partner within the meeting radius.

    Attributes
    ----------
    blocks : Spots
        Each block's place and region.
    around, along : ndarray, shape (block, 2)
        Alone after the near and the far shift: the mean over all directions, and over the two along the structure.
    variances : ndarray, shape (block, 2)
        Of the number alone between single near shifts, around and along.
    pairs : ndarray, shape (block, DRAWS + 2, RINGS)
        Pairs within one region after single near shifts; the last two are those along the structure.
    """

    blocks: Spots
    localisations: np.ndarray
    alone: np.ndarray
    around: np.ndarray
    along: np.ndarray
    variances: np.ndarray
    pairs: np.ndarray


def tally(own: Spots, axes: np.ndarray, partners: Spots, radius_nm: float) -> Tally:
    """The spots' groups are their regions. A partner counts whatever its region."""
    blocks, block_of = merge(own.xy, BLOCK_RADII * radius_nm, own.groups)
    channels = np.repeat([0, 1], [len(own), len(partners)])
    xy = np.vstack([own.xy, partners.xy])
    grid = build_grid(xy, _REACH_RADII * radius_nm, groups=channels, cells_per_radius=(_COLUMNS, 1))
    weights = np.concatenate([own.weights, partners.weights])[grid.order]
    regions = np.concatenate([own.groups, partners.groups])[grid.order]
    probes = grid.order[: len(own)]
    sums, pairs = np.zeros((len(blocks), _DRAWN + DRAWS)), np.zeros((len(blocks), DRAWS + 2, RINGS), np.float32)
    spots = (grid.x / radius_nm, grid.y / radius_nm, weights, regions)
    _count(grid.keys, grid.row_step, grid.group_step, *spots, axes[probes], block_of[probes], *_shifts(), sums, pairs)
    near_along, far_along = sums[:, _NEAR_ALONG:_FAR_ALONG], sums[:, _FAR_ALONG:_DRAWN]
    return Tally(
        blocks,
        sums[:, _ALL],
        sums[:, _OBSERVED],
        sums[:, [_NEAR, _FAR]],
        np.column_stack([near_along.mean(axis=1), far_along.mean(axis=1)]),
        np.column_stack([sums[:, _DRAWN:].var(axis=1, ddof=1), near_along.var(axis=1, ddof=1)]),
        pairs,
    )


@cache
def _shifts() -> tuple[np.ndarray, np.ndarray]:
    """The near and then the far shifts, in radii; and for each offset of a partner, a bit for each that it covers."""
    turns = np.exp(2j * np.pi * np.arange(DIRECTIONS) / DIRECTIONS)
    shifts = NEAR_RADII * np.concatenate([turns, 2 * turns])
    steps = (np.arange(2 * _REACH_RADII * _PIXELS_PER_RADIUS) + 0.5) / _PIXELS_PER_RADIUS - _REACH_RADII
    covered = (steps[:, None] - shifts.real) ** 2 <= 1 - (steps[:, None, None] - shifts.imag) ** 2
    bits = np.packbits(covered, axis=-1, bitorder="little").view("<u8")[..., 0]
    return np.column_stack([shifts.real, shifts.imag]), np.ascontiguousarray(bits).view(np.int64)


@numba.njit(cache=True, nogil=True)
def _count(
    keys: np.ndarray,
    row_step: int,
    group_step: int,
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    regions: np.ndarray,
    axes: np.ndarray,
    blocks: np.ndarray,
    shifts: np.ndarray,
    covers: np.ndarray,
    sums: np.ndarray,
    pairs: np.ndarray,
) -> None:
    starts, stops, drawn = np.zeros(3, np.int64), np.zeros(3, np.int64), np.zeros(DRAWS + 2, np.int64)
    for draw in range(DRAWS):
        drawn[draw] = draw * (DIRECTIONS // DRAWS)
    for probe in range(len(axes)):
        neighbours = 0
        for row in range(3):
            key = keys[probe] + group_step + (row - 1) * row_step
            starts[row] = seek(keys, starts[row], key - _COLUMNS)
            stops[row] = seek(keys, stops[row], key + _COLUMNS + 1)
            neighbours += stops[row] - starts[row]
        stride = 1 + neighbours // _MOST_NEIGHBOURS
        if probe % stride:
            continue
        weight, block, covered, alone = weights[probe] * stride, blocks[probe], 0, True
        drawn[DRAWS], drawn[DRAWS + 1] = axes[probe], axes[probe] + DIRECTIONS // 2
        for row in range(3):
            for other in range(starts[row], stops[row]):
                dx, dy = x[other] - x[probe], y[other] - y[probe]
                distance2 = dx * dx + dy * dy
                if distance2 >= _REACH_RADII**2:
                    continue
                alone &= distance2 > 1
                bits = covers[
                    int((dy + _REACH_RADII) * _PIXELS_PER_RADIUS), int((dx + _REACH_RADII) * _PIXELS_PER_RADIUS)
                ]
                covered |= bits
                if bits & ((1 << DIRECTIONS) - 1) and regions[other] == regions[probe]:
                    for draw in range(DRAWS + 2):
                        if bits >> drawn[draw] & 1:
                            apart = np.sqrt((dx - shifts[drawn[draw], 0]) ** 2 + (dy - shifts[drawn[draw], 1]) ** 2)
                            pairs[block, draw, min(int(apart * RINGS), RINGS - 1)] += weight * weights[other]
        free, near, far = ~covered, 0, 0
        for direction in range(DIRECTIONS):
            near += free >> direction & 1
            far += free >> (direction + DIRECTIONS) & 1
        sums[block, _ALL] += weight
        sums[block, _OBSERVED] += weight * alone
        sums[block, _NEAR] += weight * near / DIRECTIONS
        sums[block, _FAR] += weight * far / DIRECTIONS
        for side in range(2):
            sums[block, _NEAR_ALONG + side] += weight * (free >> drawn[DRAWS + side] & 1)
            sums[block, _FAR_ALONG + side] += weight * (free >> (drawn[DRAWS + side] + DIRECTIONS) & 1)
        for draw in range(DRAWS):
            sums[block, _DRAWN + draw] += weight * (free >> drawn[draw] & 1)
