"""A raster of only the occupied parts of a field, packed side by side, so that empty area costs nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from engine.smlm.rendering import Bounds, Raster

_BLOCK_PIXELS = 16
_MOST_BLOCKS = 4_000_000  # beyond this the blocks grow, to bound the index
_LONGEST_SIDE = 4096  # pixels, when it is unpacked
_WORTH_PACKING = 100_000  # pixels saved; fewer take less time than looking every row up


@dataclass(frozen=True, eq=False)
class Mosaic(Raster):
    """Square blocks of `side` pixels, moved. `slots` holds the flat index in this image of each of the field's
    blocks, and `homes` the reverse; -1 is none. It maps positions both ways, but has no `bounds` to draw."""

    side: int
    slots: np.ndarray
    homes: np.ndarray

    def to_pixels(self, xy: np.ndarray) -> np.ndarray:
        """NaN for a position that was left out."""
        return _moved(super().to_pixels(xy), self.slots, self.homes.shape[1], self.side)

    def to_nm(self, columns_rows: np.ndarray) -> np.ndarray:
        """NaN between the pieces."""
        return super().to_nm(_moved(np.asarray(columns_rows, np.float64), self.homes, self.slots.shape[1], self.side))

    def centres(self) -> np.ndarray:
        return self.to_nm(Raster(0, 0, 1, self.shape).centres())

    def pixel_of(self, xy: np.ndarray) -> np.ndarray:
        return Raster(0, 0, 1, self.shape).pixel_of(self.to_pixels(xy))

    def count_groups(self, xy: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
        return Raster(0, 0, 1, self.shape).count_groups(self.to_pixels(xy), groups, group_count)


def _moved(places: np.ndarray, targets: np.ndarray, target_columns: int, side: int) -> np.ndarray:
    flat = places.reshape(-1, 2)
    block = Raster(0, 0, side, (len(targets), targets.shape[1])).pixel_of(flat)
    target = np.where(block >= 0, targets.ravel()[block], -1)
    moved = np.column_stack(np.divmod(target, target_columns)[::-1]) * side + flat % side
    moved[target < 0] = np.nan
    return moved.reshape(places.shape)


def raster_around(boxes: Sequence[Bounds], extent: Bounds, pixel_nm: float) -> Raster:
    """A raster that holds what lies both in a box and in `extent`: a plain one, unless packing halves the work."""
    x_nm, y_nm = extent[::2]
    columns, rows = np.diff(extent)[::2] // pixel_nm + 1
    side = max(_BLOCK_PIXELS, int(np.sqrt(rows * columns / _MOST_BLOCKS)))
    wanted = np.zeros((int(-(-rows // side)), int(-(-columns // side))), bool)
    for box in boxes:
        left, right, top, bottom = (np.subtract(box, (x_nm, x_nm, y_nm, y_nm)).clip(0) / pixel_nm / side).astype(int)
        wanted[top : bottom + 1, left : right + 1] = True
    pieces = ndimage.label(wanted, np.ones((3, 3)))[0]
    places = ndimage.find_objects(pieces)
    corners, shape = _shelved([pieces[place].shape for place in places])
    packed = shape[0] * shape[1] * side**2
    if rows * columns < max(2 * packed, packed + _WORTH_PACKING):
        return Raster.covering(extent, pixel_nm)
    slots, homes = np.full(wanted.shape, -1, np.int32), np.full(shape, -1, np.int32)
    for number, (place, (top, left)) in enumerate(zip(places, corners, strict=True), 1):
        down, across = np.nonzero(pieces[place] == number)
        home, slot = (down + place[0].start, across + place[1].start), (down + top, across + left)
        slots[home], homes[slot] = np.ravel_multi_index(slot, shape), np.ravel_multi_index(home, wanted.shape)
    return Mosaic(x_nm, y_nm, pixel_nm, (shape[0] * side, shape[1] * side), side, slots, homes)


def _shelved(shapes: Sequence[tuple[int, ...]]) -> tuple[list[tuple[int, int]], tuple[int, int]]:
    """A corner for each rectangle, tallest first in rows with a block between neighbours, and the shape of it all."""
    width = max([int(np.sqrt(sum((h + 1) * (w + 1) for h, w in shapes))), 1, *(w for _, w in shapes)])
    corners, top, left, bottom = [(0, 0)] * len(shapes), 0, 0, 1
    for index in sorted(range(len(shapes)), key=lambda index: -shapes[index][0]):
        rows, columns = shapes[index]
        if left + columns > width:
            top, left = bottom + 1, 0
        corners[index], left, bottom = (top, left), left + columns + 1, max(bottom, top + rows)
    return corners, (bottom, width)


def imaged(raster: Raster, extent: Bounds) -> np.ndarray:
    """The pixels that show part of the field."""
    if not isinstance(raster, Mosaic):
        return np.ones(raster.shape, bool)
    x, y = raster.centres().T - raster.pixel_nm / 2
    return ((x <= extent[1]) & (y <= extent[3])).reshape(raster.shape)


def resample(image: np.ndarray, source: Raster, target: Raster, *, extend: bool = True) -> np.ndarray:
    """The image on another raster, by its nearest pixels. Beyond it, its edge goes on if `extend`, and else 0 does.
    What a mosaic leaves out is 0."""
    if isinstance(target, Mosaic):
        return source.values_at(image, target.centres()).reshape(target.shape)
    places = Raster.to_pixels(source, target.to_nm(np.arange(max(target.shape))[:, None] + np.full(2, 0.5)))
    rows, columns = (np.floor(places[:size, axis]).astype(int) for size, axis in zip(target.shape, (1, 0), strict=True))
    height, width = np.multiply(source.slots.shape, source.side) if isinstance(source, Mosaic) else source.shape
    down, across = rows.clip(0, height - 1), columns.clip(0, width - 1)
    if isinstance(source, Mosaic):
        slot, side = source.slots[np.ix_(down // source.side, across // source.side)], source.side
        found, (y, x) = np.zeros(target.shape, image.dtype), np.nonzero(slot >= 0)
        top, left = np.divmod(slot[y, x], source.homes.shape[1])
        found[y, x] = image[top * side + down[y] % side, left * side + across[x] % side]
    else:
        found = image.take(down, axis=0).take(across, axis=1)
    if not extend:
        found[rows != down], found[:, columns != across] = 0, 0
    return found


def unpacked(raster: Raster, extent: Bounds) -> Raster:
    """A plain raster for what lies on this one, with coarser pixels if need be."""
    if not isinstance(raster, Mosaic):
        return raster
    return Raster.covering(extent, max(raster.pixel_nm, np.diff(extent)[::2].max() / _LONGEST_SIDE))


def halved(raster: Raster) -> Raster:
    """The same area in pixels of half the size."""
    geometry = raster.x_nm, raster.y_nm, raster.pixel_nm / 2, (2 * raster.shape[0], 2 * raster.shape[1])
    if isinstance(raster, Mosaic):
        return Mosaic(*geometry, 2 * raster.side, raster.slots, raster.homes)
    return Raster(*geometry)
