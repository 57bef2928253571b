"""The part of a measured image that a structure is fitted to: one particle and the support around it."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from engine.afm.registration import Poses
from engine.afm.registration.resampling import coarsened, grid_points, sample
from engine.afm.scanning import Grid, Tip
from engine.afm.stack import Stack
from engine.errors import InputError

_FEWEST_PIXELS = 25
_SURVEY_SIDE = 256
_JOINING_HEIGHT = 0.5  # of the particle's: a dip to below this parts two particles, as in a width at half maximum
_FARTHEST_LOBE = 2.0  # structure's radii from an island's middle: far enough for any hinge to open, so more is a crowd


@dataclass(frozen=True, eq=False)
class Target:
    """One particle, cut out of its image.

    Attributes
    ----------
    image : Stack
        A crop around the particle, whose own centre is at `origin_nm` in the whole image.
    centre_nm, radius_nm
        The disc that holds the particle, from the crop's centre.
    maxima_nm, is_own
        Where the image's high points are, and which belong to the particle rather than to a neighbour.
    """

    image: Stack
    origin_nm: np.ndarray
    centre_nm: np.ndarray
    radius_nm: float
    maxima_nm: np.ndarray
    is_own: np.ndarray

    @property
    def grid(self) -> Grid:
        return Grid((self.image.heights.shape[1], self.image.heights.shape[2]), self.image.pixel_nm)

    def holds(self, points_nm: np.ndarray) -> np.ndarray:
        """Which points, from the crop's centre, are in the disc and nearer to the particle than to a neighbour."""
        inside = np.hypot(*(points_nm - self.centre_nm).T) <= self.radius_nm
        return inside if self.is_own.all() else inside & self.is_own[KDTree(self.maxima_nm).query(points_nm)[1]]

    def mask(self) -> np.ndarray:
        """`holds` for each pixel of the crop, row by row."""
        return self.holds(grid_points(self.grid.shape, self.image.pixel_nm))

    def coarsened(self, across: int) -> "Target":
        """With at most about so many pixels across the disc."""
        return Target(**{**vars(self), "image": coarsened(self.image, 2 * self.radius_nm / across)})


def find_target(image: Stack, molecule_nm: float, bluntest: Tip) -> Target:
    """The particle that stands highest near the middle of a one-frame stack.

    The image sets its size, so that a structure which is too small is compared with all of it. The structure's radius
    only adds to that, for a molecule whose lobes stand apart, and stands in for it in a crowd.
    """
    survey = coarsened(image, min(max(image.heights.shape) * image.pixel_nm / _SURVEY_SIDE, molecule_nm / 8))
    points = grid_points(survey.heights.shape[1:], survey.pixel_nm)
    raised, is_maximum = _relief(survey, molecule_nm)
    blobs = _blurred(raised, 0.7 * molecule_nm / survey.pixel_nm, cv2.BORDER_CONSTANT).ravel()
    centre = points[np.argmax(blobs * (1 - 0.5 * (points**2).sum(axis=1) / (points[0] ** 2).sum()))]

    particle_nm, island = molecule_nm, _island(survey, centre, molecule_nm)
    if not _is_crowd(island, is_maximum, points, molecule_nm):
        middle = points[island.ravel()].mean(axis=0)
        island_nm = float(np.hypot(*(points[island.ravel()] - middle).T).max())
        if island_nm > molecule_nm:
            centre, particle_nm = middle, island_nm
            raised, is_maximum = _relief(survey, particle_nm)

    maxima = points[is_maximum.ravel()]
    gaps = np.hypot(*(maxima - centre).T)
    is_own = (gaps <= max(particle_nm, gaps.min())) | _joined(Stack(raised, survey.pixel_nm), maxima, centre)
    raised = raised.ravel()
    own = raised * is_own[KDTree(maxima).query(points)[1]]
    widest = particle_nm + float(bluntest.reach_nm(own.max()))
    own *= np.hypot(*(points - centre).T) <= widest
    if own.any():
        centre = centroids(own, points)
    # Out to where the flanks meet the support, and a little further to show its level.
    foot = np.hypot(*(points[own >= own.max() / 4] - centre).T)
    radius = max(min(1.3 * np.percentile(foot, 95), widest), 0.8 * particle_nm) + 2 * image.pixel_nm

    whole = Grid((image.heights.shape[1], image.heights.shape[2]), image.pixel_nm)
    cols, rows = (np.abs(axis - at) <= radius for axis, at in zip((whole.x_nm, whole.y_nm), centre, strict=True))
    origin = np.array([whole.x_nm[cols].mean(), whole.y_nm[rows].mean()])
    crop = Stack(image.heights[0][np.ix_(rows, cols)], image.pixel_nm)
    target = Target(crop, origin, centre - origin, float(radius), maxima - origin, is_own)
    if molecule_nm < image.pixel_nm or target.mask().sum() < _FEWEST_PIXELS:
        raise InputError(
            f"the structure is {2 * molecule_nm:.3g} nm across and the pixels are {image.pixel_nm:.3g} nm, which "
            "leaves too few of them to fit."
        )
    return target


def _relief(survey: Stack, radius_nm: float) -> tuple[np.ndarray, np.ndarray]:
    """Heights above the support, smoothed to suit a particle of this radius, and which pixels are their high maxima."""
    smooth = _blurred(survey.heights[0], np.clip(radius_nm / 10 / survey.pixel_nm, 0.7, 4))
    raised = (smooth - np.percentile(smooth, 20)).clip(0)
    return raised, (smooth >= cv2.dilate(smooth, None)) & (raised >= raised.max() / 3)


def _island(survey: Stack, centre_nm: np.ndarray, within_nm: float) -> np.ndarray:
    """The raised pixels that are joined to the highest one near the centre."""
    raised, _ = _relief(survey, 0)  # the least smoothing, which is the same for every structure
    near = np.hypot(*(grid_points(survey.heights.shape[1:], survey.pixel_nm) - centre_nm).T) <= within_nm
    top = np.flatnonzero(near)[raised.ravel()[near].argmax()]
    labels = cv2.connectedComponents((raised >= _JOINING_HEIGHT * raised.flat[top]).astype(np.uint8), connectivity=4)[1]
    return labels == labels.flat[top]


def _is_crowd(island: np.ndarray, is_maximum: np.ndarray, points_nm: np.ndarray, molecule_nm: float) -> bool:
    """Whether an island runs on: it still rises at the image's edge, or has maxima beyond any one molecule."""
    lobes = island & is_maximum
    gaps = np.hypot(*(points_nm[lobes.ravel()] - points_nm[island.ravel()].mean(axis=0)).T)
    return bool(lobes.sum() > lobes[1:-1, 1:-1].sum() or (gaps > _FARTHEST_LOBE * molecule_nm).any())


def _joined(raised: Stack, maxima_nm: np.ndarray, centre_nm: np.ndarray) -> np.ndarray:
    """Which maxima have no dip between them and the centre, and so are only bumps on the particle's shoulder."""
    lines = maxima_nm + np.linspace(0, 1, 24)[:, None, None] * (centre_nm - maxima_nm)
    heights = sample(raised, np.zeros(1, np.int64), Poses.identity(1), lines.reshape(-1, 2), 0).reshape(len(lines), -1)
    return heights.min(axis=0) >= 0.85 * heights[0]


def centroids(raised: np.ndarray, points_nm: np.ndarray) -> np.ndarray:
    """The middle of each image (..., point), weighted by height squared so that noise on the support hardly counts."""
    weights = raised**2
    return weights @ points_nm.astype(np.float32) / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-30)


def _blurred(image: np.ndarray, sigma: float, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), min(float(sigma), max(image.shape)), borderType=border)
