"""Where the particles of the EF2 field are, from its source's own crops of it."""

from pathlib import Path

import numpy as np

from engine.afm import read_stack

PIXEL_NM = 0.7


def ef2_centres_nm(data: Path) -> np.ndarray:
    """The (x, y) of each crop's middle, found by looking up its four middle pixels in the field."""
    field = read_stack(data / "afm/stacks/ef2_field_nm.tiff", pixel_nm=PIXEL_NM, height_unit="nm").heights[0]
    crops = read_stack(data / "afm/stacks/ef2_particles_metres.tiff", pixel_nm=PIXEL_NM).heights
    squares = np.lib.stride_tricks.sliding_window_view(field, (2, 2))
    corners = []
    for middle in crops[:, 19:21, 19:21]:
        y, x = np.nonzero(np.abs(squares[..., 0, 0] - middle[0, 0]) < 1e-5)
        (match,) = np.flatnonzero(np.abs(squares[y, x] - middle).max(axis=(1, 2)) < 1e-5)
        corners.append((x[match], y[match]))
    return (np.array(corners) + 1 - np.array(field.shape[::-1]) / 2) * PIXEL_NM
