"""Drift curves as straight lines between knots, fitted as smoothly as the evidence suggests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numba
import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from engine.running.parallel import over_cores
from engine.smlm.preparation.jumps import Jump

_JUMP_ERROR_NM = 30.0  # how far off a jump may be as first measured
_VARIANCES = np.logspace(-2, 15, 69)  # of the random steps, relative to what the data can just resolve


@dataclass(frozen=True)
class Knots:
    """`even` frames are evenly spaced; `frames` adds the two on either side of each of `jump_frames`."""

    even: np.ndarray
    frames: np.ndarray
    jump_frames: np.ndarray

    @classmethod
    def over(cls, first_frame: float, last_frame: float, most: int, jumps: Sequence[Jump] = ()) -> "Knots":
        even = np.linspace(first_frame, last_frame, int(max(2, min(most, last_frame - first_frame + 1))))
        at = np.array([jump.frame for jump in jumps], float)
        clear = np.all(np.abs(even[:, None] - (at - 0.5)) > 0.5, axis=1)
        return cls(even, np.unique(np.r_[even[clear], at - 1, at]), at)

    @property
    def count(self) -> int:
        return len(self.frames)

    def locate(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The knot before each frame, and the share of the way to the next."""
        if len(self.jump_frames):
            position = np.interp(frames, self.frames, np.arange(self.count))
        else:  # even spacing needs no search
            position = (frames - self.frames[0]) * ((self.count - 1) / (self.frames[-1] - self.frames[0]))
        before = np.clip(position.astype(np.int32), 0, self.count - 2)
        return before, position - before

    def at(self, curve: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """The curve (frame, 2) at these frames."""
        return np.column_stack([np.interp(frames, self.frames, axis) for axis in curve.T])

    def steps(self, curve: np.ndarray) -> np.ndarray:
        """The curve's step (jump, 2) at each jump."""
        after = np.searchsorted(self.frames, self.jump_frames)
        return np.asarray(curve[after] - curve[after - 1])

    def basis(self, frames: np.ndarray) -> sparse.csr_array:
        """The matrix that takes a curve's values at the knots to its values at `frames`."""
        before, share = self.locate(frames)
        weights, columns = np.column_stack([1 - share, share]), np.column_stack([before, before + 1])
        starts = np.arange(0, 2 * len(frames) + 1, 2)
        return sparse.csr_array((weights.ravel(), columns.ravel(), starts), shape=(len(frames), self.count))


@dataclass(frozen=True)
class Evidence:
    """What data say about a curve d (knot, 2), as the log-likelihood `d·pull - d·stiffness·d / 2`."""

    stiffness: np.ndarray
    pull: np.ndarray

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(self.stiffness + other.stiffness, self.pull + other.pull)


@numba.njit(cache=True, nogil=True)
def subtract_curve(xy: np.ndarray, before: np.ndarray, share: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """Positions less the curve at each one's place between the knots, from `Knots.locate`."""
    moved = np.empty((len(xy), 2))
    for i in range(len(xy)):
        for axis in range(2):
            moved[i, axis] = (
                xy[i, axis] - (1 - share[i]) * curve[before[i], axis] - share[i] * curve[before[i] + 1, axis]
            )
    return moved


def fit_curve(evidence: Evidence, knots: Knots, orders: Sequence[int] = (1, 2, 3)) -> np.ndarray:
    """The most probable curve: smooth over the even knots, with a step at each jump for what is left of it."""
    if not len(knots.jump_frames):
        return _smooth_curve(evidence, orders)
    steps = (knots.frames[:, None] >= knots.jump_frames).astype(float)
    coupling = evidence.stiffness @ steps
    solver = np.linalg.solve(steps.T @ coupling + np.eye(steps.shape[1]) / _JUMP_ERROR_NM**2, steps.T)
    # What the steps can explain is taken out of the evidence for the smooth part.
    left = np.eye(knots.count) - coupling @ solver
    even = Knots(knots.even, knots.even, np.empty(0)).basis(knots.frames).toarray()
    rest = Evidence(even.T @ left @ evidence.stiffness @ even, even.T @ left @ evidence.pull)
    smooth = even @ _smooth_curve(rest, orders)
    return np.asarray(smooth + steps @ solver @ (evidence.pull - evidence.stiffness @ smooth))


def _smooth_curve(evidence: Evidence, orders: Sequence[int]) -> np.ndarray:
    """The most probable curve, if its position (order 1), speed (2) or acceleration (3) wanders at random.

    The order and the size of the random steps are those that make the data likeliest, so nothing is tuned. Where
    the data are silent, as across a change of channel, the curve carries on as it was going.
    """
    fits = over_cores(lambda k, _: _curve_of_order(evidence, orders[k]), len(orders), chunk=1)
    return max(fits, key=lambda fit: fit[0])[1]


def _curve_of_order(evidence: Evidence, order: int) -> tuple[float, np.ndarray]:
    """The log-likelihood of the data, and the curve."""
    steps = _curves_from_steps(count := len(evidence.pull), order)
    stiffness = steps.T @ evidence.stiffness @ steps
    if not (strength := np.trace(stiffness)) > 0:
        return -np.inf, np.zeros_like(evidence.pull)
    # Made tridiagonal by reflections, it is solved for every variance sooner than its eigenvectors are found.
    packed, diagonal, beside, scales, _ = lapack.dsytrd(stiffness.T, lower=True, lwork=8 * count, overwrite_a=True)
    reflections, pulls = np.asfortranarray(packed[1:, :-1]), steps.T @ evidence.pull
    pulls[1:] = lapack.dormqr("L", "T", reflections, scales, pulls[1:], 2)[0]
    pivots, left, sizes = np.empty(len(pulls)), np.empty(pulls.shape), np.zeros(pulls.shape)
    likelihood = _likeliest_steps(diagonal, beside, pulls, _VARIANCES / strength, pivots, left, sizes)
    sizes[1:] = lapack.dormqr("L", "N", reflections, scales, sizes[1:], 2)[0]
    return likelihood, steps @ sizes


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _likeliest_steps(
    diagonal: np.ndarray,
    beside: np.ndarray,
    pulls: np.ndarray,
    variances: np.ndarray,
    pivots: np.ndarray,
    left: np.ndarray,
    sizes: np.ndarray,
) -> float:
    """For a tridiagonal stiffness: the best log-likelihood among the variances, and the `sizes` (step, 2) under it.

    `pivots` and `left` are room for the elimination.
    """
    best = -np.inf
    for variance in variances:
        likelihood, sound = 0.0, True
        for i in range(len(pulls)):
            ratio = beside[i - 1] / pivots[i - 1] if i else 0.0
            pivots[i] = diagonal[i] + 1 / variance - (ratio * beside[i - 1] if i else 0.0)
            for axis in range(2):
                left[i, axis] = pulls[i, axis] - (ratio * left[i - 1, axis] if i else 0.0)
            likelihood += (left[i, 0] ** 2 + left[i, 1] ** 2) / (2 * pivots[i]) - math.log(variance * pivots[i])
            sound &= variance * pivots[i] > 0.5  # it is at least 1 until rounding takes over
        if not sound:
            break
        if likelihood > best:
            best = likelihood
            for i in range(len(pulls) - 1, -1, -1):
                for axis in range(2):
                    carried = beside[i] * sizes[i + 1, axis] if i < len(beside) else 0.0
                    sizes[i, axis] = (left[i, axis] - carried) / pivots[i]
    return best


@lru_cache(maxsize=6)
def _curves_from_steps(count: int, order: int) -> np.ndarray:
    """Columns are the centred curves made by one random step each, and by a speed or acceleration at the start."""
    curves = np.tril(np.ones((count, count)))
    for _ in range(order - 1):
        curves = np.column_stack([np.full(count, np.linalg.norm(curves[-1])), curves]).cumsum(axis=0)
    return curves - curves.mean(axis=0)


def usual_size(shifts: np.ndarray, groups: np.ndarray) -> float:
    """The length that nine in ten of the shifts (row, 2) stay under, each taken from the median of its group."""
    step = 1 + len(shifts) // 20_000
    shifts, groups = shifts[::step].copy(), groups[::step]
    for group in np.unique(groups):
        shifts[groups == group] -= np.median(shifts[groups == group], axis=0)
    return float(np.quantile(np.hypot(*shifts.T), 0.9))
