"""Stage jumps: steps in the drift from one frame to the next, which a smooth curve cannot follow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

SHORTEST_JUMP_NM = 60.0  # a shorter step breaks no track, and is left to the curve
LONGEST_JUMP_NM = 10_000.0  # how far the same spots are looked for


@dataclass(frozen=True)
class Jump:
    """`frame` is the first at the new place; the data allow any from `earliest` to `latest`."""

    frame: int
    shift_nm: tuple[float, float]
    earliest: int
    latest: int

    @property
    def length_nm(self) -> float:
        return float(np.hypot(*self.shift_nm))

    def plus(self, shift_nm: np.ndarray | tuple[float, float]) -> "Jump":
        x, y = np.add(self.shift_nm, shift_nm).tolist()
        return Jump(self.frame, (x, y), self.earliest, self.latest)


def jump_shifts(jumps: Sequence[Jump], frames: np.ndarray) -> np.ndarray:
    """What jumps, in frame order, add up to at each of `frames`, as (frame, 2)."""
    totals = np.cumsum([(0.0, 0.0), *(jump.shift_nm for jump in jumps)], axis=0)
    return np.asarray(totals[np.searchsorted([jump.frame for jump in jumps], frames, side="right")])


def spanning(starts: np.ndarray, ends: np.ndarray, frames: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For each of successive `frames`, the weight of the spans that start before it and end in it or later."""
    count = len(frames) + 1
    opened, closed = (np.clip(edge + 1 - frames[0], 0, count - 1).astype(np.intp) for edge in (starts, ends))
    return np.cumsum(np.bincount(opened, weights, count) - np.bincount(closed, weights, count))[:-1]


def dated_jump(shift_nm: np.ndarray, frames: np.ndarray, scores: np.ndarray, margin: float) -> Jump:
    """The jump at the frame that scores best, or amid several; frames within `margin` of the best remain possible."""
    best, possible = frames[scores >= scores.max() - 1e-6], frames[scores >= scores.max() - margin]
    x, y = shift_nm.tolist()
    return Jump(int(best[len(best) // 2]), (x, y), int(possible[0]), int(possible[-1]))
