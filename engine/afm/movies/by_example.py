"""Picking what looks like an example, by correlation within a disc. Lengths are in pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from engine.afm.movies.images import PICK, blur, coarsen, local_maxima, refined, spaced, view
from engine.afm.movies.lattice import symmetry_axis
from engine.afm.registration.poses import Poses
from engine.afm.subpixel import vertex

_ANGLES_DEG = tuple(Poses.rotations(24).angle_deg.tolist())
_CONTRASTS = (0.4, 2.5)  # a match is about as tall as the example
_LEAST_LIKENESS = 0.3
_MOST_AVERAGED = 200


@dataclass(frozen=True, eq=False)
class Template:
    """The example, on frames as `_working` makes them. On a lattice it is matched without turning."""

    image: np.ndarray
    size: float
    radius: float
    margin: float
    on_lattice: bool
    min_likeness: float = _LEAST_LIKENESS

    @property
    def angles_deg(self) -> tuple[float, ...]:
        return (0.0,) if self.on_lattice else _ANGLES_DEG

    def pick(self, image: np.ndarray) -> np.ndarray:
        """The matches that lie at least `margin` inside the frame, best first."""
        working, factor = _working(image, self.size)
        return refined(self._match(working, factor)[0], factor)

    def _match(self, working: np.ndarray, factor: int) -> tuple[np.ndarray, np.ndarray]:
        side = len(self.image)
        offsets = np.arange(side) - side // 2
        disc = (np.hypot.outer(offsets, offsets) <= self.radius / factor).astype(np.float32)
        best, best_turn = np.full_like(working, -np.inf), np.zeros(working.shape, np.uint8)
        for turn, angle in enumerate(self.angles_deg):
            kernel = view(self.image, side // 2, side // 2, side, -angle)
            kernel = (kernel - kernel[disc > 0].mean()) * disc
            strength = max(float(np.linalg.norm(kernel)), 1e-9)
            product = _correlate(working, kernel / strength)
            np.putmask(best_turn, product > best, turn)
            np.maximum(best, product, out=best)
        variation = _correlate(working**2, disc) - _correlate(working, disc) ** 2 / disc.sum()
        likeness = best / np.sqrt(np.maximum(variation, (_CONTRASTS[0] * strength) ** 2))
        distance = (0.75 if self.on_lattice else 0.7) * self.size / factor
        x, y = local_maxima(likeness, distance / 2, self.min_likeness)
        x, y = (each[spaced(x, y, distance)] for each in (x, y))
        contrast, edge = best[y, x] / strength, max(self.margin / factor, 1)
        is_inside = (np.minimum(x, y) >= edge) & (x < working.shape[1] - edge) & (y < len(working) - edge)
        x, y = (each[is_inside & (contrast > _CONTRASTS[0]) & (contrast < _CONTRASTS[1])] for each in (x, y))
        picks = np.zeros(len(x), PICK)
        picks["x"] = x + vertex(*(likeness[y, x + step] for step in (-1, 0, 1)))
        picks["y"] = y + vertex(*(likeness[y + step, x] for step in (-1, 0, 1)))
        picks["likeness"], picks["height"] = np.minimum(likeness[y, x], 1), np.nan
        return picks, np.take(self.angles_deg, best_turn[y, x])

    def averaged(self, images: Sequence[np.ndarray]) -> "Template":
        """The mean of the best matches, which has less noise than one example, with a threshold to suit it."""
        mean, usual = self._mean_match(images, len(self.image))
        return replace(self, image=mean, min_likeness=max(_LEAST_LIKENESS, (0.6 if self.on_lattice else 0.7) * usual))

    def centred_on_axis(self, images: Sequence[np.ndarray]) -> "Template":
        """The template moved to the lattice's axis of highest symmetry, where an oligomer usually has its centre."""
        side = len(self.image)
        cell, _ = self._mean_match(images, 2 * side + 1)
        return replace(self, image=view(cell, *symmetry_axis(cell), side, 0))

    def _mean_match(self, images: Sequence[np.ndarray], side: int) -> tuple[np.ndarray, float]:
        """The mean of the good matches on a square of `side`, and the likeness of a good one."""
        views, scores = [], []
        for image in images:
            working, factor = _working(image, self.size)
            picks, angles = self._match(working, factor)
            for pick, angle in zip(picks[:_MOST_AVERAGED], angles, strict=False):
                views.append(view(working, pick["x"], pick["y"], side, angle))
                scores.append(pick["likeness"])
        if not scores:
            return view(self.image, len(self.image) // 2, len(self.image) // 2, side, 0), 0.0
        usual = float(np.quantile(scores, 0.75))
        return np.mean([each for each, score in zip(views, scores, strict=True) if score >= 0.85 * usual], 0), usual


def template_at(
    image: np.ndarray, x: float, y: float, *, size: float, radius: float, margin: float, on_lattice: bool
) -> Template:
    """The disc of `radius` around (x, y), as the example of a particle that is `size` wide."""
    working, factor = _working(image, size)
    side = 2 * int(radius / factor) + 5
    example = view(working, (x + 0.5) / factor - 0.5, (y + 0.5) / factor - 0.5, side, 0)
    return Template(example, size, radius, margin, on_lattice)


def _working(image: np.ndarray, size: float) -> tuple[np.ndarray, int]:
    coarse, factor = coarsen(image, size / 1.5)
    return blur(coarse - coarse.mean(), 0.8), factor


def _correlate(image: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    padded = cv2.copyMakeBorder(image, *[len(kernel) // 2] * 4, cv2.BORDER_REPLICATE)
    return cv2.matchTemplate(padded, kernel, cv2.TM_CCORR)
