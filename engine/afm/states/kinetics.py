"""How the states follow each other in time: occupancy, dwell times and transitions."""

from dataclasses import dataclass

import numpy as np

from engine.afm.stack import Stack
from engine.afm.states.maps import MIN_CONFIDENCE
from engine.afm.states.result import NO_STATE, Clustering


@dataclass(frozen=True, eq=False)
class Kinetics:
    """The visits that a stack pays to its states. Times are in seconds, or in frames if the stack has none.

    Attributes
    ----------
    times : ndarray, shape (frame,)
    visit_state, visit_duration : ndarray, shape (visit,)
    cut_short : ndarray of bool, shape (visit,)
        Whether the record, not a transition, began or ended the visit.
    transitions : ndarray of int, shape (state, state)
        How often the row's state gave way to the column's.
    in_sequence : bool
        False if states follow each other no more closely than in a shuffled stack, so that dwell times mean nothing.
    """

    times: np.ndarray
    in_seconds: bool
    visit_state: np.ndarray
    visit_duration: np.ndarray
    cut_short: np.ndarray
    transitions: np.ndarray
    in_sequence: bool

    @property
    def mean_dwell(self) -> np.ndarray:
        """The time in each state over the number of exits from it, which allows for visits cut short; NaN if none."""
        total = np.bincount(self.visit_state, self.visit_duration, len(self.transitions))
        exits = self.transitions.sum(axis=1)
        return np.where(exits > 0, total / np.maximum(exits, 1), np.nan)


def kinetics(stack: Stack, clustering: Clustering, *, min_confidence: float = MIN_CONFIDENCE) -> Kinetics:
    """Follow the states through the stack. A visit lasts until a confident frame shows another state.

    A new record begins with each particle, and wherever time stands still or runs back. Unsure and left-out frames
    are passed over.
    """
    count = clustering.count
    times = _times(stack)
    particles = np.zeros(len(stack), np.int64) if stack.particles is None else np.asarray(stack.particles)
    order = np.argsort(particles, kind="stable")
    steps = np.diff(times[order])
    goes_on = (steps > 0) & (np.diff(particles[order]) == 0)
    record = np.concatenate([[0], np.cumsum(~goes_on)])
    interval = float(np.median(steps[goes_on])) if goes_on.any() else 0.0

    is_sure = (clustering.confidence >= min(min_confidence, clustering.confidence.max()))[order]
    is_sure &= clustering.state[order] != NO_STATE
    sure, continues = order[is_sure], np.diff(record[is_sure]) == 0
    state = clustering.state[sure]
    starts = np.flatnonzero(np.concatenate([[True], ~continues | (np.diff(state) != 0)]))
    last = np.append(starts[1:], len(sure)) - 1
    leads_on = np.append(continues, False)[last]
    ends = np.where(leads_on, times[sure[np.minimum(last + 1, len(sure) - 1)]], times[sure[last]] + interval)
    transitions = np.zeros((count, count), np.int64)
    np.add.at(transitions, (state[last[leads_on]], state[last[leads_on] + 1]), 1)

    by_chance = continues.sum() * (1 - ((np.bincount(state) / len(state)) ** 2).sum())
    return Kinetics(
        times,
        stack.times_s is not None,
        state[starts],
        ends - times[sure[starts]],
        ~(leads_on & np.append(False, leads_on[:-1])),
        transitions,
        bool(transitions.sum() < by_chance - 3 * np.sqrt(by_chance)),
    )


def _times(stack: Stack) -> np.ndarray:
    known = (column for column in (stack.times_s, stack.movie_frames) if column is not None)
    return np.asarray(next(known, np.arange(len(stack))), float)


def occupancy(times: np.ndarray, state: np.ndarray, bins: int = 40) -> tuple[np.ndarray, np.ndarray]:
    """The edges of equal stretches of time, and each state's share (state, stretch) of the frames in each."""
    edges = np.histogram_bin_edges(times, min(bins, len(np.unique(times))))
    counts = np.array([np.histogram(times[state == each], edges)[0] for each in range(state.max() + 1)])
    return edges, counts / np.maximum(counts.sum(axis=0), 1)
