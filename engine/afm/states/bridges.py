"""What lies between two groups of places on a path: a valley, noise alone, or a bridge of frames that motion fills."""

import numpy as np
from scipy.special import ndtr

from engine.afm.states.thresholds import FULL_BRIDGE, PROVEN_DEPTH, THIN_BRIDGE

_BINS, _MARGIN_SD = 48, 3.5
_STRAYS = 0.002  # of the frames, spread evenly, so that no single one decides a fit


def bridge_evidence(place: np.ndarray, side: np.ndarray) -> float:
    """The log likelihood ratio of a thin bridge to a full one, between two peaks. `place` is in standard deviations.

    Both fits blur the peaks and the bridge by one noise, so this judges the density with the noise taken out.
    """
    low, high = place[~side].mean(), place[side].mean()
    counts, edges = np.histogram(place, _BINS, (low - _MARGIN_SD, high + _MARGIN_SD))
    middles = (edges[1:] + edges[:-1]) / 2
    tops = np.bincount(side) * (edges[1] - edges[0]) / np.sqrt(2 * np.pi)
    start = np.array([low, high, 0.0, *np.log(tops)])
    return _best_fit(counts, middles, start, THIN_BRIDGE) - _best_fit(counts, middles, start, FULL_BRIDGE)


def _best_fit(counts: np.ndarray, middles: np.ndarray, guess: np.ndarray, bridge: float) -> float:
    """The Poisson log likelihood, by Fisher scoring on the peaks' places, their log width and their log heights."""

    def expected(guesses: np.ndarray) -> np.ndarray:
        (width, *tops), places = np.exp(guesses.T[2:, :, None]), guesses.T[:2, :, None]
        away = (middles - places) / width
        peaks = (tops * np.exp(-0.5 * away**2)).sum(axis=0)
        return peaks + bridge * np.minimum(*tops) * np.abs(ndtr(away[0]) - ndtr(away[1])) + _STRAYS * counts.mean()

    nudge = 1e-4
    for _ in range(25):
        here, *nudged = expected(guess + nudge * np.eye(6, 5, -1))
        slopes = (nudged - here) / nudge
        step = np.linalg.solve(slopes / here @ slopes.T + 0.1 * np.eye(5), slopes @ (counts / here - 1))
        trials = guess + np.outer([0, 0.05, 0.2, 0.5, 1], step / max(1, np.abs(step).max()))
        fitted = expected(trials)
        likelihoods = np.log(fitted) @ counts - fitted.sum(axis=1)
        guess = trials[likelihoods.argmax()]
        if likelihoods.max() - likelihoods[0] < 0.005:
            break
    return float(likelihoods.max())


def valley_evidence(place: np.ndarray, side: np.ndarray, depth: float) -> float:
    """The log likelihood ratio for a valley between two groups, where it is under `depth` of both their cores."""
    values, low, high = np.sort(place), place[~side], place[side]
    cores = np.array([np.percentile(low, [15, 85]), np.percentile(high, [15, 85])])
    start, stop = cores[0].mean(), cores[1].mean()
    if not start < stop:
        return 0.0
    edges = np.linspace(start, stop, 17)
    begin, end = (edges[index] for index in np.triu_indices(len(edges), 2))
    inside, width = np.diff(np.searchsorted(values, [begin, end]), axis=0)[0], end - begin
    evidence = []
    # Each core is cut short where the stretch overlaps it.
    for left, right in ((cores[0, 0], np.minimum(cores[0, 1], begin)), (np.maximum(cores[1, 0], end), cores[1, 1])):
        peak = np.searchsorted(values, right, side="right") - np.searchsorted(values, left)
        peak_width = np.maximum(right - left, 0.02 * (stop - start))
        deep = inside / width < depth * peak / peak_width
        evidence.append(deep * _sparser(inside, PROVEN_DEPTH * depth * width, peak, peak_width))
    return float(np.minimum(*evidence).max())


def _sparser(count: np.ndarray, width: np.ndarray, other_count: np.ndarray, other_width: np.ndarray) -> np.ndarray:
    """The Poisson log likelihood ratio for two densities being different."""
    density = np.maximum(count + other_count, 1) / (width + other_width)
    ratio = count * np.log(np.maximum(count, 1) / (density * width))
    return ratio + other_count * np.log(np.maximum(other_count, 1) / (density * other_width))
