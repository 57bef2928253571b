"""Localisation precision from the nearest neighbours in adjacent frames (NeNA; Endesfelder et al. 2014).

Two localisations of one emitter, each off by `s` along each axis, lie a distance apart that follows a Rayleigh
distribution with its peak at `s` times the root of two.
"""

import math
from dataclasses import dataclass

import numba
import numpy as np
from scipy.optimize import least_squares

from engine.smlm.field import Field
from engine.smlm.preparation.blinks import already_grouped, without_frames

_REACH_NM = 400.0
_TRIALS_NM = np.geomspace(0.3, 100, 60)
_MOST_ROWS, _MOST_CANDIDATES = 200_000, 4_000_000
_RUN = 200  # frames that stay together when a long table is thinned
_LATER_BLINKS = range(3, 7)  # frames apart; grouping has merged what lay closer
_UNRELATED = 1000  # frames apart, at most a quarter of the recording
_FEWEST_PAIRS = 50
_OVER_CHANCE = 3  # with fewer close pairs than this many times chance, neighbours would widen the peak
_BINS, _FITTED, _KEPT = 60, 5.0, 8.0  # the last two in rough precisions
_WORTH_A_SHOULDER = 10.0  # chi-squared, for three more parameters
_LEAST_FILLED = 0.8  # of the fit under one precision; grouping leaves a hole there
_LEAST_GROUPING = 5.0  # precisions; misses 0.2% of a Rayleigh distribution


@dataclass(frozen=True, eq=False)
class Precision:
    """`nm` is along one axis. It is None where it cannot be measured, and `remark` then says why.

    `of_blinks` says that the table was grouped already, so that whole blinks were compared with the next ones.
    `blink_nm` is the distance that holds the rows of one blink. The arrays are the histogram and its fit.
    """

    nm: float | None
    remark: str = ""
    pairs: int = 0
    of_blinks: bool = False
    blink_nm: float | None = None
    distances_nm: np.ndarray | None = None
    counts: np.ndarray | None = None
    fitted: np.ndarray | None = None


def measure_precision(field: Field, rows: np.ndarray | None = None) -> Precision:
    """The precision of the rows in a mask, or of all. Only rows of one channel are paired."""
    if reason := without_frames(field):
        return Precision(None, reason)
    timeline = _Timeline(field, np.ones(len(field), bool) if rows is None else rows)
    if not already_grouped(field) and (found := _from_lags(timeline, range(1, 2))):
        return found
    return _from_lags(timeline, _LATER_BLINKS) or Precision(None, "too few molecules are seen in neighbouring frames")


class _Timeline:
    """Rows sorted by channel, frame and x, so that a row's partners in another frame lie in one run."""

    def __init__(self, field: Field, rows: np.ndarray) -> None:
        frames = field.table["frame"].to_numpy()
        stride = -(-int(np.count_nonzero(rows)) // _MOST_ROWS)
        chosen = np.flatnonzero(rows & ((frames - frames.min()) // _RUN % stride == 0) if stride > 1 else rows)
        x, self.y = (field.table[axis].to_numpy()[chosen].clip(-1e7, 1e7).astype(float) for axis in "xy")
        frames, channels = (frames[chosen] - frames.min()).astype(np.int64), field.channels[chosen].astype(np.int64)
        spans = [np.ptp(frames[channels == channel]) for channel in np.unique(channels)]
        apart, period = min(min(spans, default=0) // 4, _UNRELATED), max(stride, 1) * _RUN
        self.unrelated = max(apart // period, 1) * period if stride > 1 else max(apart, 2 * _LATER_BLINKS.stop)
        slots = frames + channels * (frames.max(initial=0) + self.unrelated + 1)
        self.width = np.ptp(np.append(x, 0)) + 2 * _REACH_NM
        keys = slots * self.width + x
        order = np.argsort(keys)
        self.keys, self.slots, self.y = keys[order], slots[order], self.y[order]

    def distances(self, lag: int) -> tuple[np.ndarray, float]:
        """Those within reach between rows `lag` frames apart, and out of how many pairs of such rows."""
        wanted = self.keys + lag * self.width
        first, last = np.empty((2, len(wanted)), np.int64)
        _merge(self.keys, wanted - _REACH_NM, first)
        _merge(self.keys, wanted + _REACH_NM, last)
        every = 1 + int((last - first).sum()) // _MOST_CANDIDATES
        slots, probes = np.unique(self.slots[::every], return_counts=True)
        possible = np.diff(np.searchsorted(self.slots, slots + lag + [[0], [1]]), axis=0)[0] @ probes
        found = np.empty((last[::every] - first[::every]).sum())
        return found[: _distances(self.keys, wanted, self.y, first, last, every, found)], float(possible)


@numba.njit(cache=True, nogil=True)
def _merge(keys: np.ndarray, wanted: np.ndarray, places: np.ndarray) -> None:
    """`searchsorted`, in one pass as `wanted` is sorted too."""
    j = 0
    for i in range(len(wanted)):
        while j < len(keys) and keys[j] < wanted[i]:
            j += 1
        places[i] = j


@numba.njit(cache=True, nogil=True)
def _distances(
    keys: np.ndarray,
    wanted: np.ndarray,
    y: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    every: int,
    found: np.ndarray,
) -> int:
    count = 0
    for i in range(0, len(keys), every):
        for j in range(first[i], last[i]):
            dx, dy = keys[j] - wanted[i], y[j] - y[i]
            found[count] = apart = math.sqrt(dx * dx + dy * dy)
            count += 0 < apart < _REACH_NM
    return count


def _from_lags(timeline: _Timeline, lags: range) -> Precision | None:
    """None unless close pairs far outnumber those between unrelated frames, which clusters alone would not do."""
    each, possible = zip(*(timeline.distances(lag) for lag in lags), strict=True)
    if len(apart := np.concatenate(each)) < _FEWEST_PAIRS:
        return None
    rough = _rough_precision(apart)
    unrelated, out_of = timeline.distances(timeline.unrelated)
    edges = rough * np.linspace(0, _KEPT, round(_BINS * _KEPT / _FITTED) + 1)
    counts, chance = np.histogram(apart, edges)[0], np.histogram(unrelated, edges)[0]
    centres, scale = (edges[1:] + edges[:-1]) / 2, sum(possible) / max(out_of, 1)
    close = centres < 2 * rough
    pairs, by_chance = counts[close].sum(), chance[close].sum()
    if pairs < max(_FEWEST_PAIRS, _OVER_CHANCE * scale * (by_chance + 2 * np.sqrt(by_chance + 1))):
        return None
    relative, fitted = _fit(centres[:_BINS] / rough, counts[:_BINS], scale * chance[:_BINS].sum())
    nm = relative * rough
    inner = np.flatnonzero(centres < nm)
    if counts[inner].sum() + np.sqrt(fitted[inner].sum()) < _LEAST_FILLED * fitted[inner].sum():
        return None
    # Dim rows stray further than the peak says, so go on to where a pair is as likely to be chance.
    gain = np.cumsum(counts - 2 * scale * chance)
    of_blinks = lags == _LATER_BLINKS
    blink_nm = None if of_blinks else max(_LEAST_GROUPING * nm, edges[1 + np.argmax(gain >= 0.99 * gain.max())])
    return Precision(nm, "", int(counts[:_BINS].sum()), of_blinks, blink_nm, centres[:_BINS], counts[:_BINS], fitted)


def _rough_precision(apart: np.ndarray) -> float:
    """The Rayleigh distribution that best matches the distances, beyond what an even background would."""
    counts, edges = np.histogram(np.log(apart), 200, (np.log(0.02), np.log(_REACH_NM)))
    squared = np.exp(edges[1:] + edges[:-1]) / _TRIALS_NM[:, None] ** 2
    # The second term is as large as the first over an even background.
    match = np.sqrt(squared) * (np.exp(-squared / 4) - np.exp(-squared / 16) / 8) @ counts / np.sqrt(_TRIALS_NM)
    return float(_TRIALS_NM[match.argmax()])


def _fit(distances: np.ndarray, counts: np.ndarray, chance: float) -> tuple[float, np.ndarray]:
    """A Rayleigh distribution on a slope of neighbours; with NeNA's Gaussian shoulder too, if that is clear.

    Beside a shoulder, which could pass for it, the slope holds at most half the `chance` pairs of unrelated frames:
    while a blink lasts, it hides its neighbours.
    """
    height, fits = counts.max(), []
    steepest = (chance / 2 + 1) / height / distances.sum()

    def misfit(parameters: np.ndarray) -> np.ndarray:
        return np.asarray(_nena(distances, *parameters) - counts / height)

    for start, bounds in (
        ([1, 2, 0.01], ([0.3, 0, 0], [2, 9, 1])),
        ([0.9, 2, steepest / 2, 0.2, 3.5, 1.5], ([0.3, 0, 0, 0, 3, 0.7], [2, 9, steepest, 1, 8, 4])),
    ):
        found = least_squares(misfit, start, lambda p: _nena_slopes(distances, *p)[:, : len(p)], bounds, ftol=1e-5).x
        fits.append((float(found[0]), height * _nena(distances, *found)))
    plain, shouldered = (4 * np.sum((np.sqrt(counts + 3 / 8) - np.sqrt(curve + 3 / 8)) ** 2) for _, curve in fits)
    return fits[int(plain - shouldered > _WORTH_A_SHOULDER)]


def _nena(
    apart: np.ndarray, precision: float, size: float, slope: float, share: float = 0, at: float = 0, width: float = 1
) -> np.ndarray:
    scaled = apart / precision
    shoulder = np.exp(-(((scaled - at) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
    return np.asarray(size * (scaled / 2 * np.exp(-(scaled**2) / 4) + share * shoulder) + slope * apart)


def _nena_slopes(
    apart: np.ndarray, precision: float, size: float, slope: float, share: float = 0, at: float = 0, width: float = 1
) -> np.ndarray:
    """The derivatives (distance, parameter) of `_nena`."""
    scaled = apart / precision
    off, bell = (scaled - at) / width, np.exp(-(scaled**2) / 4)
    shoulder = np.exp(-(off**2) / 2) / (width * np.sqrt(2 * np.pi))
    by_at = size * share * shoulder * off / width
    by_precision = (by_at - size * bell * (1 / 2 - scaled**2 / 4)) * scaled / precision
    by_width = by_at * off - size * share * shoulder / width
    return np.column_stack(
        [by_precision, scaled / 2 * bell + share * shoulder, apart, size * shoulder, by_at, by_width]
    )
