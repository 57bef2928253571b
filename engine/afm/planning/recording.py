"""What a microscope records of a finely sampled image that lies in some pose."""

import math
from typing import NamedTuple

import numba
import numpy as np
from numba.extending import register_jitable

from engine.afm.instrument import Artefacts
from engine.afm.offload import namespace, on_device


class Raster(NamedTuple):
    """A square frame, and the artefacts that are fixed to the microscope. Lengths are in nm.

    Attributes
    ----------
    shear_x, shear_y : float
        How far the sample drifts while the lines advance by 1 nm.
    fall : float
        The steepest that the tip descends; negative on the retrace.
    apex_x, apex_y, apex_depth : float
        The second apex; infinitely deep if there is none.
    changes : float
        How many of the molecule's frames pass while the lines advance by 1 nm.
    """

    pixel_nm: float
    shear_x: float = 0.0
    shear_y: float = 0.0
    fall: float = math.inf
    apex_x: float = 0.0
    apex_y: float = 0.0
    apex_depth: float = math.inf
    changes: float = 0.0
    line_noise_nm: float = 0.0

    @classmethod
    def of(cls, artefacts: Artefacts, pixel_nm: float, sampled_nm: float) -> "Raster":
        """That of a scan on `pixel_nm`, once its pixels are averaged into ones of `sampled_nm`."""
        seconds_per_nm = artefacts.line_time_s / pixel_nm
        apex = artefacts.second_apex or (0.0, 0.0, math.inf)
        backwards = artefacts.retrace and artefacts.feedback_um_per_s
        return cls(
            pixel_nm=sampled_nm,
            shear_x=artefacts.drift_nm_per_s[0] * seconds_per_nm,
            shear_y=artefacts.drift_nm_per_s[1] * seconds_per_nm,
            fall=-artefacts.steepest_fall if backwards else artefacts.steepest_fall,
            apex_x=apex[0],
            apex_y=apex[1],
            apex_depth=apex[2],
            changes=seconds_per_nm / (artefacts.raster_step_s or math.inf),
            line_noise_nm=artefacts.line_noise_nm * math.sqrt(pixel_nm / sampled_nm),
        )

    @property
    def isotropic(self) -> bool:
        """Whether a quarter turn of the molecule gives a quarter turn of its frame."""
        return self == Raster(self.pixel_nm)


def record(
    images: np.ndarray, step_nm: float, shown: np.ndarray, poses: np.ndarray, side: int, raster: Raster
) -> tuple[np.ndarray, np.ndarray]:
    """Frames of (image, y, x) `images` on pixels of `step_nm`, and the place in the image that each height came from.

    Parameters
    ----------
    shown : ndarray of int, shape (frame, row)
        The image that each line shows.
    poses : ndarray, shape (frame, row, 5)
        The image's rotation in radians, and the x and y of the molecule's centre in the image and then in the frame.
        Either array may have one row that serves for all.

    Returns
    -------
    ndarrays, shape (frame, pixel) and (frame, pixel, 2)
        On the GPU if the images are.
    """
    xp, kernel = namespace(images), _record
    if on_device(images):
        from engine.afm.planning.cuda import record as kernel
    heights = xp.empty((len(shown), side, side), np.float32)
    places = xp.empty((len(shown), side, side, 2), np.float32)
    poses = np.concatenate([np.cos(poses[..., :1]), np.sin(poses[..., :1]), poses[..., 1:]], axis=-1)
    terms = tuple(map(float, raster[:7]))
    kernel(images, float(step_nm), xp.asarray(shown.astype(np.intp)), xp.asarray(poses), terms, heights, places)
    return heights.reshape(len(shown), -1), places.reshape(len(shown), -1, 2)


@numba.njit(cache=True, nogil=True)
def _record(
    images: np.ndarray,
    step_nm: float,
    shown: np.ndarray,
    poses: np.ndarray,
    raster: tuple[float, ...],
    heights: np.ndarray,
    places: np.ndarray,
) -> None:
    for frame in range(len(heights)):
        for row in range(heights.shape[1]):
            record_line(images, step_nm, shown, poses, raster, heights, places, frame, row)


@register_jitable(forceinline=True)
def record_line(
    images: np.ndarray,
    step_nm: float,
    shown: np.ndarray,
    poses: np.ndarray,
    raster: tuple[float, ...],
    heights: np.ndarray,
    places: np.ndarray,
    frame: int,
    row: int,
) -> None:
    """For both processors."""
    pixel_nm, shear_x, shear_y, fall, apex_x, apex_y, apex_depth = raster
    side, middle, has_apex = heights.shape[1], (images.shape[1] - 1) / 2, not math.isinf(apex_depth)
    image, pose = shown[frame, min(row, shown.shape[1] - 1)], poses[frame, min(row, poses.shape[1] - 1)]
    cos, sin = pose[0] / step_nm, pose[1] / step_nm
    line_y = (row - (side - 1) / 2) * pixel_nm
    y, start_x = line_y * (1 - shear_y) - pose[5], -(side - 1) / 2 * pixel_nm - line_y * shear_x - pose[4]
    start_u, start_v = middle + pose[2] / step_nm + sin * y, middle + pose[3] / step_nm + cos * y
    line, sources, height, u, v = heights[frame, row], places[frame, row], -math.inf, 0.0, 0.0
    for count in range(side):
        col = count if fall > 0 else side - 1 - count
        x = start_x + col * pixel_nm
        own, own_u, own_v = _touched(images, image, start_u + cos * x, start_v - sin * x)
        if has_apex:
            dx, dy = x - apex_x, -apex_y
            second = _touched(images, image, start_u + cos * dx + sin * dy, start_v - sin * dx + cos * dy)
            if second[0] - apex_depth >= own:
                own, own_u, own_v = second[0] - apex_depth, second[1], second[2]
        height -= abs(fall) * pixel_nm
        if math.isinf(fall) or own >= height:
            height, u, v = own, own_u, own_v
        line[col], sources[col, 0], sources[col, 1] = height, u, v


@register_jitable(forceinline=True)
def _touched(images: np.ndarray, image: int, u: float, v: float) -> tuple[float, float, float]:
    """The height at the nearest place within the image, and that place."""
    last = images.shape[1] - 1.001
    u, v = min(max(u, 0.0), last), min(max(v, 0.0), last)
    return between(images, image, u, v), u, v


@register_jitable(forceinline=True)
def between(images: np.ndarray, image: int, u: float, v: float) -> float:
    across, along = u - int(u), v - int(v)  # signed, as most processors convert unsigned numbers slowly
    own, col, row = np.uintp(image), np.uintp(int(u)), np.uintp(int(v))
    right, up = col + np.uintp(1), row + np.uintp(1)
    lower = images[own, row, col] + across * (images[own, row, right] - images[own, row, col])
    upper = images[own, up, col] + across * (images[own, up, right] - images[own, up, col])
    return lower + along * (upper - lower)


@numba.njit(cache=True, nogil=True)
def values_at(images: np.ndarray, shown: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Other images' values at the `places` that `record` gave."""
    values = np.empty(places.shape[:2], np.float32)
    for frame in range(len(places)):
        for pixel in range(places.shape[1]):
            values[frame, pixel] = between(images, shown[frame], places[frame, pixel, 0], places[frame, pixel, 1])
    return values
