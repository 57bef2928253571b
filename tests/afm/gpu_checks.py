"""Checks that each need a process of their own, because Numba chooses its CUDA target on import."""

import os
import re
import sys
import warnings
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

from engine.afm import Grid, Stack, Survey, Tip, lafm, offload, quality_map, scan
from engine.afm.examples import example_specimen
from engine.afm.instrument import Artefacts, SecondApex, TipSurface
from engine.afm.planning import PlanSettings, moved_along_mode, pair_of, plan_experiment, recording, shape_of
from engine.afm.quality.microscope import VirtualMicroscope
from engine.afm.scanning.contact import cone_of
from engine.afm.scanning.regions import scan_on_cpu
from engine.afm.sharpening.bicubic import cubic_weights
from engine.afm.sharpening.paper_finder import sum_on_cpu
from engine.afm.structures.ensemble import Ensemble, Envelope
from engine.errors import InputError
from tests.afm import strict_cupy

RNG = np.random.default_rng(0)
POSITIONS = RNG.uniform([-9, -2, -3], [9, 2, 3], (2, 200, 3))
RADII = RNG.uniform(0.1, 0.3, 200)
TIP, GRID = Tip(0.8), Grid((5, 35), 0.4)  # two squares, and tiles that overhang
HEIGHTS = RNG.normal(1, 1, (4, 5, 4)).astype(np.float32)


RASTER = recording.Raster(0.5, 0.1, -0.05, -2.0, 0.4, 0.2, 0.3)


@contextmanager
def chosen():
    with (
        patch.multiple(offload, _installed=lambda: True, _failures=[], _checked=set()),
        patch.dict(os.environ, NANOLOUPE_GPU="always"),
    ):
        yield


def uncached():
    for module in ("quality.survey", "quality.microscope", "planning.plan"):
        patch(f"engine.afm.{module}.cached", lambda compute, *key: compute()).start()


def simulated():
    """The kernels run in Numba's simulator, and all else in a strict stand-in for CuPy."""
    strict_cupy.install()
    from engine.afm.offload import runtime

    launch = runtime.launch
    runtime.launch = lambda *args: launch(*strict_cupy.kernel_arguments(args))


def with_cpu_kernels():
    """For whole jobs, which would take the simulator hours. `answers` tries the kernels themselves."""

    def scan_squares(positions, radii, radius_nm, cone, pixel_nm, unusable, heights):
        heights[:] = scan_on_cpu(positions, radii, Tip(float(radius_nm)), Grid(heights.shape[1:], pixel_nm))

    def sum_squares(heights, floors, weights, sums):
        for run in range(len(sums)):
            sums[run] = sum_on_cpu(heights[run :: len(sums)], len(weights))

    def interpolate(images, shown, places, values):
        for layer in range(images.shape[3]):
            values[..., layer] = recording.values_at(images[..., layer].copy(), shown, places)

    kernels = {each.__name__: each for each in (scan_squares, sum_squares, interpolate)}
    kernels["record_lines"] = recording._record

    def launch(kernel, blocks, threads, *args):
        kernels[kernel.py_func.__name__](*strict_cupy.kernel_arguments(args))

    patch("engine.afm.offload.runtime.launch", launch).start()


def small_blocks():
    """Each simulated thread is a real one, so blocks shrink; the list of atoms then fills, too."""
    patch.multiple("engine.afm.scanning.cuda", WARPS=2, LISTED=64).start()
    patch.multiple("engine.afm.sharpening.cuda", SIDE=8, INNER=6, SOURCE_ROWS=12).start()
    patch("engine.afm.planning.cuda.THREADS", 8).start()


def answers():
    """The kernels agree with the CPU."""
    from engine.afm.gpu import device
    from engine.afm.planning.cuda import values_at
    from engine.afm.scanning import cuda

    with patch("engine.afm.offload.runtime._PINNED_BYTES", 1):
        sent, radii = cuda.send_atoms(POSITIONS, RADII)
    exposed = (POSITIONS[..., 2] > 0).any(axis=0)
    np.testing.assert_array_equal(offload.on_host(sent), POSITIONS[:, exposed])
    heights = offload.on_host(cuda.scan_sent(sent, radii, TIP, GRID))
    assert heights.max() > 2
    np.testing.assert_allclose(heights, scan_on_cpu(POSITIONS, RADII, TIP, GRID), atol=1e-5)
    point = np.float32([[0, 0, 1]]), np.zeros(1), Tip(0), Grid((4, 8), 0.1)  # at a tile's centre, with no tangent plane
    np.testing.assert_allclose(offload.on_host(device.scan(*point)), scan_on_cpu(*point), atol=1e-5)
    assert not device.scan(-np.abs(POSITIONS), RADII, TIP, GRID).any()

    with patch("engine.afm.sharpening.cuda._FRAMES_IN_A_RUN", 2):
        np.testing.assert_allclose(offload.on_host(device.sum_enlarged(HEIGHTS)), sum_on_cpu(HEIGHTS, 3), atol=1e-5)
    for expand in (1, 2):
        on_device = device.lafm(HEIGHTS[:2], 0.4, expand=expand)
        np.testing.assert_allclose(on_device.heights, lafm(Stack(HEIGHTS[:2], 0.4), expand=expand).heights, atol=1e-5)

    buried = np.array([[[np.nan, 0, -1]]]), np.ones(1, np.float32)
    with pytest.raises(InputError, match="finite"):
        device.scan(*buried, TIP, GRID)
    with pytest.raises(InputError, match="finite"):
        cuda.scan_sent(*map(device.to_device, buried), TIP, Grid((1, 1), 1))
    with pytest.raises(InputError, match="finite"):
        device.sum_enlarged(HEIGHTS * np.inf)

    images, shown, poses = HEIGHTS[:, :4].copy(), RNG.integers(4, size=(2, 3)), RNG.normal(0, 0.3, (2, 1, 5))
    expected = recording.record(images, 0.4, shown, poses, 3, RASTER)
    found = recording.record(device.to_device(images), 0.4, shown, poses, 3, RASTER)
    for own, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(offload.on_host(own), wanted, atol=1e-5)
    layers, shown = np.stack([images, -images], axis=-1), shown[:, 0].copy()
    values = offload.on_host(values_at(device.to_device(layers), device.to_device(shown), found[1]))
    np.testing.assert_allclose(values, recording.values_at(images, shown, expected[1])[..., None] * [1, -1], atol=1e-5)


def quality():
    """A quality map sends the positions once and checks each kernel once. Its scores and noisy sums are the CPU's."""
    from engine.afm.scanning import cuda

    positions = RNG.uniform([-0.2, -0.2, 0.1], [0.2, 0.2, 0.3], (2, 4, 3)).astype(np.float32)
    ensemble, survey = Ensemble(positions, np.full(4, 0.1), Envelope.of(positions)), Survey((0.5,), (0.4,))

    def noisy():
        return VirtualMicroscope(ensemble, 18).sums(TIP, Grid((4, 4), 0.4), np.array([1]), (0.1,), seed=3)

    expected = quality_map(ensemble, survey).ssim, noisy()
    with (
        chosen(),
        patch.object(cuda, "send_columns", wraps=cuda.send_columns) as sent,
        patch.object(cuda, "scan_on_cpu", wraps=scan_on_cpu) as checked,
    ):
        np.testing.assert_allclose(quality_map(ensemble, survey).ssim, expected[0], atol=1e-4)
        assert sent.call_count == checked.call_count == 1
        np.testing.assert_allclose(noisy(), expected[1], atol=1e-5)
    assert 0 < expected[0][0, 0] < 0.999


def motion():
    """Motion that is sampled on the device is the CPU's, and its quality map never reads the frames on the host."""
    from engine.afm.gpu import device

    for support in ({}, {"support": "membrane", "membrane_z_nm": -1.0}):
        specimen = molecule(selection="name CA", thermal=True, frames=130, **support)
        expected = specimen.load()
        with patch("engine.afm.structures.specimen._POSITIONS_PER_CHUNK", 1):
            found = device.sampled(specimen)
        above = expected.positions[..., 2] > 0
        np.testing.assert_allclose(offload.on_host(found.positions)[above], expected.positions[above], atol=1e-4)
        assert (offload.on_host(found.positions)[~above, 2] < 1e-4).all()
        np.testing.assert_allclose(found.envelope, expected.envelope, atol=1e-4)
    survey = Survey((2.0,), (0.5,))
    ssim = quality_map(expected, survey).ssim
    with chosen(), patch.object(type(specimen), "load", None):
        np.testing.assert_allclose(quality_map(specimen, survey).ssim, ssim, atol=2e-3)
        assert ("motion", specimen.support) in offload._checked


@patch("engine.afm.planning.separation.SCORED_FRAMES", 96)
@patch("engine.afm.planning.appearance._MOST_FINE_PIXELS", 24)
@patch("engine.afm.planning.appearance.POSE_STEP_NM", 1.0)
def planner():
    """A plan on the device is the CPU's, with artefacts and a known pose too; a wrong likelihood is noticed."""
    shape = shape_of(molecule(selection="name CA"), range(1))
    pair, usual = pair_of(shape, moved_along_mode(shape, 1, 0.5)), PlanSettings((2.0,), (2.0,), 0.3)
    flawed = Artefacts(0.1, (20, -10), 300, second_apex=SecondApex(1, -1, 0.7))
    shaped = Artefacts(tip_surface=TipSurface(-np.add.outer(*[np.linspace(-1.5, 1.5, 5) ** 2] * 2), 0.6))
    for settings in (usual, replace(usual, artefacts=flawed), replace(usual, artefacts=shaped, aligned=True)):
        expected = plan_experiment(pair, settings).error_rate
        assert 0.01 < expected.item() < 0.49
        with chosen():
            np.testing.assert_allclose(plan_experiment(pair, settings).error_rate, expected, atol=0.006)
            assert "observer" in dict(offload._checked)
    wrong = patch("engine.afm.planning.cuda.log_likelihoods", lambda frames, poses, *_: poses * 0.0)
    with chosen(), wrong, pytest.warns(RuntimeWarning, match="observer differs"):
        np.testing.assert_array_equal(plan_experiment(pair, settings).error_rate, expected)


def molecule(**choices):
    return example_specimen("adk", **choices)


def faults():
    """A GPU that crashes or answers wrongly costs a warning, and nothing else."""

    def crash(*args):
        raise MemoryError

    def garble(kernel, blocks, threads, *args):
        args[-1][...] = 1

    atoms = POSITIONS.astype(np.float32)
    ensemble = Ensemble(atoms, RADII, Envelope.of(atoms))
    for call in (
        lambda: scan(POSITIONS, RADII, TIP, GRID).heights,
        lambda: lafm(Stack(HEIGHTS, 0.4)).heights,
        lambda: VirtualMicroscope(ensemble, 18).sums(TIP, GRID, noises_nm=(0.1,)),
    ):
        expected = call()
        for fault in (crash, garble, lambda *args: None):
            with chosen(), patch("engine.afm.offload.runtime.launch", fault):
                with pytest.warns(RuntimeWarning, match="GPU failed"):
                    np.testing.assert_array_equal(call(), expected)
                assert len(offload._failures) == 1


def ptx():
    """The kernels compile for an H100, with the contact formula in single precision."""
    from numba import cuda, typeof

    strict_cupy.install()  # compiling makes no arrays
    from engine.afm.planning.cuda import interpolate, record_lines
    from engine.afm.scanning.cuda import scan_squares
    from engine.afm.sharpening.cuda import sum_squares

    def compiled(kernel, *args):
        h100 = SimpleNamespace(compute_capability=(9, 0))
        with patch("numba.cuda.dispatcher.get_current_device", lambda: h100):
            fastmath = kernel.targetoptions.get("fastmath", False)
            return cuda.compile_ptx(kernel.py_func, tuple(map(typeof, args)), cc=(9, 0), fastmath=fastmath)[0]

    for dtype in (np.float32, np.float64):
        atoms = POSITIONS.astype(dtype), RADII.astype(np.float32)
        code = compiled(scan_squares, *atoms, np.float32(2), cone_of(TIP), 0.4, np.zeros(1, np.int32), HEIGHTS)
        assert ".entry" in code
        assert set(re.findall(r"sqrt\.\S*(f\d\d)", code)) == {"f32"}
    assert ".entry" in compiled(sum_squares, HEIGHTS, HEIGHTS[0, 0], cubic_weights(3), HEIGHTS[None])
    shown, poses = np.zeros((2, 1), np.intp), np.zeros((2, 1, 6))
    assert ".entry" in compiled(record_lines, HEIGHTS, 0.4, shown, poses, RASTER[:7], HEIGHTS, HEIGHTS[None])
    assert ".entry" in compiled(interpolate, HEIGHTS[None], shown[0], HEIGHTS, HEIGHTS)


if __name__ == "__main__":
    warnings.filterwarnings("error", "The GPU failed")
    sys.setswitchinterval(1e-4)  # the simulator polls its threads in a busy loop
    uncached()
    for name in sys.argv[1:]:
        globals()[name]()
