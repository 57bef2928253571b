"""A stack whose states are known: adenylate kinase hopping between three stages of its opening, at any angle."""

from dataclasses import dataclass, replace

import numpy as np

from engine.afm.examples import example_specimen
from engine.afm.registration.poses import Poses, rotated
from engine.afm.scanning import Grid, Tip, scan
from engine.afm.simulation import Imaging, StackAtoms
from engine.afm.stack import Stack
from engine.afm.states.mixture import overlaps

NAME = "Adenylate kinase, simulated"
STATE_NAMES = ("open", "half open", "closed")
IN_TRANSIT = -1

_STAGES = (97, 45, 0)  # frames of the MD trajectory
_MEAN_DWELLS = (60, 4, 40)  # in frames
_FRAME_TIME_S = 0.1
_IMAGING = Imaging(Tip(1.0), pixel_nm=0.4, noise_nm=0.08)


@dataclass(frozen=True, eq=False)
class KnownStates(StackAtoms):
    """`state` is each frame's index into `STATE_NAMES`, or `IN_TRANSIT`; `poses` is how the molecule was put down."""

    state: np.ndarray
    poses: Poses

    def positions(self, frame: int) -> np.ndarray:
        return _put_down(self.specimen.positions(frame, frame + 1), self.poses.take(slice(frame, frame + 1)))[0]

    def share_right(self, found: np.ndarray) -> float:
        return share_right(found, self.state)


def share_right(found: np.ndarray, state: np.ndarray | None = None) -> float:
    """Of the frames that are not in transit, the share that `found` gets right once its states are paired off.

    The true `state` is by default that of `example_states`, which need not be scanned for it.
    """
    from scipy.optimize import linear_sum_assignment

    state = _visits(len(found), np.random.default_rng(0))[0] if state is None else state
    settled = state != IN_TRANSIT
    both = overlaps(state[settled], found[settled])
    return float(both[linear_sum_assignment(both, maximize=True)].sum() / settled.sum())


def example_states(frames: int = 1000, seed: int = 0) -> KnownStates:
    """The shapes come from MD. The order of visits, their lengths and the thermal motion are made up."""
    rng = np.random.default_rng(seed)
    state, stage = _visits(frames, rng)
    specimen = example_specimen("adk", lay_flat=True, frames=max(frames, 100), thermal=True, seed=seed)
    specimen = replace(specimen, source_frames=stage)
    poses = Poses(rng.uniform(-180, 180, frames), rng.uniform(-0.6, 0.6, (frames, 2)))
    grid = Grid((28, 28), _IMAGING.pixel_nm)
    heights = rng.normal(0, _IMAGING.noise_nm, (frames, *grid.shape)).astype(np.float32)
    for chunk in specimen.chunks():
        run = slice(chunk.start, chunk.stop)
        positions = _put_down(specimen.read(chunk).positions, poses.take(run))
        heights[run] += scan(positions, specimen.radii, _IMAGING.tip, grid).heights
    stack = Stack(heights, grid.pixel_nm, np.arange(frames) * _FRAME_TIME_S, NAME)
    return KnownStates(specimen, _IMAGING, stack, state, poses)


def _visits(frames: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's state and MD frame, as the enzyme opens and closes by way of the half-open state."""
    rows: list[tuple[int, int]] = []
    while len(rows) < frames:
        for now, following in ((0, 1), (1, 2), (2, 1), (1, 0)):
            rows += [(now, _STAGES[now])] * int(rng.geometric(1 / _MEAN_DWELLS[now]))
            if rng.random() < 0.5:  # the scan caught it on the way
                way = rng.uniform(0.3, 0.7)
                rows.append((IN_TRANSIT, round((1 - way) * _STAGES[now] + way * _STAGES[following])))
    state, stage = np.array(rows[:frames]).T
    return state, stage


def _put_down(positions: np.ndarray, poses: Poses) -> np.ndarray:
    axes = rotated(np.eye(2), poses.angle_deg[:, None]).astype(np.float32)
    positions[..., :2] = positions[..., :2] @ axes + poses.shift_nm[:, None].astype(np.float32)
    return positions
