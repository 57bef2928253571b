"""Where each frame's particle roughly is, and the disc around it on which frames are compared."""

from dataclasses import dataclass

import numpy as np

from engine.afm.registration.poses import Poses
from engine.afm.registration.resampling import coarsened, filtered, gaussian_weights, grid_points, mean_at, sample
from engine.afm.stack import Stack
from engine.afm.subpixel import vertex
from engine.running.parallel import over_cores

WIDEST = 37  # pixels across the disc; finer images are averaged down to this
SURVEY_SIDE = 64
SURVEY_FRAMES = 400


@dataclass(frozen=True, eq=False)
class Window:
    """A stack prepared for matching. An image on the window is a row of heights, one for each of `points_nm`."""

    stack: Stack
    centres: Poses
    points_nm: np.ndarray
    background_nm: float
    nearest_point: np.ndarray  # for each pixel of a square around the disc

    @property
    def radius_nm(self) -> float:
        return float(np.abs(self.points_nm).max())

    def view(self, frames: np.ndarray, poses: Poses, fill: np.ndarray | float | None = None) -> np.ndarray:
        """The images of `frames` with their `poses` undone; where a frame ends, `fill` or the background."""
        return sample(self.stack, frames, poses, self.points_nm, self.background_nm if fill is None else fill)

    def mean(self, frames: np.ndarray, poses: Poses) -> np.ndarray:
        return mean_at(self.stack, frames, poses, self.points_nm)

    def squares(self, images: np.ndarray) -> Stack:
        """Images on the window as ordinary frames, with the disc's rim carried outwards."""
        return Stack(images[..., self.nearest_point], self.stack.pixel_nm)

    def moved(self, image: np.ndarray, poses: Poses) -> np.ndarray:
        """Copies of one image as frames in these poses would show it."""
        copies = np.zeros(len(poses), np.int64)
        return sample(self.squares(image), copies, poses.inverse(), self.points_nm, image[self.nearest_point[0, 0]])

    def of_images(self, images: np.ndarray) -> "Window":
        """The same disc over images that lie on it, so that they can be matched as frames are."""
        squares = self.squares(images)
        return Window(squares, Poses.identity(len(squares)), self.points_nm, self.background_nm, self.nearest_point)


def find_window(stack: Stack, typical: np.ndarray) -> Window:
    """Centre a disc on each frame's particle. The frames at the indices `typical` decide its size."""
    survey = coarsened(stack, max(stack.heights.shape[1:]) * stack.pixel_nm / SURVEY_SIDE)
    typical = typical[:SURVEY_FRAMES]
    frames = survey.heights[typical]
    rim = np.concatenate([frames[:, [0, -1]].ravel(), frames[:, :, [0, -1]].ravel()])
    background = float(np.median(rim))
    centres = _blob_centres(survey, background, _particle_radius(frames - background))

    # A lattice has no blob to centre on, and its crops come centred already.
    points = grid_points(frames.shape[1:], survey.pixel_nm)
    centred = sample(survey, typical, centres.take(typical), points, background)
    if centred.mean(axis=0).var() < 0.8 * frames.mean(axis=0).var():
        centres, centred = Poses.identity(len(stack)), frames.reshape(len(frames), -1)

    half_width = (min(frames.shape[1:]) + max(frames.shape[1:])) / 4 * survey.pixel_nm
    radius = min(_extent_nm(centred.mean(axis=0) - background, points, survey.pixel_nm), half_width)
    working = coarsened(stack, 2 * radius / WIDEST)
    radius_pixels = max(radius / working.pixel_nm, 2.0)
    side = 2 * int(radius_pixels) + 5
    square = grid_points((side, side), 1.0)
    disc = square[np.hypot(*square.T) <= radius_pixels]
    nearest = ((disc**2).sum(axis=1) - 2 * square @ disc.T).argmin(axis=1).reshape(side, side)
    return Window(working, centres, disc * working.pixel_nm, background, nearest)


def _blurring(side: int, sigma: float) -> np.ndarray:
    return gaussian_weights(np.arange(side), np.arange(side), sigma)


def _particle_radius(raised: np.ndarray) -> float:
    """The radius in pixels of a disc as large as what typically stands above a third of the top."""
    smooth = filtered(raised, _blurring(raised.shape[1], 1.0), _blurring(raised.shape[2], 1.0))
    area = (smooth > smooth.max(axis=(1, 2), keepdims=True) / 3).sum(axis=(1, 2))
    return max(float(np.sqrt(np.median(area) / np.pi)), 1.0)


def _blob_centres(stack: Stack, background: float, radius: float) -> Poses:
    """The top of each frame once blurred to one blob, which unlike a centroid ignores noise and far neighbours."""
    rows, cols = stack.heights.shape[1:]
    along_y, along_x = (
        np.exp(-0.5 * (np.subtract.outer(np.arange(-1, side + 1), np.arange(side)) / radius).clip(-9, 9) ** 2)
        for side in (rows, cols)
    )
    level = background * np.outer(along_y.sum(axis=1), along_x.sum(axis=1))

    def tops(start: int, stop: int) -> np.ndarray:
        blobs = filtered(stack.heights[start:stop], along_y.astype(np.float32), along_x.astype(np.float32))
        blobs -= level
        each = np.arange(len(blobs))
        y, x = np.divmod(blobs[:, 1:-1, 1:-1].reshape(len(blobs), -1).argmax(axis=1), cols)
        across = [blobs[each, y + 1, x + step] for step in range(3)]
        up = [blobs[each, y + step, x + 1] for step in range(3)]
        return np.column_stack([x + vertex(*across) - (cols - 1) / 2, y + vertex(*up) - (rows - 1) / 2])

    return Poses(np.zeros(len(stack)), np.concatenate(over_cores(tops, len(stack), chunk=256)) * stack.pixel_nm)


def _extent_nm(raised_mean: np.ndarray, points_nm: np.ndarray, pixel_nm: float) -> float:
    """The radius beyond which the centred mean is all but level with the background."""
    ring = (np.hypot(*points_nm.T) / pixel_nm).round().astype(int)
    profile = np.sqrt(np.bincount(ring, raised_mean**2) / np.maximum(np.bincount(ring), 1))
    return float(np.flatnonzero(profile >= 0.04 * profile.max()).max() + 2) * pixel_nm
