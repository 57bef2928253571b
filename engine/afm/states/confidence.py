"""How sure each frame's state is: not a neighbour's, not on the way to one, and not a freak."""

from itertools import combinations

import numpy as np

from engine.afm.states.mixture import whitening
from engine.afm.states.thresholds import FREAK_DEVIATIONS, MOST_IN_TRANSIT

FITTED_FRAMES = 4000
MAD_TO_SD = 1.4826


def confidence(points: np.ndarray, labels: np.ndarray, context: np.ndarray | None = None) -> np.ndarray:
    """The chance that each point (frame, feature) has settled in the state of its label.

    A mixture's own posterior will not do: between two distant states it is still 1 for the nearer. So along the
    line through each pair of states, frames in transit are a third kind, spread evenly between the two.
    `context` (frame, state) is each state's chance given the frames before and after; without it, its share.
    """
    members = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    centres = np.array([np.median(points[own[:FITTED_FRAMES]], axis=0) for own in members])
    matrix = whitening(points - centres[labels])
    white, centres = points @ matrix, centres @ matrix

    settled = np.ones(len(points))
    for a, b in combinations(range(len(members)), 2):
        gap = centres[b] - centres[a]
        both = np.concatenate([members[a], members[b]])
        along = white[both] @ (gap / max(np.linalg.norm(gap), 1e-12))
        odds = np.array([[len(members[a])], [len(members[b])]]) if context is None else context[both].T[[a, b]] + 1e-12
        share = _own_share(along[: len(members[a])], along[len(members[a]) :], odds / odds.sum(axis=0))
        settled[both] = np.minimum(settled[both], share)
    for own, centre in zip(members, centres, strict=True):
        settled[own] *= _ordinary(np.log(((white[own] - centre) ** 2).sum(axis=1) + 1e-6))
    return settled


def _centre_and_width(values: np.ndarray, narrowest: float) -> tuple[float, float]:
    centre = np.median(values[:FITTED_FRAMES])
    return float(centre), max(MAD_TO_SD * float(np.median(np.abs(values[:FITTED_FRAMES] - centre))), narrowest)


def _own_share(first: np.ndarray, second: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Each value's posterior for its own group, against the other group and the even spread between them."""
    values = np.concatenate([first, second]).astype(np.float64)
    peaks = [_centre_and_width(group, 0.5) for group in (first, second)]
    (start, _), (stop, _) = peaks
    densities = [np.exp(-0.5 * ((values - c) / w).clip(-30, 30) ** 2) / (w * np.sqrt(2 * np.pi)) for c, w in peaks]
    weighted = np.array(densities) * priors
    even = ((values > start) & (values < stop)) / max(stop - start, 1.0)
    total, moving = weighted.sum(axis=0), 0.05
    for _ in range(8):
        moving = min((moving * even / (moving * even + (1 - moving) * total)).mean(), MOST_IN_TRANSIT)
    own = np.concatenate([weighted[0, : len(first)], weighted[1, len(first) :]])
    beyond = np.concatenate([first <= start, second >= stop])  # on the far side, where the other cannot be likelier
    return np.where(beyond & (own < total / 2), 1.0, own / (total + even * moving / (1 - moving)))


def _ordinary(log_squares: np.ndarray) -> np.ndarray:
    centre, width = _centre_and_width(log_squares, 0.3)
    return 0.5 - 0.5 * np.tanh((log_squares - centre) / width - FREAK_DEVIATIONS)
