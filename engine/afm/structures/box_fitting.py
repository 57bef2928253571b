"""The boxes of a run at constant pressure whose file states only the first, as many programs' PDB files do."""

import numpy as np

from engine.afm.structures.atoms import Coordinates, Trajectory
from engine.afm.structures.periodic import Joints, nearest_image

_BOND_NM = 0.17  # between atoms; where the file has none so close, as with Cα atoms or beads, `_LINK_NM` holds
_LINK_NM = 0.45
_FARTHEST_IN_FILE = 4  # most bonded atoms are listed within so many lines of each other
_STIFFNESS_NM = 0.1  # a bond varies by 0.003 nm and a box by 3%; this settles what too few bonds leave open
_FRAMES_CHECKED = 8


class FittedBoxes:
    """Stretches each frame's box along x, y and z until the bonds that cross it are as long as in the first frame."""

    def __init__(self, source: Trajectory) -> None:
        self._source, self.atom_count, self.cut_short = source, source.atom_count, source.cut_short
        first = source.read(np.zeros(1, int), np.arange(source.atom_count))
        self._stated = first.boxes[0]
        starts, offsets = np.arange(source.atom_count), range(1, _FARTHEST_IN_FILE + 1)
        pairs = np.concatenate([np.column_stack([starts[:-offset], starts[offset:]]) for offset in offsets])
        steps = first.positions[0, pairs[:, 1]] - first.positions[0, pairs[:, 0]]
        lengths = np.linalg.norm(nearest_image(steps, self._stated), axis=1)
        bonded = lengths < (_BOND_NM if (lengths < _BOND_NM).any() else _LINK_NM)
        self._bonds, self._lengths = pairs[bonded], lengths[bonded]

    def __len__(self) -> int:
        return len(self._source)

    def read(self, frames: np.ndarray, atoms: np.ndarray) -> Coordinates:
        found = self._source.read(frames, atoms)
        read = np.isin(self._bonds, atoms).all(axis=1)
        (own, other), lengths = np.searchsorted(atoms, self._bonds[read]).T, self._lengths[read]
        for positions, box in zip(found.positions, found.boxes, strict=True):
            box *= _stretch((positions[other] - positions[own]).astype(float), lengths, box)
        return found

    def leaves_chains_adrift(self, atoms: np.ndarray, joints: Joints) -> bool:
        """Whether whole chains jump across a box that no bond measures, judging by a few frames."""
        found = self.read(np.unique(np.linspace(0, len(self) - 1, _FRAMES_CHECKED).astype(int))[1:], atoms)
        unmeasured = (found.boxes == self._stated).all(axis=(1, 2))
        whole = found.positions.copy()
        joints.make_whole(whole, found.boxes)
        return bool((whole != found.positions)[unmeasured].any())


def _stretch(steps: np.ndarray, lengths: np.ndarray, box: np.ndarray) -> np.ndarray:
    jumps = steps - nearest_image(steps, box)
    crossing = np.abs(jumps).max(axis=1) > box.diagonal().min() / 2
    if not crossing.any():
        return np.ones(3)
    from scipy.optimize import least_squares

    steps, lengths, jumps = steps[crossing], lengths[crossing], jumps[crossing]
    # A bond that leaves the box points outwards, on average by half its length, so its jump falls short by that.
    guessed = steps + jumps * (lengths / 2 / np.linalg.norm(jumps, axis=1))[:, None]
    guess = ((guessed * jumps).sum(axis=0) + 1e-6) / ((jumps**2).sum(axis=0) + 1e-6)

    def residuals(stretch: np.ndarray) -> np.ndarray:
        return np.append(np.linalg.norm(steps - jumps * stretch, axis=1) - lengths, _STIFFNESS_NM * (stretch - 1))

    # A few bonds fit as well when they are mirrored in the box's face, so there can be more than one minimum.
    fits = [least_squares(residuals, start, method="lm") for start in (np.ones(3), guess)]
    return np.asarray(min(fits, key=lambda fit: fit.cost).x)
