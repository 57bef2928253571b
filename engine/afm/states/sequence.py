"""The frames' order in time: which follows which, whether that order means anything, and what repeats are worth."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from engine.afm.stack import Stack
from engine.afm.states import thresholds

_TESTED_FEATURES = 12


@dataclass(frozen=True, eq=False)
class Records:
    """A stack's frames, particle by particle and in order of time. Times are in frames if the stack has none.

    Attributes
    ----------
    times : ndarray, shape (frame,)
    order : ndarray of int, shape (frame,)
    record : ndarray of int, shape (frame,)
        For each entry of `order`. A new record begins with each particle, and wherever its clock starts again.
    interval : float
        The usual time from one frame to the next.
    """

    times: np.ndarray
    order: np.ndarray
    record: np.ndarray
    interval: float

    @property
    def moments(self) -> np.ndarray:
        """Each frame's (record, time in intervals)."""
        moments = np.empty((len(self.order), 2))
        moments[self.order, 0], moments[:, 1] = self.record, self.times / (self.interval or 1.0)
        return moments


def records(stack: Stack) -> Records:
    known = (column for column in (stack.times_s, stack.movie_frames) if column is not None)
    times = np.asarray(next(known, np.arange(len(stack))), float)
    particles = np.zeros(len(stack), np.int64) if stack.particles is None else np.asarray(stack.particles)
    order = np.lexsort((times, particles))
    if ((np.diff(times[order]) == 0) & (np.diff(particles[order]) == 0)).any():  # movies that were joined end to end
        order = np.argsort(particles, kind="stable")
    steps = np.diff(times[order])
    goes_on = (steps > 0) & (np.diff(particles[order]) == 0)
    interval = float(np.median(steps[goes_on])) if goes_on.any() else 0.0
    return Records(times, order, np.concatenate([[0], np.cumsum(~goes_on)]), interval)


def in_time(moments: np.ndarray) -> np.ndarray:
    """The indices that put rows of `Records.moments` in order."""
    return np.lexsort(moments.T[::-1])


def if_ordered(features: np.ndarray, moments: np.ndarray) -> np.ndarray | None:
    """`moments` if frames that follow each other are more alike, in some feature, than in a shuffled stack."""
    leading = features[in_time(moments), :_TESTED_FEATURES]
    ranks = leading.argsort(axis=0).argsort(axis=0) - (len(leading) - 1) / 2  # which freaks cannot sway
    scores = (ranks[1:] * ranks[:-1]).sum(axis=0) / (ranks**2).sum(axis=0) * np.sqrt(len(ranks))
    scores = scores[np.ptp(leading, axis=0) > 0]
    alike = len(scores) and max(scores.max(), scores.sum() / np.sqrt(len(scores))) > thresholds.ORDER_EVIDENCE
    return moments if alike else None


def independent_share(
    white: np.ndarray, along: np.ndarray, side: np.ndarray, moments: np.ndarray | None
) -> tuple[float, float]:
    """What a frame of two groups is worth, from 0 to 1: in all directions, and in the one that parts them.

    `white` (frame, feature) holds residuals from each group's mean, and `along` (frame,) places on the line between
    the groups. A slow motion lingers by chance, which shows as memory in the residuals; dwelling in a state does not.
    Each visit counts at least once.
    """
    if moments is None:
        return 1.0, 1.0
    order = in_time(moments)
    visits, centres = 1 + np.count_nonzero(np.diff(side[order])), np.bincount(side, along) / np.bincount(side)
    order = order[np.argsort(side[order], kind="stable")]
    overall, across = (
        max(1 / autocorrelation_time(series), visits / len(side))
        for series in (white[order], (along - centres[side.astype(int)])[order, None])
    )
    return min(overall, across), across


def switches_by_jumps(along: np.ndarray, side: np.ndarray, moments: np.ndarray | None) -> bool:
    """Whether the molecule often crosses the whole gap between two groups from one frame to the next."""
    if moments is None:
        return False
    order = in_time(moments)
    record, time = np.diff(moments[order], axis=0).T
    jumps = np.abs(np.diff(along[order]))[np.diff(side[order]) & (record == 0) & (np.round(time) <= 1)]
    gap = abs(along[side].mean() - along[~side].mean())
    return len(jumps) >= thresholds.FEWEST_JUMPS and bool(np.median(jumps) > thresholds.JUMP * gap)


def autocorrelation_time(series: np.ndarray) -> float:
    """Of series (time, feature) about zero, pooled, summed for as long as it is positive (Geyer, 1992)."""
    size = fft.next_fast_len(2 * len(series), real=True)
    power = (np.abs(fft.rfft(series, size, axis=0)) ** 2).sum(axis=1)
    covariance = fft.irfft(power, size)[: len(series) // 2 * 2]
    if not covariance[0] > 0:
        return 1.0
    pairs = covariance.reshape(-1, 2).sum(axis=1) / covariance[0]
    return max(1.0, 2 * float(np.minimum.accumulate(pairs).clip(0).sum()) - 1)
