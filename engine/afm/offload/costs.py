"""Which processor is faster for a job. The rates are those of an H100 beside 16 cores; see docs/gpu.md."""

from collections.abc import Sequence
from typing import NamedTuple

START_UP_S = 3.0  # loading CUDA and compiling the kernels, once in a process

_FIXED_S = 3.7e-3  # of any job
_BYTES_PER_S = 6e9  # from ordinary memory; pinned memory is faster, but has to be filled first
_CALL_S = 20e-6  # of one CuPy call from Python, however small; nominal
_BUSY_SHARE = 0.5  # of the cores, while many settings are imaged in short runs
_LEAST_SPEED_UP = 1.25  # the estimates are no better than this


class Work(NamedTuple):
    """A job's time on one core and on the GPU, and the bytes that must go there and back."""

    core_s: float
    device_s: float
    moved_bytes: float


def saving_s(work: Work, cores: int) -> float:
    """The time that a running GPU would save; 0 unless it clearly wins."""
    on_cpu = work.core_s / cores
    on_gpu = _FIXED_S + work.moved_bytes / _BYTES_PER_S + work.device_s
    return on_cpu - on_gpu if on_cpu > _LEAST_SPEED_UP * on_gpu else 0.0


def combined(*steps: Work) -> Work:
    return Work(*map(sum, zip(*steps, strict=True)))


def sending(frames: int, atoms: int) -> Work:
    return Work(0, 0, 12 * frames * atoms)


def sampling(frames: int, atoms: int, numbers: int) -> Work:
    """Displacing atoms by so many random numbers a frame. The host draws those either way, so they only have to go."""
    return Work(core_s=20e-9 * frames * atoms, device_s=0.5e-9 * frames * atoms, moved_bytes=4 * frames * numbers)


def scanning(frames: int, atoms: int, pixels: int) -> Work:
    """Frames of so many atoms and pixels, from the host's memory and back."""
    squares = -(-pixels // 1024)  # each of which looks at every atom
    return Work(
        core_s=frames * (5e-9 * atoms + 25e-9 * pixels),
        device_s=frames * (0.07e-9 * atoms * squares + 0.3e-9 * pixels),
        moved_bytes=frames * (12 * atoms + 4 * pixels),
    )


def summing(pixels: int, expand: int) -> Work:
    """Enlarging so many pixels in all, from the host's memory, and summing them and their peaks."""
    return Work(core_s=0.8e-9 * pixels * expand**2, device_s=0.03e-9 * pixels * expand**2, moved_bytes=4 * pixels)


def imaging(frames: int, atoms: int, pixels: int, expand: int, settings: int) -> Work:
    """Scanning and summing the same frames with many settings. The atoms are there, and no frame comes back."""
    scanned, summed = scanning(frames, atoms, pixels), summing(frames * pixels, expand)
    return Work(
        core_s=settings / _BUSY_SHARE * (scanned.core_s + summed.core_s),
        device_s=settings * (scanned.device_s + summed.device_s),
        moved_bytes=settings * 8 * pixels * expand**2,
    )


def planning(frames: int, atoms: int, fine_pixels: int, pixels: Sequence[float]) -> Work:
    """One tip of a plan: scanning the frames finely, then weighing them on each number of `pixels` at every noise.

    On the GPU that is hundreds of small calls for each, which take longer than their arithmetic.
    """
    scanned = scanning(frames, atoms, fine_pixels)._replace(moved_bytes=0)
    return combined(
        scanned, *(Work(0.04 + 0.25e-3 * each, 600 * _CALL_S + 30e-6 * each, 6e3 * each) for each in pixels)
    )


def multiplying(rows: int, inner: int, columns: int) -> Work:
    """A product of two float32 matrices, from the host's memory and back. These rates are nominal, not measured."""
    operations = 2 * rows * inner * columns
    return Work(operations / 5e10, operations / 2e13, 4 * (rows * inner + inner * columns + rows * columns))
