"""Rotations and shifts, one for each frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Poses:
    """Each frame shows the reference rotated by `angle_deg` about the image's centre, then moved by `shift_nm`.

    Attributes
    ----------
    angle_deg : ndarray, shape (frame,)
        Counter-clockwise in (x, y).
    shift_nm : ndarray, shape (frame, 2)
        Along x and y.
    """

    angle_deg: np.ndarray
    shift_nm: np.ndarray

    @classmethod
    def identity(cls, count: int) -> "Poses":
        return cls(np.zeros(count), np.zeros((count, 2)))

    @classmethod
    def rotations(cls, angles: int, shift_rings: int = 0, step_nm: float = 0.0) -> "Poses":
        """Evenly spaced angles from zero, at each shift of a hexagonal patch. The angle changes fastest."""
        a, b = np.mgrid[-shift_rings : shift_rings + 1, -shift_rings : shift_rings + 1].reshape(2, -1)
        shifts = np.column_stack([a + b / 2, b * np.sqrt(0.75)])[np.abs(a + b) <= shift_rings] * step_nm
        return cls(np.tile(np.arange(angles) * 360 / angles, len(shifts)), shifts.repeat(angles, axis=0))

    @classmethod
    def joined(cls, parts: Sequence["Poses"]) -> "Poses":
        return cls(np.concatenate([p.angle_deg for p in parts]), np.concatenate([p.shift_nm for p in parts]))

    def __len__(self) -> int:
        return len(self.angle_deg)

    def any(self) -> bool:
        """Whether any frame is rotated or shifted."""
        return bool(self.angle_deg.any() or self.shift_nm.any())

    def shifted(self, shift_nm: np.ndarray) -> "Poses":
        return Poses(self.angle_deg, self.shift_nm + shift_nm)

    def take(self, frames: np.ndarray | slice) -> "Poses":
        """The poses chosen by indices, a mask or a slice."""
        return Poses(self.angle_deg[frames], self.shift_nm[frames])

    def replaced(self, frames: np.ndarray, others: "Poses") -> "Poses":
        """A copy in which `frames` have the poses of `others`."""
        angle_deg, shift_nm = self.angle_deg.copy(), self.shift_nm.copy()
        angle_deg[frames], shift_nm[frames] = others.angle_deg, others.shift_nm
        return Poses(angle_deg, shift_nm)

    def to_reference(self, xy_nm: np.ndarray, frame: np.ndarray) -> np.ndarray:
        """Where points (point, 2), each seen in its `frame` and measured from the centre, lie on the reference."""
        return rotated(xy_nm - self.shift_nm[frame], -self.angle_deg[frame])

    def inverse(self) -> "Poses":
        return Poses(-self.angle_deg, -rotated(self.shift_nm, -self.angle_deg))

    def after(self, first: "Poses") -> "Poses":
        """The poses that apply `first`, one pose or one for each frame, and then these."""
        angle_deg = (self.angle_deg + first.angle_deg + 180) % 360 - 180
        return Poses(angle_deg, self.shift_nm + rotated(first.shift_nm, self.angle_deg))

    def settled(self) -> "Poses":
        """The pose of the reference that leaves frames least moved; `after` it, an aligned stack stays as it is."""
        back = self.inverse()
        angle_deg = np.angle(np.exp(1j * np.radians(back.angle_deg)).mean(keepdims=True), deg=True)
        return Poses(angle_deg, back.shift_nm.mean(axis=0, keepdims=True))


def rotated(xy: np.ndarray, angle_deg: np.ndarray | float) -> np.ndarray:
    """Points (..., 2) rotated counter-clockwise about the origin."""
    radians = np.radians(angle_deg)
    cos, sin, x, y = np.cos(radians), np.sin(radians), xy[..., 0], xy[..., 1]
    return np.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)
