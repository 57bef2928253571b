"""The place that a region covers, and what that shape implies for random points in it."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

_DIRECTIONS = 32


@dataclass(frozen=True, eq=False)
class RegionMask:
    """Square pixels; `image[0, 0]` has its lowest corner at `origin_nm` (x, y).

    `area_error` is the relative standard error of the area, for a mask that was estimated from points.
    """

    image: np.ndarray
    origin_nm: np.ndarray
    pixel_nm: float
    area_error: float = 0.0

    @cached_property
    def area_nm2(self) -> float:
        return np.count_nonzero(self.image) * self.pixel_nm**2

    def pixels_of(self, xy: np.ndarray) -> np.ndarray:
        """Each point's pixel as a flat index; a point off the image gets the index just past the end."""
        height, width = self.image.shape
        columns, rows = (np.floor((xy[:, axis] - self.origin_nm[axis]) / self.pixel_nm) for axis in (0, 1))
        on_image = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        return np.where(on_image, rows * width + columns, self.image.size).astype(np.intp)

    def contains(self, xy: np.ndarray) -> np.ndarray:
        pixels = self.pixels_of(xy)
        return self.image.take(pixels, mode="clip") & (pixels < self.image.size)

    def cropped(self) -> "RegionMask":
        """The same place on the smallest image that holds it."""
        left, bottom, width, height = cv2.boundingRect(self.image.view(np.uint8))
        image = self.image[bottom : bottom + height, left : left + width].copy()
        return replace(self, image=image, origin_nm=self.origin_nm + np.array([left, bottom]) * self.pixel_nm)

    def random_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent, uniformly random positions in the mask."""
        rows, columns = np.nonzero(self.image)
        chosen = rng.integers(len(rows), size=count)
        points = rng.random((count, 2))
        points[:, 0] += columns[chosen]
        points[:, 1] += rows[chosen]
        points *= self.pixel_nm
        points += self.origin_nm
        return points

    def pair_chances(self, edges_nm: np.ndarray) -> np.ndarray:
        """The chance that two random points in the mask lie a distance apart that falls in each bin."""
        reach = min(int(edges_nm[-1] / self.pixel_nm), max(self.image.shape)) + 2
        shape = [cv2.getOptimalDFTSize(max(size, reach) + reach) for size in self.image.shape]
        padded = np.zeros(shape, np.float32)
        padded[: self.image.shape[0], : self.image.shape[1]] = self.image
        spectrum = cv2.dft(padded)
        power = cv2.mulSpectrums(spectrum, spectrum, 0, conjB=True)
        overlap = cv2.idft(power, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)

        # Between whole shifts, the overlap of a set of squares with itself is exactly bilinear.
        radii = edges_nm[:-1, None] + np.diff(edges_nm)[:, None] * (np.arange(4) + 0.5) / 4
        angles = (np.arange(_DIRECTIONS) + 0.5) * np.pi / _DIRECTIONS
        rows, columns = (
            (radii[..., None] * along(angles) / self.pixel_nm).clip(1 - reach, reach - 1) for along in (np.sin, np.cos)
        )
        row, column = np.floor(rows).astype(int), np.floor(columns).astype(int)
        up, right = rows - row, columns - column
        shared = sum(
            overlap[row + dy, column + dx].round() * (up if dy else 1 - up) * (right if dx else 1 - right)
            for dy in (0, 1)
            for dx in (0, 1)
        )
        mean_overlap_nm2 = np.average(np.mean(shared, axis=2), axis=1, weights=radii) * self.pixel_nm**2
        return np.pi * np.diff(edges_nm**2) * mean_overlap_nm2 / self.area_nm2**2

    def unevenness(self, radii_nm: np.ndarray) -> np.ndarray:
        """How much the mask's area within each radius varies from point to point, as variance over mean squared."""
        sides = np.unique(np.round(np.linspace(0, radii_nm[-1], 5) * np.sqrt(np.pi) / self.pixel_nm / 2) * 2 + 1)
        image, spreads = self.image.astype(np.float32), []
        for side in np.minimum(sides, 2 * max(image.shape) + 1).astype(int):  # squares stand in for discs
            nearby = cv2.blur(image, (side, side), borderType=cv2.BORDER_CONSTANT)[self.image]
            spreads.append(nearby.var() / nearby.mean() ** 2)
        return np.interp(radii_nm, sides * self.pixel_nm / np.sqrt(np.pi), spreads)

    def outlines(self) -> list[np.ndarray]:
        """Closed (x, y) polygons for drawing, nm; those of holes run the other way round."""
        doubled = np.pad(self.image, 1).repeat(2, axis=0).repeat(2, axis=1).view(np.uint8)
        contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        polygons = (cv2.approxPolyDP(contour, 1.4, closed=True)[:, 0] for contour in contours)
        return [
            (np.vstack([corners, corners[:1]]) - 1.5) * self.pixel_nm / 2 + self.origin_nm
            for corners in polygons
            if len(corners) > 2
        ]


def distance_to(image: np.ndarray) -> np.ndarray:
    """Each pixel's distance, in pixels, to the nearest one that is set."""
    return cv2.distanceTransform((~image).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
