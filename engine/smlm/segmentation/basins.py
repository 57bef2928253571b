"""Dividing an image of depth into cells, by seeds and a watershed."""

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import reconstruction
from skimage.segmentation import watershed

_SEED_PROMINENCE = 0.1  # how far the depth must dip between two seeds
_HOLE_PIXELS = 12


def peaks(depth: np.ndarray, inside: np.ndarray, prominence: float = _SEED_PROMINENCE) -> np.ndarray:
    """The distinct peaks, numbered."""
    levelled = reconstruction(depth - np.float32(prominence), depth)
    # What is left of a peak is a plateau that no higher ground touches.
    tops = levelled - reconstruction(levelled - np.float32(1e-4), levelled) > 5e-5
    return ndimage.label(tops & inside, np.ones((3, 3)))[0]


def flood(depth: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Seed each distinct peak of depth and flood from there, so that a shared membrane is split along its middle."""
    inside = inside | (areas(ndimage.label(~inside)[0]) < _HOLE_PIXELS)
    return watershed(-depth, peaks(depth, inside), mask=inside)


def without_small(cells: np.ndarray, depth: np.ndarray, fewest_pixels: float) -> np.ndarray:
    """Smaller cells go to their neighbours or, where they have none, to the background."""
    small = areas(cells) < fewest_pixels
    return watershed(-depth, cells * ~small, mask=cells > 0) if small[cells > 0].any() else cells


def renumbered(cells: np.ndarray) -> np.ndarray:
    """The same cells, numbered from 1 without gaps."""
    return np.searchsorted(np.unique(np.append(cells, 0)), cells).astype(np.int32)


def areas(labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels.ravel())[labels]


def depth_in(mask: np.ndarray) -> np.ndarray:
    """Each pixel's distance, in pixels, from the nearest one outside the mask or the image."""
    return cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
