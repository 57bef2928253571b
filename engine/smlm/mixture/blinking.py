"""Whether molecules are seen repeatedly, and over what distance, from frames or else from positions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.smlm.mixture.clumping import MOST_PROBES, NEIGHBOURS, Clumping, judge_clumping
from engine.smlm.mixture.strips import nearest_rows

_FEWEST_PROBES = 12
_FEWEST_RETURNS, _LEAST_RETURNING = 20, 0.08  # rows seen again in the next frame; a smaller share may be moving debris
_OVER_CHANCE = 3.0  # times as many as have one as near in a distant frame
_DISTANT = 0.1  # of the recording
_MEDIAN_STEP = 2 * np.sqrt(np.log(2))  # between two localisations of a molecule, in precisions
_MOST_OVER_MEASURED = 2.0  # drift spreads blinks up to this much further than consecutive frames show


class Patch(NamedTuple):
    """Localisations that lie together: positions (nm) and, if known, frames and precisions (nm)."""

    xy: np.ndarray
    frames: np.ndarray | None = None
    precisions: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Patch":
        return Patch(self.xy[rows], *(None if column is None else column[rows] for column in self[1:]))


def find_blinking(patches: Sequence[Patch]) -> Clumping:
    """How the molecules of these patches blink."""
    patches = [each.take(np.unique(each.xy.view(np.complex128).ravel(), return_index=True)[1]) for each in patches]
    patches = [patch for patch in patches if len(patch.xy) > 1]
    step = sum(len(patch.xy) for patch in patches) // MOST_PROBES + 1
    distances = [_distances(patch.xy, step) for patch in patches]
    if sum(map(len, distances)) < _FEWEST_PROBES:
        return Clumping(0.0, 0.0, 1.0)
    measured = _precision_from_frames(patches, step)
    stated = np.concatenate([[], *(patch.precisions for patch in patches if patch.precisions is not None)])
    stated = stated[np.isfinite(stated) & (stated > 0)]
    found = judge_clumping(np.concatenate(distances), step, measured or (np.median(stated) if len(stated) else 0.0))
    if not measured:
        return found
    return Clumping(1.0, float(np.clip(found.sigma_nm, measured, _MOST_OVER_MEASURED * measured)), found.rows)


def _distances(xy: np.ndarray, step: int) -> np.ndarray:
    """From every `step`th point to its nearest others; infinite for those that a small patch lacks."""
    apart = nearest_rows(xy, xy[::step], min(NEIGHBOURS + 1, len(xy)))[0][:, 1:]
    return np.pad(apart, ((0, 0), (0, NEIGHBOURS - apart.shape[1])), constant_values=np.inf)


def _nearest_in_frames(xy: np.ndarray, frames: np.ndarray, places: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The distance from each place to the nearest point of the frame `wanted` for it; infinite if that is empty."""
    present, ranks = np.unique(frames, return_inverse=True)
    at = present.searchsorted(wanted).clip(max=len(present) - 1)
    gap = np.array([0, 3 * np.hypot(*np.ptp(xy, axis=0))])  # the frames are laid out one above the other
    rows = nearest_rows(xy + ranks[:, None] * gap, places + at[:, None] * gap, 1)[1][:, 0]
    return np.where(present[at] == wanted, np.linalg.norm(xy[rows] - places, axis=1), np.inf)


def _precision_from_frames(patches: Sequence[Patch], step: int) -> float:
    """From the distances to the nearest localisation in the next frame, or 0 if those are no nearer than by chance."""
    nearest = [np.empty((2, 0))]
    for xy, frames, _ in patches:
        if frames is not None and (span := np.ptp(frames) + 1) > 1 / _DISTANT:
            frames = frames - frames.min()
            later = np.add.outer([1, 1 + np.floor(span * _DISTANT)], frames[::step]) % span
            nearest.append(_nearest_in_frames(xy, frames, np.tile(xy[::step], (2, 1)), later.ravel()).reshape(2, -1))
    following, distant = np.sort(np.hstack(nearest))
    following = following[np.isfinite(following)]
    returns, chance = np.arange(1, len(following) + 1), distant.searchsorted(following, "right")
    gain = returns - _OVER_CHANCE * chance
    if gain.max(initial=0) < max(_FEWEST_RETURNS, _LEAST_RETURNING * len(distant)):
        return 0.0
    return float(following[gain.argmax() // 2] / _MEDIAN_STEP)
