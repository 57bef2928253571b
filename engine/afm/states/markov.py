"""A hidden Markov model: each particle's frames inform their neighbours in time, so that noise makes no switches."""

import numba
import numpy as np

from engine.afm.states.mixture import fit_members, normalised
from engine.afm.states.sequence import in_time
from engine.afm.states.thresholds import FINAL_FLOOR

_ROUNDS = 8
_PRIOR_SWITCHES = 0.5  # between each pair of states, so that one never seen stays possible


def follow_states(
    points: np.ndarray, labels: np.ndarray, moments: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each frame's likeliest state, and every state's chance (frame, state) given all the other frames.

    All particles share the rates and the states' images, which are fitted from `labels` by Baum and Welch's method.
    Without `moments`, or if the model loses a state, the labels are returned as they are.
    """
    if moments is None or not labels.any():
        return labels, None
    order = in_time(moments)
    points, given, (record, time) = points[order], labels[order], moments[order].T
    # Intervals since the frame before; 0 where a record begins.
    steps = np.append(0.0, np.where(np.diff(record) == 0, np.diff(time), 0.0))
    steps /= np.median(steps[steps > 0]) if steps.any() else 1.0
    members = (given == np.arange(given.max() + 1)[:, None]).astype(np.float32)
    switches = (members[:, :-1] * (steps[1:] > 0)) @ members[:, 1:].T.astype(np.float64)
    for _ in range(_ROUNDS):
        mixture = fit_members(points, members, FINAL_FLOOR, steps=1)
        likelihood = normalised(mixture.log_odds(points) - np.log(mixture.weights)[:, None]).T
        chances = switches + _PRIOR_SWITCHES
        chances /= chances.sum(axis=1, keepdims=True)
        context, switches = _forward_backward(np.ascontiguousarray(likelihood), steps, chances, mixture.weights)
        posterior = context * likelihood
        previous, members = members, (posterior.T / posterior.sum(axis=1)).astype(np.float32)
        if np.abs(members - previous).sum() < 1e-3 * len(points):
            break
    likeliest, back = members.argmax(axis=0), np.argsort(order)
    if (np.bincount(given, likeliest == given) < np.bincount(given) / 2).any():
        return labels, None
    return likeliest[back], context[back]


def _forward_backward(
    likelihood: np.ndarray, steps: np.ndarray, chances: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chance (frame, state) of each state without the frame's own image, and the expected count of each switch."""
    frames, count = likelihood.shape
    # Over a gap the state is forgotten at the chain's mean rate, and a new record has forgotten it altogether.
    memory = min(max((np.trace(chances) - 1) / (count - 1), 0.0), 1.0)
    kept = np.where(steps > 0, memory ** np.maximum(steps - 1, 0.0), 0.0)
    before, known, switches = np.empty((frames, count)), np.empty((frames, count)), np.zeros((count, count))
    _sweep(likelihood, kept, chances, shares, before, known, np.ones(count), np.empty(count), switches)
    return before, switches


@numba.njit(cache=True, nogil=True, _nrt=False)
def _sweep(
    likelihood: np.ndarray,
    kept: np.ndarray,
    chances: np.ndarray,
    shares: np.ndarray,
    before: np.ndarray,
    known: np.ndarray,
    after: np.ndarray,
    onward: np.ndarray,
    switches: np.ndarray,
) -> None:
    frames, count = likelihood.shape
    for frame in range(frames):
        total = 0.0
        for to in range(count):
            carried = 0.0
            for source in range(count if frame else 0):
                carried += known[frame - 1, source] * chances[source, to]
            before[frame, to] = kept[frame] * carried + (1 - kept[frame]) * shares[to]
            known[frame, to] = before[frame, to] * likelihood[frame, to]
            total += known[frame, to]
        for to in range(count):
            known[frame, to] /= total
    for frame in range(frames - 1, -1, -1):
        total, evidence, afresh = 0.0, 0.0, 0.0
        for to in range(count):
            before[frame, to] *= after[to]
            onward[to] = after[to] * likelihood[frame, to]
            total += before[frame, to]
            evidence += before[frame, to] * likelihood[frame, to]
            afresh += shares[to] * onward[to]
        for source in range(count):
            before[frame, source] /= total
            after[source] = (1 - kept[frame]) * afresh / evidence
            for to in range(count if frame else 0):
                path = kept[frame] * chances[source, to] * onward[to] / evidence
                after[source] += path
                switches[source, to] += known[frame - 1, source] * path
