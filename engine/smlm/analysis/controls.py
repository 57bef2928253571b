"""Patterns to set beside the real one: about as many points, in the same masks, placed by chance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np

from engine.running.parallel import over_cores
from engine.running.turns import in_turn
from engine.smlm.analysis.labelling import Pattern
from engine.smlm.analysis.masks import RegionMask
from engine.smlm.analysis.regions import Points, Region
from engine.smlm.analysis.settings import CLUMP_LINK_NM, MEMBRANE
from engine.smlm.clustering import dbscan

_TILE_NM = 800.0  # holds a cluster with its surroundings, and an interior has dozens
_MOST_SQUARES = 10_000  # that are quicker to tick off than to sort
_MOST_LAYERS = 200  # a region that is this much sparser than the other is no model of it
_MOST_PROBES = 4000  # of a mask's pixels, to find the tiles that it touches
# A region is drawn until it has this many points in all: small ones are the noisiest, and the cheapest to repeat.
_POINTS_PER_REGION, _MOST_DRAWS = 6000, 16
# Every region of a small field is drawn more often, and none of a large one very often. These count the field's rows.
_AMPLE_POINTS, _AMPLE_DRAWS, _MOST_POINTS, _FEWEST_DRAWS = 200_000, 8, 3_000_000, 2
_SPARSER_SHARE = 0.4  # of the draws: in one layer nothing merges, so the sparser region's vary about this much less
_NOWHERE, _NO_ROWS = np.empty((0, 2)), np.empty(0, np.int32)


class Draws(NamedTuple):
    """The density control: one draw of each region, then the further draws, each a region of its own in `further`."""

    first: Pattern
    further: Pattern
    owners: np.ndarray  # the real region of each further draw


def random_control(regions: Sequence[Region], real: Pattern, seed: int) -> Pattern:
    """Independent, uniformly random points: what is found where nothing is clustered at all."""
    parts = [
        region.mask.random_points(size, _generator(region, seed, 0)) if region.mask else _NOWHERE
        for region, size in zip(regions, real.points.sizes, strict=True)
    ]
    return Pattern(_joined(parts))


def _draw_count(size: int, field_rows: int, *, sparser: bool) -> int:
    fewest, most = min(_AMPLE_POINTS / field_rows, _AMPLE_DRAWS), min(_MOST_POINTS / field_rows, _MOST_DRAWS)
    draws = max(min(_POINTS_PER_REGION / size, most), fewest, _FEWEST_DRAWS)
    return math.ceil(draws * _SPARSER_SHARE if sparser else draws)


def scattered_controls(regions: Sequence[Region], real: Pattern, seed: int, field_rows: int) -> Draws:
    """Each cell's sparser region, shuffled and overlaid on each of its regions until that is as dense as it really is.

    This is what a membrane would look like if it held the same things as the interior, only more of them.
    """
    sizes, members = real.points.sizes, real.points.split()
    firsts = np.cumsum(sizes) - sizes
    membranes = [index for index, region in enumerate(regions) if region.name == MEMBRANE]

    def scatter(cell: int, _: int) -> dict[int, list[tuple[np.ndarray, np.ndarray]]]:
        both = membranes[cell], membranes[cell] + 1  # its interior follows it
        masks = {index: mask for index in both if (mask := regions[index].mask) and sizes[index]}
        if len(masks) < 2:
            return {}
        sparser = min(masks, key=lambda index: sizes[index] / masks[index].area_nm2)
        tiles = _Tiles(members[sparser], firsts[sparser])
        draws = {index: _draw_count(sizes[index], field_rows, sparser=index == sparser) for index in masks}
        with in_turn(sizes[sparser]):
            return {
                index: tiles.overlay(mask, sizes[index], draws[index], _generator(regions[index], seed, 1))
                for index, mask in masks.items()
            }

    made = {index: own for cell in over_cores(scatter, len(membranes), chunk=1) for index, own in cell.items()}

    def pattern(parts: list[tuple[np.ndarray, np.ndarray]]) -> Pattern:
        return real.copied(_joined([xy for xy, _ in parts]), np.concatenate([rows for _, rows in parts]))

    nothing = _NOWHERE, _NO_ROWS
    first = pattern([made[index].pop() if index in made else nothing for index in range(len(regions))])
    further = [(0, nothing), *((index, draw) for index, own in made.items() for draw in own)]  # never empty
    return Draws(first, pattern([draw for _, draw in further]), np.array([index for index, _ in further]))


class _Tiles:
    """A region's points, linked into clumps and those sorted into squares. `first` is its first row in the pattern.

    Clumps that lay apart stay apart within a layer of tiles, so only further layers make them merge, as further
    molecules would. No clump is cut, neither by a tile nor by a mask, since a real outline goes round its clumps.
    """

    def __init__(self, xy: np.ndarray, first: int) -> None:
        labels = dbscan(xy, CLUMP_LINK_NM, 1)
        order = np.lexsort((xy[:, 0], labels))  # whatever the order of the rows
        xy, labels, self._rows = xy.take(order, axis=0), labels[order], (first + order).astype(np.int32)
        self._sizes = np.bincount(labels)
        self._starts = np.cumsum(self._sizes) - self._sizes
        centres = np.column_stack([np.bincount(labels, axis) / self._sizes for axis in xy.T])
        self._offsets = xy - centres.take(labels, axis=0)
        squares, self._places = np.divmod(centres - centres.min(axis=0), _TILE_NM)
        _, tiles, self._counts = np.unique(squares @ [1, 1j], return_inverse=True, return_counts=True)
        self._tile_sizes = np.bincount(tiles, self._sizes).astype(np.int64)
        self._clumps, self._firsts = np.argsort(tiles, kind="stable"), np.cumsum(self._counts) - self._counts

    def overlay(
        self, mask: RegionMask, count: int, draws: int, rng: np.random.Generator
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each draw, about `count` points and the rows that they copy; none if that takes too many layers.

        The number of layers is fixed, and not that of the points, or one huge clump would displace all the others.
        """
        layers = count / (self._sizes.sum() / len(self._counts) * mask.area_nm2 / _TILE_NM**2)
        if layers > _MOST_LAYERS:
            return [(_NOWHERE, _NO_ROWS)] * draws
        pixels = np.flatnonzero(mask.image)
        step = min(len(pixels) // _MOST_PROBES + 1, int(_TILE_NM / mask.pixel_nm) + 1)
        rows, columns = np.divmod(pixels[::step], mask.image.shape[1])
        probes = (np.array([columns, rows]) + 0.5) * mask.pixel_nm + mask.origin_nm[:, None]
        return [self._draw(mask, probes, layers, rng) for _ in range(draws)]

    def _draw(
        self, mask: RegionMask, probes: np.ndarray, layers: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        parts = []
        for share in np.minimum(layers - np.arange(np.ceil(layers)), 1):
            shift = rng.random(2) * _TILE_NM
            corners = _touched(np.floor((probes - shift[:, None]) / _TILE_NM)) * _TILE_NM + shift
            tiles = rng.permutation(rng.permutation(len(self._counts))[np.arange(len(corners)) % len(self._counts)])
            taken, most = rng.random(self._counts[tiles].sum()) < share, self._tile_sizes[tiles].sum()
            xy, points = np.empty((most, 2)), np.empty(most, np.int64)
            frame = (*map(float, mask.origin_nm), mask.pixel_nm)
            clumps = (self._clumps, self._places, self._starts, self._sizes, self._offsets)
            count = _lay(
                corners, self._firsts[tiles], self._counts[tiles], taken, *clumps, mask.image, *frame, xy, points
            )
            parts.append((xy[:count], points[:count]))
        xy, points = map(np.concatenate, zip(*parts, strict=True))
        return xy, self._rows[points]


@numba.njit(cache=True, nogil=True)
def _lay(
    corners: np.ndarray,
    firsts: np.ndarray,
    counts: np.ndarray,
    taken: np.ndarray,
    clumps: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    offsets: np.ndarray,
    image: np.ndarray,
    left: float,
    bottom: float,
    pixel_nm: float,
    xy: np.ndarray,
    points: np.ndarray,
) -> int:
    """Put a tile at each corner. List and count the points of its `taken` clumps with centres in the mask."""
    seen, count = 0, 0
    for tile in range(len(corners)):
        for place in range(firsts[tile], firsts[tile] + counts[tile]):
            clump = clumps[place]
            x, y = places[clump, 0] + corners[tile, 0], places[clump, 1] + corners[tile, 1]
            column, row = (x - left) / pixel_nm, (y - bottom) / pixel_nm
            on_image = 0 <= column < image.shape[1] and 0 <= row < image.shape[0]
            if taken[seen] and on_image and image[np.int64(row), np.int64(column)]:
                for point in range(starts[clump], starts[clump] + sizes[clump]):
                    xy[count, 0], xy[count, 1], points[count] = offsets[point, 0] + x, offsets[point, 1] + y, point
                    count += 1
            seen += 1
    return count


def _touched(squares: np.ndarray) -> np.ndarray:
    """The distinct (column, row) pairs among these two rows of whole numbers, in order."""
    low = squares.min(axis=1)
    width, height = squares.max(axis=1) - low + 1
    keys = ((squares[0] - low[0]) * height + (squares[1] - low[1])).astype(np.int64)
    touched = np.flatnonzero(np.bincount(keys)) if width * height < _MOST_SQUARES else np.unique(keys)
    return np.column_stack(np.divmod(touched, int(height))) + low


def _generator(region: Region, seed: int, control: int) -> np.random.Generator:
    """A region's own random numbers, so that its control does not depend on which other cells were chosen."""
    return np.random.default_rng([seed, control, region.cell, int(region.name == MEMBRANE)])


def _joined(parts: Sequence[np.ndarray]) -> Points:
    return Points(np.concatenate(parts), np.array([len(part) for part in parts]))
