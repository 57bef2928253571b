"""From localisations to images with square pixels, and from an image's values back to the localisations."""

import math
from dataclasses import dataclass

import numba
import numpy as np

from engine import limits
from engine.errors import InputError, require_positive
from engine.running.parallel import CORES, over_cores
from engine.smlm.field import Field

Bounds = tuple[float, float, float, float]

_ROWS_WORTH_A_THREAD = 200_000


@dataclass(frozen=True)
class Raster:
    """A grid of square pixels. Pixel (0, 0) starts at (`x_nm`, `y_nm`); rows follow y and columns follow x.

    As on a camera, pictures show row 0 at the top, so y runs downwards.
    """

    x_nm: float
    y_nm: float
    pixel_nm: float
    shape: tuple[int, int]

    def __post_init__(self) -> None:
        require_positive(pixel_nm=self.pixel_nm)
        rows, columns = self.shape
        if not (rows > 0 and columns > 0 and math.isfinite(self.x_nm) and math.isfinite(self.y_nm)):
            raise InputError("an image needs a finite origin and at least one pixel.")
        limits.FRAME_PIXELS.check(float(rows) * float(columns))
        object.__setattr__(self, "shape", (int(rows), int(columns)))

    @classmethod
    def covering(cls, bounds: Bounds, pixel_nm: float) -> "Raster":
        """The smallest raster that holds every point within (x_min, x_max, y_min, y_max), such as `field.bounds`."""
        require_positive(pixel_nm=pixel_nm)
        x_min, x_max, y_min, y_max = bounds
        rows, columns = (y_max - y_min) / pixel_nm, (x_max - x_min) / pixel_nm
        limits.FRAME_PIXELS.check((rows + 1) * (columns + 1))
        return cls(x_min, y_min, pixel_nm, (math.floor(rows) + 1, math.floor(columns) + 1))

    @classmethod
    def over(cls, field: Field, pixel_nm: float) -> "Raster":
        """The raster that covers a field's `extent`, so that strays lie outside it."""
        require_positive(pixel_nm=pixel_nm)
        try:
            return cls.covering(field.extent, pixel_nm)
        except InputError as error:
            width, height = np.diff(field.extent)[::2] / 1000
            advice = f"the field is {width:,.0f} by {height:,.0f} µm, so check its unit or crop it"
            raise InputError(f"{advice}: at {pixel_nm:g} nm, {error}") from error

    @classmethod
    def fitting(cls, bounds: Bounds, most_pixels: int = 800) -> "Raster":
        """A raster over `bounds` whose longer side has at most that many pixels."""
        x_min, x_max, y_min, y_max = bounds
        return cls.covering(bounds, max(x_max - x_min, y_max - y_min, 1.0) / (most_pixels - 0.5))

    @property
    def bounds(self) -> Bounds:
        """(x_min, x_max, y_min, y_max) of the outer edges, nm."""
        height, width = (size * self.pixel_nm for size in self.shape)
        return self.x_nm, self.x_nm + width, self.y_nm, self.y_nm + height

    def to_pixels(self, xy: np.ndarray) -> np.ndarray:
        """Positions as fractional (column, row); a pixel's centre is at its index plus a half."""
        return (np.asarray(xy, np.float64) - (self.x_nm, self.y_nm)) / self.pixel_nm

    def to_nm(self, columns_rows: np.ndarray) -> np.ndarray:
        """The inverse of `to_pixels`."""
        return np.asarray(columns_rows, np.float64) * self.pixel_nm + (self.x_nm, self.y_nm)

    def centres(self) -> np.ndarray:
        """The centre of every pixel, row by row, as (pixel, 2) in nm."""
        rows, columns = self.shape
        xy = np.empty((rows, columns, 2))
        xy[:, :, 0] = self.x_nm + (np.arange(columns) + 0.5) * self.pixel_nm
        xy[:, :, 1] = self.y_nm + (np.arange(rows)[:, None] + 0.5) * self.pixel_nm
        return xy.reshape(-1, 2)

    def pixel_of(self, xy: np.ndarray) -> np.ndarray:
        """Each position's index into the flattened image, or -1 outside it."""
        xy = np.ascontiguousarray(xy, np.float64).reshape(-1, 2)
        pixels = np.empty(len(xy), np.int32)
        geometry = (float(self.x_nm), float(self.y_nm), float(self.pixel_nm), *self.shape)
        over_cores(lambda a, b: _locate(xy[a:b], *geometry, pixels[a:b]), len(xy), chunk=_ROWS_WORTH_A_THREAD)
        return pixels

    def values_at(self, image: np.ndarray, xy: np.ndarray, outside: float = 0) -> np.ndarray:
        """The value of the pixel that holds each position, in the image's dtype."""
        if image.shape != self.shape:
            raise ValueError(f"image must have the raster's shape {self.shape}, got {image.shape}")
        return np.append(image, np.array(outside, image.dtype))[self.pixel_of(xy)]

    def count(self, xy: np.ndarray) -> np.ndarray:
        """How many of the positions lie in each pixel, as an int32 image."""
        return self.count_groups(xy, np.zeros(len(xy), np.int32), 1)[0]

    def count_groups(self, xy: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
        """Counts of shape (group, y, x). A position whose group is not in `range(group_count)` is left out."""
        if len(groups) != len(xy):
            raise ValueError(f"there are {len(xy)} positions but {len(groups)} groups")
        limits.STACK_PIXELS.check(group_count * math.prod(self.shape))
        xy = np.ascontiguousarray(xy, np.float64).reshape(-1, 2)
        groups = np.ascontiguousarray(groups, np.int32).view()
        groups.flags.writeable = False  # as a table's columns are, so that one compiled kernel serves both

        def count_rows(start: int, stop: int) -> np.ndarray:
            counts = np.zeros((group_count, *self.shape), np.int32)
            origin = float(self.x_nm), float(self.y_nm)
            _count(xy[start:stop], groups[start:stop], *origin, float(self.pixel_nm), counts)
            return counts

        # Each thread fills an image of its own, which only pays when there are more rows than pixels.
        chunk = max(-(-len(xy) // CORES), group_count * math.prod(self.shape), _ROWS_WORTH_A_THREAD)
        total, *others = over_cores(count_rows, len(xy), chunk=chunk) or [count_rows(0, 0)]
        for counts in others:
            total += counts
        return total


def render(field: Field, raster: Raster) -> np.ndarray:
    """Localisations per pixel, as int32 of shape (channel, y, x). A field without channels has one."""
    return raster.count_groups(field.xy, field.channels, max(len(field.channel_names), 1))


@numba.njit(cache=True, nogil=True)
def _locate(xy: np.ndarray, x0: float, y0: float, pixel: float, rows: int, columns: int, out: np.ndarray) -> None:
    for index in range(len(xy)):
        column, row = (xy[index, 0] - x0) / pixel, (xy[index, 1] - y0) / pixel
        inside = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
        out[index] = int(row) * columns + int(column) if inside else -1


@numba.njit(cache=True, nogil=True)
def _count(xy: np.ndarray, groups: np.ndarray, x0: float, y0: float, pixel: float, counts: np.ndarray) -> None:
    group_count, rows, columns = counts.shape
    for index in range(len(xy)):
        column, row, group = (xy[index, 0] - x0) / pixel, (xy[index, 1] - y0) / pixel, groups[index]
        if (column >= 0) & (column < columns) & (row >= 0) & (row < rows) & (group >= 0) & (group < group_count):
            counts[np.uint32(group), np.uint32(row), np.uint32(column)] += 1
