"""Improving a candidate by least squares, over its three angles, its three shifts and the tip's radius."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from engine.afm.fitting.molecule import Molecule
from engine.afm.fitting.search import Candidate
from engine.afm.fitting.settings import FitSettings
from engine.afm.fitting.target import Target
from engine.afm.scanning import scan

MOST_LIFT_NM = 1.0

_DAMPINGS = np.array([1e-3, 3e-2, 1.0])
_WORTH_GOING_ON = 1e-3  # of the misfit


def refined(
    start: Candidate, molecule: Molecule, target: Target, settings: FitSettings, *, steps: int, nudge_nm: float
) -> Candidate:
    """Take damped Gauss-Newton steps. Slopes are taken over `nudge_nm`, which looks past the roughness of atoms.

    The misfit is the mean square difference in nm², once the support's level is taken off.
    """
    top, mask, grid = molecule.facing(start.rotation.as_matrix()), target.mask(), target.grid
    measured = target.image.heights.ravel()[mask]
    lever_nm = molecule.radius_nm

    def residuals(rotations: np.ndarray, shifts_nm: np.ndarray, radius_nm: float) -> np.ndarray:
        images = scan(top.placed(rotations, shifts_nm), top.radii, settings.tip(radius_nm), grid).heights
        differences = images.reshape(len(images), -1)[:, mask] - measured
        return differences - differences.mean(axis=1, keepdims=True)

    def stepped(now: Candidate, change: np.ndarray) -> tuple[Candidate, np.ndarray]:
        rotation = Rotation.from_rotvec(change[:3] / lever_nm) * now.rotation
        if molecule.thickness_nm is not None:
            rotation = _within_tilt(rotation, settings.most_tilt_deg)
        matrix, shift_nm = rotation.as_matrix()[None], now.shift_nm + change[3:6]
        resting_nm = molecule.resting_nm(matrix)[0]
        shift_nm[2] = min(max(shift_nm[2], resting_nm - MOST_LIFT_NM), resting_nm + MOST_LIFT_NM)
        radius_nm = min(max(now.tip_radius_nm + change[6], settings.tip_range_nm[0]), settings.tip_range_nm[1])
        left = residuals(matrix, shift_nm[None], radius_nm)[0]
        return Candidate(rotation, shift_nm, float(radius_nm), float(left @ left) / len(left)), left

    nudges = np.concatenate([np.eye(6), -np.eye(6)]) * nudge_nm
    nudge_rotations = Rotation.from_rotvec(nudges[:, :3] / lever_nm).as_matrix()
    free = np.ones(7)
    free[:2] = molecule.thickness_nm is None or settings.most_tilt_deg > 0
    free[6] = settings.tip_range_nm[0] < settings.tip_range_nm[1]
    now, left = stepped(start, np.zeros(7))
    for _ in range(steps):
        matrix, radius_nm = now.rotation.as_matrix(), now.tip_radius_nm
        nudged = residuals(nudge_rotations @ matrix, now.shift_nm + nudges[:, 3:], radius_nm)
        blunter = residuals(matrix[None], now.shift_nm[None], radius_nm + nudge_nm)
        slopes = np.concatenate([(nudged[:6] - nudged[6:]) / 2, blunter - left]) / nudge_nm * free[:, None]
        normal, downhill = slopes @ slopes.T, -slopes @ left
        scale = np.diag(normal.diagonal() + 1e-3 * normal.trace() + 1e-12)
        for damping in _DAMPINGS:
            trial, trial_left = stepped(now, np.linalg.solve(normal + damping * scale, downhill))
            if trial.misfit < now.misfit:
                break
        else:
            break
        gain, now, left = now.misfit - trial.misfit, trial, trial_left
        if gain < _WORTH_GOING_ON * now.misfit:
            break
    return now


def tilt_deg(rotation: Rotation) -> float:
    """The angle between the molecule's own z axis, once rotated, and straight up."""
    return math.degrees(math.acos(min(max(rotation.as_matrix()[2, 2], -1.0), 1.0)))


def _within_tilt(rotation: Rotation, most_deg: float) -> Rotation:
    tilt = tilt_deg(rotation)
    excess = tilt - most_deg if tilt <= 90 else tilt - (180 - most_deg)
    if min(tilt, 180 - tilt) <= most_deg + 1e-4:
        return rotation
    x, y, _ = rotation.as_matrix()[:, 2]
    return Rotation.from_rotvec(np.array([y, -x, 0]) * excess / math.hypot(x, y), degrees=True) * rotation
