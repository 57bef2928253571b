"""The quick parts of segmenting against the libraries' own."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.morphology import reconstruction

from engine.smlm.segmentation.basins import peaks
from engine.smlm.segmentation.convolution import convolve_relu


@pytest.mark.parametrize(("shape", "width"), [((1, 1, 3), 4), ((23, 18, 12), 32), ((8, 70, 32), 20)])
def test_a_convolution_is_the_plain_sum_over_each_neighbourhood(shape, width):
    rng = np.random.default_rng(0)
    image, weights, bias = rng.random(shape), rng.normal(0, 0.1, (3, 3, shape[2], width)), rng.normal(size=width)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(image, ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1))
    expected = np.maximum(np.einsum("yxcij,ijco->yxo", around, weights) + bias, 0)
    np.testing.assert_allclose(convolve_relu(image, weights, bias), expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 9), (60, 45)])
def test_peaks_are_those_of_greyscale_reconstruction(shape):
    depth = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1).astype(np.float32)
    levelled = reconstruction(depth - np.float32(0.1), depth)
    tops = levelled - reconstruction(levelled - np.float32(1e-4), levelled) > 5e-5
    assert np.array_equal(peaks(depth, np.ones(shape, bool)) > 0, tops)
