"""How the states follow each other in time: occupancy, dwell times, transitions and rates."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

from engine.afm.stack import Stack
from engine.afm.states.maps import MIN_CONFIDENCE
from engine.afm.states.result import NO_STATE, Clustering
from engine.afm.states.sequence import records
from engine.afm.states.thresholds import FEWEST_SWITCHES, INTERVAL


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
    def time_in_state(self) -> np.ndarray:
        return np.bincount(self.visit_state, self.visit_duration, len(self.transitions))

    @property
    def exits(self) -> np.ndarray:
        return self.transitions.sum(axis=1)

    @property
    def measurable(self) -> np.ndarray:
        """A mask of the states that are left often enough, and in sequence, for a dwell time and rates."""
        return self.in_sequence & (self.exits >= FEWEST_SWITCHES)

    @property
    def mean_dwell(self) -> np.ndarray:
        """The time in each state over the number of exits from it, which allows for visits cut short; NaN if none."""
        return np.where(self.exits > 0, self.time_in_state / np.maximum(self.exits, 1), np.nan)

    @property
    def dwell_interval(self) -> np.ndarray:
        """The (low or high, state) ends of the mean dwell time's 95% interval; NaN unless `measurable`."""
        return self.time_in_state / _count_interval(np.where(self.measurable, self.exits, np.nan))[::-1]

    @property
    def rates(self) -> np.ndarray:
        """Transitions (from, to) for each unit of time in the first state; NaN unless that is `measurable`."""
        return self.transitions / self._exposure

    @property
    def rate_interval(self) -> np.ndarray:
        """The (low or high, from, to) ends of each rate's 95% interval."""
        return _count_interval(self.transitions) / self._exposure

    @property
    def _exposure(self) -> np.ndarray:
        known = self.measurable[:, None] & ~np.eye(len(self.exits), dtype=bool)
        return np.where(known, self.time_in_state[:, None], np.nan)

    @property
    def notes(self) -> tuple[str, ...]:
        """Why dwell times and rates are withheld, where they are."""
        if len(self.exits) == 1 or self.measurable.all():
            return ()
        if not self.in_sequence:
            return ("The states follow each other as in a shuffled stack, so there are no dwell times or rates.",)
        few = ", ".join(f"{self.exits[state]} from state {state}" for state in np.flatnonzero(~self.measurable))
        return (f"There are too few switches for a dwell time or rates: {few}, where {FEWEST_SWITCHES} are needed.",)


def _count_interval(count: np.ndarray) -> np.ndarray:
    """The exact interval of a Poisson count's mean (Garwood, 1936)."""
    low = np.where(count == 0, 0.0, gammaincinv(np.maximum(count, 1), (1 - INTERVAL) / 2))
    return np.array([low, gammaincinv(count + 1, (1 + INTERVAL) / 2)])


def kinetics(stack: Stack, clustering: Clustering, *, min_confidence: float = MIN_CONFIDENCE) -> Kinetics:
    """Follow the states through the stack. A visit lasts until a confident frame shows another state.

    Each particle is followed by itself, as `Records` says. Unsure and left-out frames are passed over.
    """
    count, timeline = clustering.count, records(stack)
    times, order, record, interval = timeline.times, timeline.order, timeline.record, timeline.interval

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


def occupancy(times: np.ndarray, state: np.ndarray, bins: int = 40) -> tuple[np.ndarray, np.ndarray]:
    """The edges of equal stretches of time, and each state's share (state, stretch) of the frames in each."""
    edges = np.histogram_bin_edges(times, min(bins, len(np.unique(times))))
    counts = np.array([np.histogram(times[state == each], edges)[0] for each in range(state.max() + 1)])
    return edges, counts / np.maximum(counts.sum(axis=0), 1)
