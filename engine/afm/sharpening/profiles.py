"""Heights along a straight line."""

import math
from typing import NamedTuple

import numpy as np

from engine.afm.registration import Poses
from engine.afm.registration.poses import rotated
from engine.afm.registration.resampling import sample
from engine.afm.sharpening.maps import Sharpened
from engine.afm.stack import Stack


class Profile(NamedTuple):
    """`distance_nm` is zero where the line passes closest to the image's centre."""

    distance_nm: np.ndarray
    xy_nm: np.ndarray
    height_nm: np.ndarray


def line_profile(image: Stack, angle_deg: float, offset_nm: float = 0.0, *, step_nm: float | None = None) -> Profile:
    """The first frame's heights, from edge to edge, on a line that runs at an angle, `offset_nm` left of the centre."""
    step_nm = step_nm or image.pixel_nm
    steps = int(math.hypot(*image.heights.shape[1:]) * image.pixel_nm / 2 / step_nm)
    distance_nm = np.arange(-steps, steps + 1) * step_nm
    xy_nm = rotated(np.column_stack([distance_nm, np.full(len(distance_nm), offset_nm)]), angle_deg)
    inside = (np.abs(xy_nm) < np.array(image.heights.shape[:0:-1]) * image.pixel_nm * 0.4999).all(axis=1)
    heights = sample(image, np.zeros(1, np.int64), Poses.identity(1), xy_nm, np.nan)[0]
    return Profile(distance_nm[inside], xy_nm[inside], heights[inside])


def map_profiles(result: Sharpened, angle_deg: float, offset_nm: float = 0.0) -> dict[str, Profile]:
    """The profiles of the "mean" image and the "lafm" map, at the same points."""
    images = {"mean": result.mean, "lafm": result.lafm}
    return {name: line_profile(images[name], angle_deg, offset_nm, step_nm=result.lafm.pixel_nm) for name in images}


def top_of(image: Stack) -> np.ndarray:
    """The (x, y) of an image's highest pixel, from its centre."""
    shape = image.heights.shape[1:]
    return (np.unravel_index(image.heights[0].argmax(), shape) - (np.array(shape) - 1) / 2)[::-1] * image.pixel_nm


def towards_top(image: Stack) -> float:
    """The angle, from 0 to 180 degrees, of the line through an image's centre and its highest point."""
    x, y = top_of(image)
    return float(np.degrees(np.arctan2(y, x)) % 180)
