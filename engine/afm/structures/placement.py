"""Turning and moving each frame so that the side to scan faces up from z = 0, in the middle of the image."""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from engine.afm.structures.atoms import Coordinates, usable_boxes
from engine.afm.structures.periodic import Joints, nearest_image
from engine.afm.structures.support import Membrane

UPSIDE_DOWN = np.diag([1.0, -1.0, -1.0])  # a half turn about x, so that the molecule keeps its handedness


class Placements(NamedTuple):
    """A placed position is `rotations[frame] @ position + shifts[frame]`, before any resting on a flat support."""

    rotations: np.ndarray
    shifts: np.ndarray
    from_first: np.ndarray  # turns a direction in the first frame's file coordinates into each placed frame


@dataclass(frozen=True, eq=False)
class Placement:
    """What the first frame settled. Atom indices count the atoms that are read, not those in the file."""

    joints: Joints
    membrane: Membrane | None
    anchor: int  # an atom as near the membrane's middle as any
    fitted: np.ndarray
    reference: np.ndarray  # the fitted atoms in the first frame
    aligned: bool
    view: np.ndarray  # the rotation that the side and the user's angles make
    centring: np.ndarray

    def poses(self, frames: Coordinates) -> Placements:
        """Make the frames whole, in place, and work out where each goes."""
        boxes = usable_boxes(frames.boxes)
        self.joints.make_whole(frames.positions, boxes)
        fitted = frames.positions.take(self.fitted, axis=1)
        centres = (np.full(len(self.fitted), 1 / len(self.fitted), np.float32) @ fitted).astype(float)
        home = self.reference.mean(axis=0)
        covariances = ((self.reference - home).T.astype(np.float32) @ fitted).astype(float)
        fits = best_rotations(covariances) if self.membrane is None else _best_turns(covariances)

        shifts = np.tile(self.centring, (len(boxes), 1))
        if not self.aligned:
            shifts[:, :2] += (nearest_image(centres - home, boxes) @ self.view.T)[:, :2]
        if self.membrane is not None:
            z = frames.positions.reshape(len(boxes), -1).take(3 * self.membrane.phosphates + 2, axis=1)
            lower, upper = self.membrane.planes(z, frames.positions[:, self.anchor, 2], boxes[:, 2, 2])
            centres[:, 2], shifts[:, 2] = (lower + upper) / 2, (lower - upper) / 2
        fixed = np.tile(self.view, (len(boxes), 1, 1))
        rotations = self.view @ fits if self.aligned else fixed
        shifts -= (rotations @ centres[:, :, None])[:, :, 0]
        return Placements(rotations, shifts, fixed if self.aligned else self.view @ fits.transpose(0, 2, 1))


def placed(positions: np.ndarray, atoms: np.ndarray, poses: Placements) -> np.ndarray:
    """These atoms of each frame, in their new places."""
    out = np.empty((len(positions), len(atoms), 3), np.float32)
    matrices = np.concatenate([poses.rotations, poses.shifts[:, :, None]], axis=2).astype(np.float32)
    first = int(atoms[0]) if len(atoms) and (np.diff(atoms) == 1).all() else None
    chosen = positions.take(atoms, axis=1) if first is None else np.ascontiguousarray(positions)
    _transform(chosen.reshape(len(out), -1), first or 0, matrices, out.reshape(len(out), -1))
    return out


def rest_on_support(positions: np.ndarray, radii: np.ndarray) -> None:
    """Raise or lower each frame, in place, until its lowest atom touches z = 0."""
    z = positions[:, :, 2]
    z -= (z - radii).min(axis=1, keepdims=True)


def rotation_matrix(angles_deg: tuple[float, float, float]) -> np.ndarray:
    """Counter-clockwise turns about x, then y, then z."""
    matrix = np.eye(3)
    for axis, angle in enumerate(np.radians(angles_deg)):
        turn, a, b = np.eye(3), (axis + 1) % 3, (axis + 2) % 3
        turn[[a, a, b, b], [a, b, a, b]] = np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)
        matrix = turn @ matrix
    return matrix


def broadest_face_down(points: np.ndarray) -> np.ndarray:
    """The rotation that puts the points' longest axis along x and their shortest along z."""
    offsets = points - points.mean(axis=0)
    axes = np.linalg.eigh(offsets.T @ offsets)[1].T[::-1]
    axes *= np.where(((offsets @ axes.T) ** 3).sum(axis=0) < 0, -1, 1)[:, None]  # lumps point up; signs are not luck
    axes[1] = np.cross(axes[2], axes[0])
    return axes


def best_rotations(covariances: np.ndarray) -> np.ndarray:
    """Kabsch's least-squares rotations."""
    # The nudge leaves one atom, or atoms in a line, unturned about the axes that they do not fix.
    left, _, right = np.linalg.svd(np.nan_to_num(covariances) + 1e-5 * np.eye(3))
    left[:, :, 2] *= np.sign(np.linalg.det(left @ right))[:, None]
    return left @ right


def _best_turns(covariances: np.ndarray) -> np.ndarray:
    """Least-squares turns about z. Undoing a protein's tilt too would change its heights above the membrane."""
    angles = np.arctan2(covariances[:, 1, 0] - covariances[:, 0, 1], covariances[:, 0, 0] + covariances[:, 1, 1])
    turns = np.tile(np.eye(3), (len(angles), 1, 1))
    turns[:, 0, 0] = turns[:, 1, 1] = np.cos(angles)
    turns[:, 1, 0], turns[:, 0, 1] = np.sin(angles), -np.sin(angles)
    return turns


@numba.njit(cache=True, nogil=True, _nrt=False)
def _transform(positions: np.ndarray, first: int, matrices: np.ndarray, out: np.ndarray) -> None:
    """A row is a frame's x, y, z, x, y, z and so on. A plain run of atoms, from `first` on, is vectorised."""
    for frame in range(len(positions)):
        m = matrices[frame]
        xx, xy, xz, x0 = m[0, 0], m[0, 1], m[0, 2], m[0, 3]
        yx, yy, yz, y0 = m[1, 0], m[1, 1], m[1, 2], m[1, 3]
        zx, zy, zz, z0 = m[2, 0], m[2, 1], m[2, 2], m[2, 3]
        source, target = positions[frame, 3 * first :], out[frame]
        for atom in range(len(target) // 3):
            x, y, z = source[3 * atom], source[3 * atom + 1], source[3 * atom + 2]
            target[3 * atom] = xx * x + xy * y + xz * z + x0
            target[3 * atom + 1] = yx * x + yy * y + yz * z + y0
            target[3 * atom + 2] = zx * x + zy * y + zz * z + z0
