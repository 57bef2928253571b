"""Masked SSIM: the similarity of two maps where either shows the molecule."""

import cv2
import numpy as np

from engine.afm.stack import Stack
from engine.errors import InputError

WINDOW = 7
MASK_SHARE = 0.05


def masked_ssim(a: Stack | np.ndarray, b: Stack | np.ndarray) -> float:
    """The structural similarity of two images on one grid, from -1 to 1.

    SSIM is taken in 7 x 7 windows, with the pair's maximum as the data range, and averaged where either image
    exceeds 5% of that maximum, so that a shared empty background does not count. Two empty images score 1.
    """
    if isinstance(a, Stack) and isinstance(b, Stack) and not np.isclose(a.pixel_nm, b.pixel_nm):
        raise InputError(f"The images must have one pixel size, got {a.pixel_nm:g} and {b.pixel_nm:g} nm.")
    first, second = _image(a), _image(b)
    if first.shape != second.shape:
        raise InputError(f"The images must have one shape, got {first.shape} and {second.shape}.")
    top = max(first.max(), second.max())
    if top <= 0:
        return 1.0

    mask = np.maximum(first, second) > MASK_SHARE * top
    mean_a, mean_b, squares, products = (
        cv2.blur(image, (WINDOW, WINDOW), borderType=cv2.BORDER_REFLECT)[mask]
        for image in (first, second, first * first + second * second, first * second)
    )
    unbiased = WINDOW**2 / (WINDOW**2 - 1)
    mean_squares, mean_product = mean_a * mean_a + mean_b * mean_b, mean_a * mean_b
    c1, c2 = (0.01 * top) ** 2, (0.03 * top) ** 2
    brightness = (2 * mean_product + c1) / (mean_squares + c1)
    structure = (2 * unbiased * (products - mean_product) + c2) / (unbiased * (squares - mean_squares) + c2)
    return float(np.mean(brightness * structure))


def _image(source: Stack | np.ndarray) -> np.ndarray:
    image = np.ascontiguousarray(source.heights if isinstance(source, Stack) else source, dtype=np.float64)
    if image.ndim == 3 and len(image) == 1:
        image = image[0]
    if image.ndim != 2 or image.size == 0:
        raise InputError(f"SSIM compares single images, got shape {image.shape}.")
    if not np.isfinite(image).all():
        raise InputError("An image holds heights that are not finite numbers.")
    return image
