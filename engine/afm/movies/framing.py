"""The part of a movie that is used: the user's crop, without any blank border, and with the frame time as typed."""

from dataclasses import replace

import cv2
import numpy as np

from engine.afm.formats import Movie
from engine.afm.formats.gaps import is_margin
from engine.afm.movies.images import LEAST_LEVELLED_SIDE
from engine.afm.movies.settings import Crop, ParticleSettings
from engine.errors import InputError

_CORNER_RUN = 3  # equal pixels from a corner along an edge, which noise does not give
_CONVEX = 1.02  # of an outline's hull over its area, in a polygon drawn with pixels


def framed(movie: Movie, settings: ParticleSettings) -> Movie:
    """The movie cut to the settings' crop, with any border of one constant height as missing data."""
    rows, columns = crop_window(movie, settings.crop)

    def read_heights(start: int, stop: int) -> np.ndarray:
        heights = _with_blanks_missing(movie.read_heights(start, stop))
        return heights if settings.crop is None else movie.on_square_pixels(heights)[:, rows, columns]

    times_s = movie.times_s
    if settings.frame_time_s is not None:
        times_s = settings.frame_time_s * movie.table.get("movie_frames", np.arange(len(movie)))
    shape = (len(movie), rows.stop - rows.start, columns.stop - columns.start)
    return replace(movie, shape=shape, read_heights=read_heights, times_s=times_s, reopen=None)


def crop_window(movie: Movie, crop: Crop | None) -> tuple[slice, slice]:
    """The rows and columns whose centres lie in the crop."""
    if crop is None:
        return slice(0, movie.shape[1]), slice(0, movie.shape[2])
    (y0, y1), (x0, x1) = (
        np.searchsorted((np.arange(side) - (side - 1) / 2) * movie.pixel_nm, sorted(ends)).tolist()
        for side, ends in zip(movie.shape[1:], (crop[1::2], crop[::2]), strict=True)
    )
    if min(y1 - y0, x1 - x0) < LEAST_LEVELLED_SIDE:
        half_y, half_x = (side * movie.pixel_nm / 2 for side in movie.shape[1:])
        raise InputError(
            f"the crop holds {x1 - x0} x {y1 - y0} pixels, and {LEAST_LEVELLED_SIDE} a side are needed; it is measured "
            f"from the frame's centre, with x within ±{half_x:.4g} nm and y within ±{half_y:.4g} nm."
        )
    return slice(y0, y1), slice(x0, x1)


def crop_centre_nm(movie: Movie, crop: Crop | None) -> np.ndarray:
    """The (x, y) of the centre of the cropped frames, from that of the whole ones."""
    ends = np.array([run.start + run.stop for run in crop_window(movie, crop)])
    return (ends - movie.shape[1:])[::-1] / 2 * movie.pixel_nm


def _with_blanks_missing(heights: np.ndarray) -> np.ndarray:
    """NaN where an alignment has left a border of one height. Such a border always holds a corner."""
    result = heights
    for y, x in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        corner = result[:, ::y, ::x][:, :_CORNER_RUN, :_CORNER_RUN]
        is_even = corner == corner[:, :1, :1]
        for frame in np.flatnonzero(is_even[:, 0].all(axis=1) | is_even[:, :, 0].all(axis=1)):
            if (blank := _blank(heights[frame], corner[frame, 0, 0])) is not None:
                result = heights.astype(np.float32) if result is heights else result
                result[frame][blank] = np.nan
    return result


def _blank(image: np.ndarray, height: float) -> np.ndarray | None:
    """The border at this height, if what it leaves is a convex piece of a measured image, which has noise."""
    is_equal = (image == height).view(np.uint8)
    if is_equal.mean() > 0.75:
        return None
    # Digitised heights meet the border's by chance.
    outlines = cv2.findContours(1 - is_equal, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    outline = max(outlines, key=cv2.contourArea)
    if cv2.contourArea(hull := cv2.convexHull(outline)) > _CONVEX * cv2.contourArea(outline) + len(image):
        return None
    outside = 1 - cv2.fillConvexPoly(np.zeros_like(is_equal), hull, 1)
    near = np.pad(cv2.dilate(outside, np.ones((5, 5), np.uint8)) & is_equal, 1, constant_values=1)
    parts = cv2.connectedComponents(near)[1]
    blank = parts[1:-1, 1:-1] == parts[0, 0]
    if outside.sum() < min(image.shape) / 2 or not is_margin(outside > 0):
        return None
    # Noise bends one way and then the other. A simulated particle on its exactly flat support does not.
    bends = np.diff(np.where(blank, np.nan, image), 2, axis=0)
    turns = bends[1:] * bends[:-1]
    return blank if np.count_nonzero(turns < 0) > np.count_nonzero(turns >= 0) else None
