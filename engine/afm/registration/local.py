"""The paper's registration: pystackreg's rigid-body search, which finds only rotations of a few tens of degrees."""

import numpy as np

from engine.afm.registration.poses import Poses, rotated
from engine.afm.stack import Stack


def register_locally(stack: Stack, frames: np.ndarray, reference: int) -> Poses:
    """The poses of `frames` against the frame at index `reference`, searching from no rotation and no shift."""
    from pystackreg import StackReg

    search, target = StackReg(StackReg.RIGID_BODY), stack.heights[reference]
    # Each matrix takes the reference's pixel (x, y) to the frame's.
    matrices = np.array([search.register(target, stack.heights[frame]) for frame in frames])
    matrices[~np.isfinite(matrices).all(axis=(1, 2))] = np.eye(3)
    angle_deg = np.degrees(np.arctan2(matrices[:, 1, 0], matrices[:, 0, 0]))
    centre = (np.array(target.shape[::-1]) - 1) / 2
    return Poses(angle_deg, (rotated(centre, angle_deg) + matrices[:, :2, 2] - centre) * stack.pixel_nm)
