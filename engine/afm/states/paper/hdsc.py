"""Hierarchical DSC: a state whose map is the same in a split into two and into three is stable, and is taken out."""

import numpy as np

from engine.afm.similarity import masked_ssim
from engine.afm.stack import Stack
from engine.afm.states.frames import FEWEST_FRAMES
from engine.afm.states.paper.steps import PaperSteps
from engine.afm.states.settings import MOST_STATES, STABLE_SHARE


def peel_states(parts: PaperSteps) -> np.ndarray:
    """What is taken out is tested in turn, because a cut of a sparse graph can leave two states on one side twice."""
    states: list[np.ndarray] = []
    waiting = [np.arange(len(parts))]
    while waiting:
        parts.progress(0.6 + 0.4 * sum(map(len, states)) / len(parts), f"States so far: {len(states)}")
        members = waiting.pop()
        large = len(members) >= max(STABLE_SHARE * len(parts), FEWEST_FRAMES)
        pieces = _pieces(parts, members) if large and len(states) + len(waiting) + 3 <= MOST_STATES else []
        waiting += pieces
        if not pieces:
            states.append(members)
    labels = np.empty(len(parts), np.int64)
    for label, members in enumerate(states):
        labels[members] = label
    return labels


def _pieces(parts: PaperSteps, members: np.ndarray) -> list[np.ndarray]:
    """The stable clusters among `members`, and the rest; or nothing if their halves have one map."""
    settings, view = parts.settings, parts.common

    def split(count: int) -> list[tuple[np.ndarray, Stack]]:
        labels = parts.partition(view.features[members], count)
        groups = (members[labels == label] for label in range(labels.max() + 1))
        return [(group, parts.lafm(group, view.poses.take(group))) for group in groups]

    halves = split(2)
    if len(halves) < 2 or masked_ssim(halves[0][1], halves[1][1]) >= settings.distinct_ssim:
        return []
    thirds = split(3)
    ssim = np.array([[masked_ssim(own, half) for _, half in halves] for _, own in thirds])
    # Two thirds that show the same half are one state, cut in two for want of a third.
    shows = np.where(ssim.max(axis=1) > settings.stable_ssim, ssim.argmax(axis=1), -1)
    if len(np.unique(shows)) == 1:
        return [half for half, _ in halves]
    return [np.sort(np.concatenate([thirds[i][0] for i in np.flatnonzero(shows == kind)])) for kind in np.unique(shows)]
