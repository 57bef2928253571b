"""Checks that each need a process of their own, because Numba chooses its CUDA target on import."""

import sys
import warnings
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

from engine.afm import Grid, Stack, Survey, Tip, lafm, offload, quality_map, scan
from engine.afm.scanning.contact import cone_of
from engine.afm.scanning.regions import scan_on_cpu
from engine.afm.sharpening.bicubic import cubic_weights
from engine.afm.sharpening.paper_finder import sum_on_cpu
from engine.afm.structures.ensemble import Ensemble, Envelope
from engine.errors import InputError

RNG = np.random.default_rng(0)
POSITIONS = RNG.uniform([-6, -3, -20], [6, 3, 3], (3, 270, 3))  # more atoms than a block has threads
RADII = RNG.uniform(0.1, 0.3, 270)
TIP, GRID = Tip(0.8), Grid((9, 19), 0.6)
HEIGHTS = RNG.normal(1, 1, (4, 5, 6)).astype(np.float32)


def answers():
    """The kernels agree with the CPU."""
    from engine.afm.gpu import device

    heights = offload.on_host(device.scan(POSITIONS, RADII, TIP, GRID))
    assert heights.max() > 2
    np.testing.assert_allclose(heights, scan_on_cpu(POSITIONS, RADII, TIP, GRID), atol=1e-5)
    with patch("engine.afm.sharpening.cuda._FRAMES_IN_A_RUN", 2):
        np.testing.assert_allclose(offload.on_host(device.sum_enlarged(HEIGHTS)), sum_on_cpu(HEIGHTS, 3), atol=1e-5)
    on_device = device.lafm(HEIGHTS[:2], 0.4, expand=2)
    np.testing.assert_allclose(on_device.heights, lafm(Stack(HEIGHTS[:2], 0.4), expand=2).heights, atol=1e-5)
    with pytest.raises(InputError, match="finite"):
        device.scan(POSITIONS * [1, np.nan, 1], RADII, TIP, GRID)
    with pytest.raises(InputError, match="finite"):
        device.sum_enlarged(HEIGHTS * np.inf)


def quality():
    """A quality map sends the positions once, and its scores are the CPU's."""
    from engine.afm.gpu import device

    positions = RNG.uniform([-0.2, -0.2, 0.1], [0.2, 0.2, 0.3], (2, 4, 3)).astype(np.float32)
    ensemble, survey = Ensemble(positions, np.full(4, 0.1), Envelope.of(positions)), Survey((0.5,), (0.4,))
    with patch("engine.afm.quality.survey.cached", lambda compute, *key: compute()):
        expected = quality_map(ensemble, survey).ssim
        allowed = patch.multiple(offload, _WORTH_SENDING=1, _installed=lambda: True)
        with allowed, patch.object(device, "to_device", wraps=device.to_device) as sent:
            np.testing.assert_allclose(quality_map(ensemble, survey).ssim, expected, atol=1e-4)
    assert 0 < expected[0, 0] < 0.999
    assert sum(call.args[0] is positions for call in sent.call_args_list) == 1


def faults():
    """A GPU that crashes or answers wrongly costs a warning, and nothing else."""

    def crash(*args):
        raise MemoryError

    def garble(kernel, blocks, *args):
        args[-1][...] = 1

    calls = lambda: scan(POSITIONS, RADII, TIP, GRID), lambda: lafm(Stack(HEIGHTS, 0.4))
    for call in calls:
        expected = call().heights
        for fault in (crash, garble, lambda *args: None):
            with patch.multiple(offload, _WORTH_SENDING=1, _installed=lambda: True, _failures=[]):
                with (
                    patch("engine.afm.offload.runtime.launch", fault),
                    pytest.warns(RuntimeWarning, match="GPU failed"),
                ):
                    np.testing.assert_array_equal(call().heights, expected)
                assert not offload.worth_trying(POSITIONS)


def ptx():
    """The kernels compile for an H100, with the contact formula in single precision."""
    from numba import cuda, typeof

    sys.modules.setdefault("cupy", np)  # compiling makes no arrays
    from engine.afm.scanning.cuda import scan_squares
    from engine.afm.sharpening.cuda import sum_squares

    def compiled(kernel, *args):
        h100 = SimpleNamespace(compute_capability=(9, 0))
        with patch("numba.cuda.dispatcher.get_current_device", lambda: h100):
            fastmath = bool(kernel.targetoptions.get("fastmath"))
            return cuda.compile_ptx(kernel.py_func, tuple(map(typeof, args)), cc=(9, 0), fastmath=fastmath)[0]

    for dtype in (np.float32, np.float64):
        atoms = POSITIONS.astype(dtype), RADII.astype(np.float32)
        code = compiled(scan_squares, *atoms, np.float32(2), cone_of(TIP), 0.4, HEIGHTS)
        assert ".entry" in code
        roots = [line for line in code.splitlines() if line.strip().startswith("sqrt.")]
        assert roots
        assert all(".f32" in line for line in roots)
    assert ".entry" in compiled(sum_squares, HEIGHTS, HEIGHTS[0, 0], cubic_weights(3), HEIGHTS[None])


if __name__ == "__main__":
    warnings.filterwarnings("error", "The GPU failed")
    for name in sys.argv[1:]:
        globals()[name]()
