"""Augmented training images, drawn afresh from the localisations each time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from engine.smlm.rendering import Raster
from engine.smlm.segmentation.density import density_weights, network_input, splat, squares

# The planes of a crop.
INPUT, TARGET, WEIGHT, OUTLINES, OUTLINES_KNOWN = slice(0, 3), 3, 4, slice(5, 7), slice(7, 8)

_ROWS_IN_VERSIONS = 3_000_000


@dataclass(frozen=True, eq=False)
class TrainingField:
    """A field to learn from. `known` weighs each row's `target`, 0 leaving it out.

    `outlines`, where they are known, are a raster and its (y, x, 3) image of inside, depth and whether those are known.
    """

    xy: np.ndarray
    channels: np.ndarray
    target: np.ndarray
    known: np.ndarray
    outlines: tuple[Raster, np.ndarray] | None = None

    def take(self, rows: np.ndarray) -> "TrainingField":
        return TrainingField(self.xy[rows], self.channels[rows], self.target[rows], self.known[rows], self.outlines)


def _varied(example: TrainingField, rng: np.random.Generator) -> TrainingField:
    """The same cells as another experiment might have recorded them."""
    count, kind = len(example.xy), rng.random()
    if kind < 0.15:
        keep = example.channels == rng.choice(example.channels)
    elif kind < 0.35:
        keep = rng.random(count) < rng.uniform(0.25, 0.8)
    elif kind < 0.55:
        keep = (example.channels == rng.choice(example.channels)) | (rng.random(count) < rng.uniform(0.3, 1))
    else:
        cluster = squares(example.xy, 250.0)
        keep = (rng.random(cluster.max() + 1) < rng.uniform(0.6, 1))[cluster]
    rows = np.flatnonzero(keep) if keep.any() else np.arange(count)
    denser = kind > 0.9
    varied = example.take(np.tile(rows, 3) if denser else rows)
    # Moving whole clusters keeps the network from learning their pattern by heart.
    cluster = squares(varied.xy, rng.uniform(150, 300))
    xy = varied.xy + rng.normal(0, rng.uniform(0, 110), (cluster.max() + 1, 2))[cluster]
    if denser:
        xy += rng.normal(0, rng.uniform(5, 50), xy.shape)
    if example.outlines is None:
        for _ in range(4):
            wave = np.sin((xy @ rng.normal(0, 1 / 3500, 2) + rng.uniform(0, 7)).astype(np.float32))
            xy += np.outer(wave, rng.normal(0, 200, 2))
    return replace(varied, xy=xy)


class Cropper:
    """Random crops of one example: turned, mirrored, stretched, thinned and shaded."""

    def __init__(self, example: TrainingField, pixel_nm: float, rng: np.random.Generator, versions: int = 12) -> None:
        self.pixel_nm, self.rng, self.outlines = pixel_nm, rng, example.outlines
        self.low, self.high = example.xy.min(axis=0), example.xy.max(axis=0)
        self.known = example.xy[example.known > 0]
        self.marked = example.xy[(example.known > 0) & example.target]
        others = (_varied(example, rng) for _ in range(min(versions - 1, _ROWS_IN_VERSIONS // len(example.xy))))
        self.versions = [self._prepare(example), *map(self._prepare, others)]

    def _prepare(self, example: TrainingField) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        order = np.argsort(example.xy[:, 1])
        weights = density_weights(example.xy, self.pixel_nm)
        share = weights[:, 0]
        values = np.column_stack([weights, share * example.known * example.target, share * example.known, share])
        return example.xy[order], example.xy[order, 1], values[order].astype(np.float32)

    def crop(self, side: int) -> np.ndarray:
        """A (side, side, plane) image."""
        rng = self.rng
        places = self.marked if len(self.marked) and rng.random() < 0.2 else self.known
        centre = places[rng.integers(len(places))] + rng.uniform(-0.25, 0.25, 2) * side * self.pixel_nm
        turn, zoom = rng.uniform(0, 2 * np.pi), np.exp(rng.normal(0, 0.17) + rng.normal(0, 0.07, (2, 1)))
        matrix = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * zoom / self.pixel_nm
        matrix[0] *= rng.choice([-1, 1])
        to_pixels = np.column_stack([matrix, side / 2 - matrix @ centre.clip(self.low, self.high)])

        xy, y, values = self.versions[rng.integers(len(self.versions))]
        corners_y = np.linalg.solve(matrix, np.array([[0, 0, side, side], [0, side, 0, side]]) - to_pixels[:, 2:])[1]
        band = slice(*np.searchsorted(y, [corners_y.min(), corners_y.max()]))
        sums = splat(xy[band], values[band], to_pixels, (side, side))
        marked, known, total = sums[..., 2], sums[..., 3], sums[..., 4] + 1e-6

        gain = 0.25 * cv2.resize(rng.standard_normal((4, 4), np.float32), (side, side)) + np.float32(rng.normal(0, 0.2))
        gain += 0.6 * rng.random() * rng.standard_normal((side, side), np.float32)
        densities = sums[..., :2] * (np.exp(gain) * np.float32(zoom.prod()))[..., None]
        in_field = np.zeros((side, side), np.float32)
        (left, top), (right, bottom) = self.low, self.high
        corners = np.array([[left, top, 1], [right, top, 1], [right, bottom, 1], [left, bottom, 1]]) @ to_pixels.T
        cv2.fillConvexPoly(in_field, corners.round().astype(np.int32), 1.0)
        # Scores count localisations, but full weight would let a few bright clusters rule the loss.
        weight = known / np.sqrt(total)
        outlines = self._outlines(to_pixels, side)
        return np.dstack([network_input(densities, in_field), marked / (known + 1e-6), weight, outlines])

    def _outlines(self, to_pixels: np.ndarray, side: int) -> np.ndarray:
        if self.outlines is None:
            return np.zeros((side, side, 3), np.float32)
        raster, image = self.outlines
        to_nm = np.vstack([np.column_stack([np.eye(2) * raster.pixel_nm, raster.to_nm(np.full(2, 0.5))]), [0, 0, 1]])
        return cv2.warpAffine(image, to_pixels @ to_nm, (side, side))


def draw_crops(croppers: Sequence[Cropper], count: int, side: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Crops from several fields. Barely traced ones come up less often, since what they leave unmarked is doubtful."""
    odds = np.array([len(cropper.marked) / len(cropper.known) + 1e-4 for cropper in croppers]) ** 0.4
    return [croppers[index].crop(side) for index in rng.choice(len(croppers), count, p=odds / odds.sum())]
