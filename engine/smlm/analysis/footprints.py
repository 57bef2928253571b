"""Estimating the place that a region covers when a table says only which points belong to it.

An outline drawn around the points hugs them, which overstates their density and understates g(r). So the outline
gives only the shape. The area is the number of points over their density well inside it, where the outline was not
chosen to suit them.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from engine.smlm.analysis.masks import RegionMask, distance_to

FEWEST_POINTS = 10
_BALL_NM = 1000.0  # gaps that a ball of this radius cannot enter belong to the region
_RIM_NM = 200.0  # deep enough to hold the blinks of a molecule that the outline touches
_MOST_PIXELS = 3_000_000
_MEAN_DEPTH = 2.5  # in pixels, as in a band 8 pixels wide
_PIXEL_ERROR = 0.004  # of the area, from drawing it in pixels


@dataclass(frozen=True)
class _Draft:
    """An outline, with the region's points in each pixel and the pixels that hold other points."""

    mask: RegionMask
    counts: np.ndarray
    foreign: np.ndarray
    depth: np.ndarray


class Footprints:
    """The masks of the regions in one field. `labels` holds each point's region."""

    def __init__(self, xy: np.ndarray, labels: np.ndarray) -> None:
        order = np.argsort(xy[:, 1])
        self._x, self._y, self._labels = xy[order, 0], xy[order, 1], labels[order]

    def estimate(self, label: int, points: np.ndarray) -> RegionMask | None:
        """The mask of the region that has these points; None if they are too few, or all on one spot."""
        if len(points) < FEWEST_POINTS:
            return None
        points = _without_strays(points)
        low, high = (np.array([extreme(axis) for axis in points.T]) for extreme in (np.min, np.max))
        if not 1e-3 < (high - low).max() < 1e12:
            return None
        ball_nm = _ball_radius(points, low, high)
        low, high = low - 1.4 * ball_nm, high + 1.4 * ball_nm
        others = self._others(label, low, high)
        finest_nm = np.sqrt(np.prod(high - low) / _MOST_PIXELS)
        pixel_nm = max(ball_nm / 8, finest_nm)
        for _ in range(3):
            draft = _outline(points, others, _blank(low, high, pixel_nm), ball_nm)
            spacing_nm = np.sqrt(draft.mask.area_nm2 / len(points))
            # The outermost layer of pixels adds 1 to the mean depth however thin the region is.
            thinness = max(draft.depth[draft.mask.image].mean() - 0.8, 0.4) / (_MEAN_DEPTH - 0.8)
            finer_nm = max(0.9 * pixel_nm * thinness, finest_nm, spacing_nm / 4)
            if finer_nm > 0.8 * pixel_nm:
                break
            pixel_nm = finer_nm
        return _with_unbiased_area(draft, ball_nm).cropped()

    def _others(self, label: int, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        band = slice(*np.searchsorted(self._y, [low[1], high[1]]))
        x, y = self._x[band], self._y[band]
        chosen = (x >= low[0]) & (x < high[0]) & (self._labels[band] != label)
        return np.column_stack([x[chosen], y[chosen]])


def _without_strays(points: np.ndarray) -> np.ndarray:
    """Leave out the odd point so far from the rest that it would blur the whole mask."""
    sample = np.sort(points[:: len(points) // 2000 + 1], axis=0)
    trimmed = max(1, len(sample) // 100)
    low, high = sample[trimmed], sample[-1 - trimmed]
    margin = max((high - low).max(), 5 * _BALL_NM)
    near = np.abs(points - (low + high) / 2) <= 1.5 * margin
    return points if near.all() else points[near.all(axis=1)]


def _blank(low: np.ndarray, high: np.ndarray, pixel_nm: float) -> RegionMask:
    width, height = ((high - low) / pixel_nm).astype(int) + 1
    return RegionMask(np.zeros((height, width), bool), low, float(pixel_nm))


def _counts(points: np.ndarray, frame: RegionMask) -> np.ndarray:
    return np.bincount(frame.pixels_of(points), minlength=frame.image.size + 1)[:-1].reshape(frame.image.shape)


def _ball_radius(points: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """Three times the step that links most points into long chains, so that chance leaves no gap as wide."""
    extent_nm = float((high - low).max())
    step_nm = max(min(_BALL_NM, extent_nm / 6) / 3, extent_nm / 1000)
    while True:
        counts = _counts(points, _blank(low, high, step_nm))
        _, pieces, boxes, _ = cv2.connectedComponentsWithStats((counts > 0).view(np.uint8), connectivity=8)
        lengths = boxes[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1)
        long = lengths >= min(12, extent_nm / step_nm / 2)
        # Squares are counted, not points, so that one bright bead does not outvote the rest.
        if long[pieces[counts > 0]].mean() >= 0.5:
            return 3 * step_nm
        step_nm *= 1.25


def _outline(points: np.ndarray, others: np.ndarray, frame: RegionMask, ball_nm: float) -> _Draft:
    """What a ball rolling around the points cannot reach, less the parts that other regions' points claim."""
    counts, foreign = _counts(points, frame), _counts(others, frame) > 0
    ball, to_own = ball_nm / frame.pixel_nm, distance_to(counts > 0)
    inside = distance_to(to_own > ball) > ball
    depth = distance_to(~inside)
    if (intruders := foreign & (depth >= 2)).any():
        inside &= to_own <= distance_to(intruders)
        depth = distance_to(~inside)
    return _Draft(replace(frame, image=inside), counts, foreign, depth)


def _with_unbiased_area(draft: _Draft, ball_nm: float) -> RegionMask:
    """Grow or shrink the outline evenly until the points have the same density in all of it as in its core."""
    inside, depth, pixel_nm = draft.mask.image, draft.depth, draft.mask.pixel_nm
    # A thin rim leaves more points to count, but where points come in clumps it must hold whole clumps.
    counts = draft.counts[depth >= 2]
    clumped = counts.size > 0 and counts.var() > 1.25 * counts.mean()
    rim = min(_RIM_NM / pixel_nm + 0.5, float(np.quantile(depth[inside], 2 / 3 if clumped else 1 / 3)))
    core = depth >= max(2.0, rim)
    total, in_core = draft.counts.sum(), draft.counts[core].sum()
    if in_core < FEWEST_POINTS:
        return replace(draft.mask, area_error=0.5)
    wanted = np.count_nonzero(core) * total / in_core

    # Uneven density misleads that estimate, so it is held to what chance can explain: the outermost pixels are
    # at least half covered on average, and the region ends before its neighbours' points begin.
    outside = distance_to(inside)
    allowed = outside <= ball_nm / pixel_nm / 4
    if draft.foreign.any():
        allowed &= outside <= 3 * distance_to(draft.foreign)
    least = np.count_nonzero(inside) - 0.6 * np.count_nonzero(inside & (depth < 2))
    candidates = np.flatnonzero(allowed)
    size = int(np.clip(round(wanted), least, len(candidates)))

    signed = cv2.GaussianBlur(np.where(inside, depth - 0.5, 0.5 - outside), (0, 0), 1.0)
    image = np.zeros(inside.shape, bool)
    image.flat[candidates[np.argpartition(-signed.flat[candidates], size - 1)[:size]]] = True
    error = np.hypot(np.sqrt(1 / in_core - 1 / total), _PIXEL_ERROR)
    return replace(draft.mask, image=image, area_error=float(error))
