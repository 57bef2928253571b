"""Patterns to set beside the real one: as many points, in the same masks, placed by chance."""

from collections.abc import Sequence

import numpy as np

from engine.running.parallel import over_cores
from engine.smlm.analysis.masks import RegionMask
from engine.smlm.analysis.regions import Points, Region
from engine.smlm.analysis.settings import CLUMP_LINK_NM, INTERIOR, MEMBRANE
from engine.smlm.clustering import dbscan

_OVERHANG_NM = 200.0  # clumps centred this far outside a mask can still reach into it
_MOST_ROUNDS = 30
_NOWHERE = np.empty((0, 2))


def random_control(regions: Sequence[Region], points: Points, seed: int) -> Points:
    """Independent, uniformly random points: what DBSCAN finds where nothing is clustered at all."""
    return _joined(
        [
            region.mask.random_points(size, _generator(region, seed, 0)) if region.mask else _NOWHERE
            for region, size in zip(regions, points.sizes, strict=True)
        ]
    )


def scattered_control(regions: Sequence[Region], points: Points, seed: int) -> Points:
    """Each cell's interior clumps, scattered over each of its regions until that is as dense as it really is.

    This is what a membrane would look like if it held the same things as the interior, only more of them.
    """
    members = points.split()
    interiors = {region.cell: xy for region, xy in zip(regions, members, strict=True) if region.name == INTERIOR}
    clumps = {cell: _Clumps(xy) for cell, xy in interiors.items() if len(xy)}

    def scatter(index: int, _: int) -> np.ndarray:
        region = regions[index]
        if region.mask is None or region.cell not in clumps:
            return _NOWHERE
        return clumps[region.cell].scatter(region.mask, points.sizes[index], _generator(region, seed, 1))

    return _joined(over_cores(scatter, len(regions), chunk=1))


class _Clumps:
    """Points in linked groups, each relative to its group's centre."""

    def __init__(self, xy: np.ndarray) -> None:
        labels = dbscan(xy, CLUMP_LINK_NM, 1)
        self._sizes = np.bincount(labels)
        self._starts = np.cumsum(self._sizes) - self._sizes
        centres = np.column_stack([np.bincount(labels, axis) / self._sizes for axis in xy.T])
        self._offsets = (xy - centres[labels])[np.lexsort((xy[:, 0], labels))]  # whatever the order of the rows

    def scatter(self, mask: RegionMask, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` points, the mask cutting through clumps as it does through real ones; none if they will not fit."""
        ground, parts, missing = mask.widened(_OVERHANG_NM), [_NOWHERE], count
        for _ in range(_MOST_ROUNDS):
            if missing == 0:
                break
            wanted = int(missing * min(ground.area_nm2 / mask.area_nm2, 4) * 1.05 / self._sizes.mean()) + 8
            chosen = np.resize(rng.permutation(len(self._sizes)), wanted)
            sizes = self._sizes[chosen]
            rows = np.repeat(self._starts[chosen] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
            placed = self._offsets[rows] + np.repeat(ground.random_points(wanted, rng), sizes, axis=0)
            parts.append(placed[mask.contains(placed)][:missing])
            missing -= len(parts[-1])
        return _NOWHERE if missing else np.concatenate(parts)


def _generator(region: Region, seed: int, control: int) -> np.random.Generator:
    """A region's own random numbers, so that its control does not depend on which other cells were chosen."""
    return np.random.default_rng([seed, control, region.cell, int(region.name == MEMBRANE)])


def _joined(parts: list[np.ndarray]) -> Points:
    return Points(np.concatenate(parts), np.array([len(part) for part in parts]))
