"""Registration: how each frame's particle is rotated and shifted, and undoing that."""

from engine.afm.registration.consensus import register
from engine.afm.registration.poses import Poses
from engine.afm.registration.resampling import apply_poses, registered_mean

__all__ = ["Poses", "apply_poses", "register", "registered_mean"]
