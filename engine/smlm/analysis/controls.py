"""Patterns to set beside the real one: as many points, in the same masks, placed by chance."""

from collections.abc import Sequence

import numpy as np

from engine.running.parallel import over_cores
from engine.smlm.analysis.labelling import Pattern
from engine.smlm.analysis.masks import RegionMask
from engine.smlm.analysis.regions import Points, Region
from engine.smlm.analysis.settings import CLUMP_LINK_NM, INTERIOR, MEMBRANE
from engine.smlm.clustering import dbscan

_OVERHANG_NM = 200.0  # clumps centred this far outside a mask can still reach into it
_MOST_ROUNDS = 30
_NOWHERE, _NO_ROWS = np.empty((0, 2)), np.empty(0, np.int64)


def random_control(regions: Sequence[Region], real: Pattern, seed: int) -> Pattern:
    """Independent, uniformly random points: what is found where nothing is clustered at all."""
    parts = [
        region.mask.random_points(size, _generator(region, seed, 0)) if region.mask else _NOWHERE
        for region, size in zip(regions, real.points.sizes, strict=True)
    ]
    return Pattern(_joined(parts))


def scattered_control(regions: Sequence[Region], real: Pattern, seed: int) -> Pattern:
    """Each cell's interior clumps, scattered over each of its regions until that is as dense as it really is.

    This is what a membrane would look like if it held the same things as the interior, only more of them.
    """
    points = real.points
    clumps = {
        region.cell: _Clumps(xy, first)
        for region, xy, first in zip(regions, points.split(), np.cumsum(points.sizes) - points.sizes, strict=True)
        if region.name == INTERIOR and len(xy)
    }

    def scatter(index: int, _: int) -> tuple[np.ndarray, np.ndarray]:
        region = regions[index]
        if region.mask is None or region.cell not in clumps:
            return _NOWHERE, _NO_ROWS
        return clumps[region.cell].scatter(region.mask, points.sizes[index], _generator(region, seed, 1))

    parts, rows = zip(*over_cores(scatter, len(regions), chunk=1), strict=True)
    return real.copied(_joined(parts), np.concatenate(rows))


class _Clumps:
    """Points in linked groups, each relative to its group's centre. `first` is the first one's row in the pattern."""

    def __init__(self, xy: np.ndarray, first: int) -> None:
        labels = dbscan(xy, CLUMP_LINK_NM, 1)
        self._sizes = np.bincount(labels)
        self._starts = np.cumsum(self._sizes) - self._sizes
        centres = np.column_stack([np.bincount(labels, axis) / self._sizes for axis in xy.T])
        order = np.lexsort((xy[:, 0], labels))  # whatever the order of the rows
        self._offsets, self._rows = (xy - centres[labels])[order], first + order

    def scatter(self, mask: RegionMask, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """`count` points and the rows that they copy; none if they will not fit. The mask cuts through clumps."""
        ground, parts, copied, missing = mask.widened(_OVERHANG_NM), [_NOWHERE], [_NO_ROWS], count
        for _ in range(_MOST_ROUNDS):
            if missing == 0:
                break
            wanted = int(missing * min(ground.area_nm2 / mask.area_nm2, 4) * 1.05 / self._sizes.mean()) + 8
            chosen = np.resize(rng.permutation(len(self._sizes)), wanted)
            sizes = self._sizes[chosen]
            rows = np.repeat(self._starts[chosen] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
            placed = self._offsets[rows] + np.repeat(ground.random_points(wanted, rng), sizes, axis=0)
            inside = np.flatnonzero(mask.contains(placed))[:missing]
            parts.append(placed[inside])
            copied.append(self._rows[rows[inside]])
            missing -= len(inside)
        return (_NOWHERE, _NO_ROWS) if missing else (np.concatenate(parts), np.concatenate(copied))


def _generator(region: Region, seed: int, control: int) -> np.random.Generator:
    """A region's own random numbers, so that its control does not depend on which other cells were chosen."""
    return np.random.default_rng([seed, control, region.cell, int(region.name == MEMBRANE)])


def _joined(parts: Sequence[np.ndarray]) -> Points:
    return Points(np.concatenate(parts), np.array([len(part) for part in parts]))
