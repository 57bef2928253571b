"""What a clustering gives: a state, a pose and a confidence for every frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from engine.afm.recorded import MERGED
from engine.afm.registration import Poses
from engine.afm.stack import Stack
from engine.afm.states.confidence import confidence
from engine.afm.states.markov import follow_states
from engine.afm.states.paths import motion_coordinate
from engine.afm.states.settings import ClusterSettings
from engine.afm.tips.findings import TipDiagnosis
from engine.errors import InputError
from engine.history import History

NO_STATE = -1


@dataclass(frozen=True, eq=False)
class Clustering:
    """The states of a stack's frames. Every array has a row for each frame, in the stack's order.

    Attributes
    ----------
    state : ndarray of int
        0 is the most populated. A left-out frame has `NO_STATE`; `marked` says why.
    poses : Poses
        Of the particle against its state's map. The maps all lie the same way, as far as they resemble each other.
    confidence : ndarray
        From 0 to 1: low for a frame between two states or unlike any, and 0 for a flat or left-out one.
    features : ndarray, shape (frame, feature)
        The embedding that the frames were sorted in.
    order : ndarray of int
        The frames that are neither flat nor left out, in the order in which the method took them.
    losses : tuple of float
        The autoencoder's loss after each epoch, for the methods that train one.
    notes : tuple of str
        What the user should know about how the result came about.
    motion : ndarray
        The frame's place along its state's main continuous motion: 0 and 1 at the ends, which one frame in fifty
        passes. NaN for a flat or left-out frame.
    moments : ndarray, shape (frame, 2)
        The frame's record and its time in frame intervals. Empty if the frames' order means nothing.
    original : ndarray of int
        The first frame with the very same heights. Copies count once as evidence. Empty if there are none.
    offered : int
        A larger number of states that the frames suggest and do not establish, or 0. `with_count` gives them.
    tip : TipDiagnosis, optional
        What was found of the tip, unless it was not looked at. The maps are corrected for its faults.
    left_out : ndarray of str, optional
        As a Stack's, with the spoilt frames that the sorting found.
    """

    state: np.ndarray
    poses: Poses
    confidence: np.ndarray
    features: np.ndarray
    order: np.ndarray
    settings: ClusterSettings
    losses: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()
    motion: np.ndarray = field(default_factory=lambda: np.zeros(0))
    moments: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    original: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    offered: int = 0
    tip: TipDiagnosis | None = None
    left_out: np.ndarray | None = None
    history: History = field(kw_only=True)

    @property
    def count(self) -> int:
        return int(self.state.max()) + 1

    @property
    def sizes(self) -> np.ndarray:
        """The number of frames in each state."""
        return np.bincount(self.state[self.state != NO_STATE])

    @property
    def shares(self) -> np.ndarray:
        """Each state's share of the frames that are not left out."""
        return self.sizes / self.sizes.sum()

    @property
    def tip_corrected(self) -> bool:
        return self.tip is not None and not self.tip.sound

    @property
    def distinct(self) -> np.ndarray:
        """`order` without the frames that are copies of others."""
        return self.order[self.original[self.order] == self.order] if len(self.original) else self.order

    def marked(self, stack: Stack) -> Stack:
        """The stack that was sorted, with the reason for every frame that has no state."""
        return stack if self.left_out is None else replace(stack, left_out=self.left_out)

    def moments_of(self, frames: np.ndarray) -> np.ndarray | None:
        return self.moments[frames] if len(self.moments) else None

    def after(self, step: str, settings: object, **outcome: Any) -> "Clustering":
        """With the step that led to these states added to the history."""
        return replace(
            self, history=self.history.then(step, settings, sizes=self.sizes, offered=self.offered, **outcome)
        )

    def relabelled(self, labels: np.ndarray, *, by_time: bool = False) -> "Clustering":
        """With these labels for the frames in `order`, renumbered by population, and confidence and motion to match.

        With `by_time`, a frame's neighbours in time may overrule its label.
        """
        own, count = self.distinct, len(self.features)
        state, sure, motion = np.where(self.state == NO_STATE, NO_STATE, 0), np.zeros(count), np.full(count, np.nan)
        state[self.order] = labels
        points, moments, labels = (
            self.features[own],
            self.moments_of(own),
            np.unique(state[own], return_inverse=True)[1],
        )
        likeliest, context = follow_states(points, labels, moments)
        state[own] = labels = likeliest if by_time else labels
        sure[own], motion[own] = confidence(points, labels, context), motion_coordinate(points, labels, moments)
        if len(self.original):
            state, sure, motion = state[self.original], sure[self.original], motion[self.original]
        _, first, sizes = np.unique(state[self.order], return_index=True, return_counts=True)
        state[self.order] = np.argsort(np.lexsort((first, -sizes)))[state[self.order]]
        return replace(self, state=state, confidence=sure, motion=motion, offered=0)

    def merged(self, states: Sequence[int]) -> "Clustering":
        """With these states joined into one. Each frame keeps the confidence it had, if that was higher."""
        if not set(states) <= set(range(self.count)):
            raise InputError(f"The states are numbered 0 to {self.count - 1}, got {', '.join(map(str, states))}.")
        labels = self.state[self.order]
        joined = self.relabelled(np.where(np.isin(labels, states), min(states, default=0), labels))
        notes = (*self.notes, f"States {' and '.join(map(str, sorted(states)))} of {self.count} were merged.")
        joined = replace(joined, confidence=np.maximum(joined.confidence, self.confidence), notes=notes)
        return joined.after(MERGED, {"states": sorted(states)})


@dataclass(frozen=True, eq=False)
class Sorting:
    """What a method returns, for the frames that it was given."""

    labels: np.ndarray
    poses: Poses
    features: np.ndarray
    losses: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()
    offered: int = 0
