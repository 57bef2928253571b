"""What a clustering gives: a state, a pose and a confidence for every frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from engine.afm.recorded import MERGED
from engine.afm.registration import Poses
from engine.afm.states.confidence import confidence
from engine.afm.states.settings import ClusterSettings
from engine.errors import InputError
from engine.history import History

NO_STATE = -1


@dataclass(frozen=True, eq=False)
class Clustering:
    """The states of a stack's frames. Every array has a row for each frame, in the stack's order.

    Attributes
    ----------
    state : ndarray of int
        0 is the most populated. A left-out frame has `NO_STATE`; `Stack.left_out` says why.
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
    """

    state: np.ndarray
    poses: Poses
    confidence: np.ndarray
    features: np.ndarray
    order: np.ndarray
    settings: ClusterSettings
    losses: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()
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

    def after(self, step: str, settings: object, **outcome: Any) -> "Clustering":
        """With the step that led to these states added to the history."""
        return replace(self, history=self.history.then(step, settings, sizes=self.sizes, **outcome))

    def relabelled(self, labels: np.ndarray) -> "Clustering":
        """With these labels for the frames in `order`, renumbered by population and with confidences to match."""
        _, first, labels, sizes = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
        labels = np.argsort(np.lexsort((first, -sizes)))[labels]
        state, sure = np.where(self.state == NO_STATE, NO_STATE, 0), np.zeros(len(self.features))
        state[self.order], sure[self.order] = labels, confidence(self.features[self.order], labels)
        return replace(self, state=state, confidence=sure)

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
