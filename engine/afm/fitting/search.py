"""The coarse search: simulate every view with a few tips, and match all at every angle by matrix products."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from engine.afm.fitting.molecule import Molecule
from engine.afm.fitting.settings import FitSettings
from engine.afm.fitting.target import Target, centroids
from engine.afm.registration import Poses
from engine.afm.registration.resampling import grid_points, sample
from engine.afm.scanning import Grid, scan
from engine.afm.stack import Stack
from engine.running.parallel import over_cores

ACROSS = 28  # pixels

_VIEWS_AT_ONCE = 64
_DISTINCT_DEG = 12.0


class Candidate(NamedTuple):
    """The molecule rotated by `rotation`, then moved by `shift_nm` from the crop's centre and the support."""

    rotation: Rotation
    shift_nm: np.ndarray
    tip_radius_nm: float
    misfit: float


class Sweep(NamedTuple):
    """How finely to search."""

    views: int  # directions, over the whole sphere
    angles: int  # about each of them
    tip_step: float  # the ratio of one radius to the next
    shift_rings: int  # of a hexagon
    shift_step: float  # pixels


def best_candidates(
    molecule: Molecule, target: Target, settings: FitSettings, sweep: Sweep, count: int
) -> list[Candidate]:
    """The best matches, no two of which lie nearly the same way."""
    views, angles = _views(sweep.views, None if molecule.thickness_nm is None else settings.most_tilt_deg), sweep.angles
    rotations = views.as_matrix()
    shifts = np.column_stack([np.zeros((len(views), 2)), molecule.resting_nm(rotations)])
    matcher = _Matcher(target, sweep)
    half_width = max(target.radius_nm, molecule.radius_nm) + 0.3 * molecule.radius_nm
    grid = Grid.covering(2 * half_width, max(matcher.pixel_nm, half_width / ACROSS))
    least, most = settings.tip_range_nm
    steps = max(1, math.ceil(math.log(most / least, sweep.tip_step)))
    radii_nm = least * (most / least) ** ((np.arange(steps) + 0.5) / steps)
    pixels_nm = grid_points(grid.shape, grid.pixel_nm)
    misfits = np.empty((steps, len(views), len(matcher.trials)), np.float32)
    centres = np.empty((steps, len(views), 2))

    def match_views(start: int, stop: int) -> None:
        positions = molecule.placed(rotations[start:stop], shifts[start:stop])
        for step, radius_nm in enumerate(radii_nm):
            images = scan(positions, molecule.radii, settings.tip(radius_nm), grid)
            centres[step, start:stop] = centre = centroids(images.heights.reshape(len(images), -1), pixels_nm)
            centred = sample(images, np.arange(len(images)), Poses(np.zeros(len(images)), centre), matcher.points_nm, 0)
            misfits[step, start:stop] = matcher.misfits(centred)

    over_cores(match_views, len(views), chunk=_VIEWS_AT_ONCE)

    by_angle = misfits.reshape(steps, len(views), -1, angles).min(axis=(0, 2))
    view, angle = np.divmod(np.argsort(by_angle, axis=None)[: 100 * count], angles)
    rotation = Rotation.from_rotvec(np.outer(matcher.trials.angle_deg[angle], (0, 0, 1)), degrees=True) * views[view]
    candidates = []
    for index in _distinct(rotation, count):
        own = misfits[:, view[index], angle[index] :: angles]
        step, shift = np.unravel_index(own.argmin(), own.shape)
        pose = matcher.trials.take(np.array([shift * angles + angle[index]]))
        xy_nm = pose.after(Poses(np.zeros(1), -centres[step, view[index]][None])).shift_nm[0]
        shift_nm = np.append(xy_nm, shifts[view[index], 2])
        candidates.append(Candidate(rotation[int(index)], shift_nm, float(radii_nm[step]), float(own.min())))
    return candidates


class _Matcher:
    """The target on a disc of points, at every trial angle and shift."""

    def __init__(self, target: Target, sweep: Sweep) -> None:
        target = target.coarsened(ACROSS)
        self.pixel_nm = target.image.pixel_nm
        square = grid_points((2 * math.ceil(target.radius_nm / self.pixel_nm) + 1,) * 2, self.pixel_nm)
        self.points_nm = square[np.hypot(*square.T) <= target.radius_nm]
        step_nm = sweep.shift_step * 2 * target.radius_nm / ACROSS
        self.trials = Poses.rotations(sweep.angles, sweep.shift_rings, step_nm).shifted(target.centre_nm)

        first = np.zeros(len(self.trials), np.int64)
        mask = Stack(target.mask().reshape(target.grid.shape), self.pixel_nm)
        self._weights = (sample(mask, first, self.trials, self.points_nm, 0) > 0.5).astype(np.float32)
        self._counts = np.maximum(self._weights.sum(axis=1), 1)
        heights = sample(target.image, first, self.trials, self.points_nm, 0)
        self._heights = (heights - ((heights * self._weights).sum(axis=1) / self._counts)[:, None]) * self._weights
        self._squares = np.maximum((self._heights**2).sum(axis=1), 1e-12)

    def misfits(self, images: np.ndarray) -> np.ndarray:
        """For (image, point) heights, the share (image, trial) of the target's variance that each leaves."""
        spread = images**2 @ self._weights.T - (images @ self._weights.T) ** 2 / self._counts
        return 1 + (spread - 2 * (images @ self._heights.T)) / self._squares


def _views(count: int, most_tilt_deg: float | None) -> Rotation:
    """Rotations that bring evenly spread directions to the top: all, or those near the two ends of z."""
    index = np.arange(count)
    polar, around = np.degrees(np.arccos(1 - (2 * index + 1) / count)), index * 180 * (3 - 5**0.5)
    if most_tilt_deg is not None:
        upright = np.minimum(polar, 180 - polar) <= most_tilt_deg
        polar, around = np.append(polar[upright], [0, 180]), np.append(around[upright], [0, 0])
    return Rotation.from_euler("zx", np.column_stack([around, polar]), degrees=True)


def _distinct(rotations: Rotation, count: int) -> list[int]:
    """The first so many rotations that are not close to an earlier one."""
    quaternions = rotations.as_quat()
    chosen: list[int] = []
    free = np.ones(len(quaternions), bool)
    while free.any() and len(chosen) < count:
        chosen.append(int(free.argmax()))
        free &= np.abs(quaternions @ quaternions[chosen[-1]]) < math.cos(math.radians(_DISTINCT_DEG) / 2)
    return chosen
