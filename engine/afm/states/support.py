"""How sure each state is: whether it recurs when frames are resampled, and whether it follows something else."""

from dataclasses import dataclass

import numpy as np

from engine.afm.registration import registered_mean
from engine.afm.stack import Stack
from engine.afm.states.counting import find_states
from engine.afm.states.result import Clustering
from engine.afm.states.robustness import jaccard_indices
from engine.afm.states.sequence import in_time, records
from engine.afm.states.thresholds import FOLLOWS_SHARE, RECURS_JACCARD, ROTATES_DEG, WANDERS_PIXELS
from engine.running.blas import blas_threads

RESAMPLINGS = 5
_BLOCKS = 20
_RESAMPLED_FRAMES, _AVERAGED_FRAMES = 4000, 200
_SECTORS, _PLACES = 12, 4
_CAUSES = {
    "angle": "the particle's angle, as a lopsided tip would make it",
    "time": "time, as a change of tip or of force would make it",
    "position": "the particle's place in the frame",
    "particle": "which particle is seen, not anything that one does",
    "size": "the particle's overall size",
}


@dataclass(frozen=True, eq=False)
class Support:
    """What speaks for and against each state.

    Attributes
    ----------
    recurrence : ndarray, shape (state,)
        The share of resamplings in which `auto`'s test, not told the count, establishes the state again.
    explained : dict of str to ndarray, shape (state,)
        For angle, time, position, particle and size: how much of the state that alone accounts for, from 0 to 1.
    offered : int
        As in `Clustering`.
    """

    recurrence: np.ndarray
    explained: dict[str, np.ndarray]
    offered: int = 0

    @property
    def only_follows(self) -> list[str]:
        """For each state, the names in `explained` that account for it, parted by spaces; mostly none."""
        return [
            " ".join(name for name, shares in self.explained.items() if shares[state] >= FOLLOWS_SHARE)
            for state in range(len(self.recurrence))
        ]

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on every doubt, and on a division that is offered."""
        notes = [
            f"{_named(states)} may be no conformation: it only follows {_CAUSES[name]}."
            for name, shares in self.explained.items()
            if len(states := np.flatnonzero(shares >= FOLLOWS_SHARE))
        ]
        if len(states := np.flatnonzero(self.recurrence < 0.5)):
            notes.append(f"{_named(states)} is not established: it recurs in under half of {RESAMPLINGS} resamplings.")
        if self.offered:
            notes.append(
                f"The frames suggest {self.offered} states and do not establish them. Ask for that number to look."
            )
        return tuple(notes)


def _named(states: np.ndarray) -> str:
    return f"State {states[0]}" if len(states) == 1 else f"Each of states {', '.join(map(str, states))}"


def state_support(stack: Stack, clustering: Clustering) -> Support:
    """Test every state. This searches the frames again five times, and takes about as long as sorting aligned ones."""
    with blas_threads(1):
        return Support(_recurrence(clustering), _explained(stack, clustering), clustering.offered)


def _recurrence(clustering: Clustering) -> np.ndarray:
    """Search again without each fifth of the frames, which is made of whole stretches of time if they have an order."""
    # A rare state keeps its frames when a long stack is cut down.
    limit = _RESAMPLED_FRAMES if clustering.sizes.min() * _RESAMPLED_FRAMES > 50 * len(clustering.order) else 12_000
    frames = clustering.distinct[:limit]
    points, state, moments = clustering.features[frames], clustering.state[frames], clustering.moments_of(frames)
    rank = np.arange(len(frames)) if moments is None else np.argsort(in_time(moments))
    fold, found = rank * _BLOCKS // len(frames) % RESAMPLINGS, np.zeros(clustering.count)
    # Frames are compared as their images alone sort them, since time may have overruled some.
    sure = clustering.confidence[frames] >= min(0.5, clustering.confidence[frames].max())
    for left_out in range(RESAMPLINGS):
        kept = fold != left_out
        again = find_states(points[kept], None, None if moments is None else moments[kept]).labels(points)
        indices = jaccard_indices(state[sure], again[sure])
        found[: len(indices)] += indices >= RECURS_JACCARD
    return found / RESAMPLINGS


def _explained(stack: Stack, clustering: Clustering) -> dict[str, np.ndarray]:
    if clustering.count == 1:
        return {name: np.zeros(1) for name in _CAUSES}
    frames = clustering.distinct
    members = clustering.state[frames] == np.arange(clustering.count)[:, None]
    poses, particles = clustering.poses.take(frames), stack.frame_table.get("particles", np.zeros(len(stack), int))
    across, up = (np.digitize(axis, np.quantile(axis, np.arange(1, _PLACES) / _PLACES)) for axis in poses.shift_nm.T)
    times = records(stack).times[frames]
    # Each state's poses are measured from its own map, so a particle that lies still gets one pose for each state.
    rotates = max(_spread_deg(poses.angle_deg[own]) for own in members) >= ROTATES_DEG
    wanders = max(poses.shift_nm[own].std(axis=0).max() for own in members) >= WANDERS_PIXELS * stack.pixel_nm
    return {
        "angle": _share_by_group(members, poses.angle_deg % 360 * _SECTORS // 360) * rotates,
        "time": np.array([_share_by_stretch(own, times) for own in members]),
        "position": _share_by_group(members, across * _PLACES + up) * wanders,
        "particle": _share_by_group(members, particles[frames]),
        "size": _share_by_size(stack, clustering, [frames[own][:_AVERAGED_FRAMES] for own in members]),
    }


def _spread_deg(angle_deg: np.ndarray) -> float:
    """The SD of angles about their mean direction."""
    directions = np.exp(1j * np.radians(angle_deg))
    return float(np.angle(directions * directions.mean().conj(), deg=True).std())


def _share_by_group(members: np.ndarray, group: np.ndarray) -> np.ndarray:
    """How much of each mask's variance is predicted by the other frames of the same group."""
    group = np.unique(group, return_inverse=True)[1]
    others, shares = np.bincount(group)[group] - 1, []
    for own in members:
        predicted = np.where(others > 0, (np.bincount(group, own)[group] - own) / np.maximum(others, 1), own.mean())
        shares.append(1 - np.mean((own - predicted) ** 2) / own.var())
    return np.clip(shares, 0, 1)


def _share_by_stretch(own: np.ndarray, times: np.ndarray) -> float:
    """How much of a mask's variance the best single stretch of time accounts for, inside the mask or outside it."""
    moment = np.unique(times, return_inverse=True)[1]
    best = 0.0
    for mask in (own, ~own):
        lead = np.append(0, np.cumsum(np.bincount(moment, mask - 0.5)))
        stop = int((lead - np.minimum.accumulate(lead)).argmax())
        inside = (moment >= lead[: stop + 1].argmin()) & (moment < stop)
        if inside.any() and not inside.all():
            best = max(best, float(np.corrcoef(mask, inside)[0, 1] ** 2))
    return best


def _share_by_size(stack: Stack, clustering: Clustering, members: list[np.ndarray]) -> np.ndarray:
    """How much of each state's difference from some larger one is that state made taller, wider, or raised."""
    means = [registered_mean(stack, clustering.poses, own).heights[0] for own in members]
    y, x = np.indices(means[0].shape)
    shares = np.zeros(len(means))
    for state, mean in enumerate(means[1:], 1):
        for larger in means[:state]:
            between, change = (mean + larger) / 2, (mean - larger).ravel()
            along_y, along_x = np.gradient(between)
            ways = np.reshape([between, x * along_x + y * along_y, along_x, along_y, np.ones_like(x)], (5, -1)).T
            left, placed = (change - part @ np.linalg.lstsq(part, change)[0] for part in (ways, ways[:, 2:4]))
            shares[state] = max(shares[state], 1 - left @ left / max(placed @ placed, 1e-30))
    return shares
