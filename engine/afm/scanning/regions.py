"""Scanning on the CPU: checks the input, divides the image among the cores and runs the kernel."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise, product
from typing import Any, NamedTuple

import numba
import numpy as np

from engine import limits
from engine.afm.scanning.contact import cone_of
from engine.afm.scanning.cpu import COLUMN_NM, FARTHEST_NM, scan_region
from engine.afm.scanning.geometry import Grid, Tip
from engine.errors import InputError
from engine.running.parallel import CORES, over_cores
from engine.running.simd import TILE, WIDTH

_WORTH_A_THREAD = 8_000  # atoms over all frames; eight pixels cost about as much as one
_LARGEST_BLOCK = 2**18  # atoms
_FEWEST_COLUMNS, _MOST_COLUMNS = 32, 512  # along x and along y
_ATOMS_IN_A_COLUMN = 8
_COPIED_AT_ONCE = 2**16  # positions
# Where an atom's frames lie side by side, as after `positions[:, chosen]`, longer runs use all that is fetched.
_COPIED_ACROSS_FRAMES = 2**18  # positions
_ATOMS_ACROSS_FRAMES = 128


def scan_on_cpu(positions: np.ndarray, radii: np.ndarray, tip: Tip, grid: Grid) -> np.ndarray:
    """The heights that `scan` gives, never from a GPU."""
    positions, radii = checked_atoms(positions, radii, grid)
    frames, atoms = positions.shape[:2]
    rows, cols = grid.shape
    if atoms == 0:
        return np.zeros((frames, rows, cols), np.float32)
    if atoms < WIDTH:
        repeated = np.arange(WIDTH) % atoms
        return scan_on_cpu(positions[:, repeated], radii[repeated], tip, grid)
    if min(rows, cols) < TILE:
        row, col = TILE // 2 * (rows < TILE), TILE // 2 * (cols < TILE)
        wider = scan_on_cpu(positions, radii, tip, Grid((rows + 2 * row, cols + 2 * col), grid.pixel_nm))
        return wider[:, row : row + rows, col : col + cols]

    heights = np.empty((frames, rows, cols), np.float32)
    if not _scan_on_cores(positions, radii, tip, grid, heights):
        raise unusable_atoms()
    return heights


def checked_atoms(positions: Any, radii: Any, grid: Grid) -> tuple[Any, Any]:
    """Check the shapes and sizes of NumPy or CuPy arrays; returns (frame, atom, 3) positions and float32 radii."""
    if positions.ndim == 2:
        positions = positions[None]
    if positions.ndim != 3 or positions.shape[2] != 3 or len(positions) == 0:
        raise InputError(f"positions must be (frame, atom, 3) with at least one frame, got shape {positions.shape}.")
    if radii.shape != positions.shape[1:2]:
        raise InputError(f"radii must hold one value for each of {positions.shape[1]} atoms, got shape {radii.shape}.")
    if positions.dtype.kind not in "fiu" or radii.dtype.kind not in "fiu":
        raise InputError(f"positions and radii must be real numbers, got {positions.dtype} and {radii.dtype}.")
    limits.ATOMS.check(len(radii))
    limits.STACK_PIXELS.check(len(positions) * grid.shape[0] * grid.shape[1])
    return positions, radii.astype(np.float32)


def unusable_atoms() -> InputError:
    return InputError(f"positions and radii must be finite and under {FARTHEST_NM:g} nm, and radii not negative.")


class _Region(NamedTuple):
    """Part of the image, as `scan_region` takes it."""

    terms: np.ndarray
    xs: np.ndarray
    ys: np.ndarray
    top: int
    left: int


def _scan_on_cores(positions: np.ndarray, radii: np.ndarray, tip: Tip, grid: Grid, heights: np.ndarray) -> bool:
    frames, pixels = len(heights), heights[0].size
    alone = frames * (len(radii) + pixels // 8) < _WORTH_A_THREAD
    regions = _regions(tip, grid, 1 if alone else -(-CORES // frames))
    dtype = np.float32 if positions.dtype == np.float32 else np.float64
    # A block's lists stay in the cache; but each block visits the whole image, so large images take large blocks.
    block = min(max(8192, 8 * pixels), _LARGEST_BLOCK, len(radii))
    depth = (max(grid.shape) // TILE).bit_length() + 2
    longest = (block // WIDTH + 3) * WIDTH
    side = _columns_across(max(grid.shape) * grid.pixel_nm, len(radii))

    def scan_run(start: int, stop: int) -> bool:
        lists, pending = np.empty((6, depth * longest), np.float32), np.empty((4 * depth, 6), np.intp)
        highest = np.empty((side**2, 4), np.float32)
        usable = True
        for index in range(start // frames, (stop - 1) // frames + 1):
            chosen = slice(max(start - index * frames, 0), stop - index * frames)
            for atoms, own in _contiguous(positions[chosen], heights[chosen], dtype):
                atoms.flags.writeable = False  # one compiled kernel then serves read-only input too
                usable &= scan_region(atoms, radii, *regions[index], block, lists, pending, highest, own)
        return usable

    count = len(regions) * frames
    return scan_run(0, count) if alone else all(over_cores(scan_run, count))


def _columns_across(width_nm: float, atoms: int) -> int:
    """The side of the table of highest atoms: a power of two that spans the image, if there are atoms to fill it."""
    wanted = min(width_nm / COLUMN_NM, math.sqrt(atoms / _ATOMS_IN_A_COLUMN), _MOST_COLUMNS)
    return max(_FEWEST_COLUMNS, 2 ** math.ceil(math.log2(max(wanted, 1))))


def _contiguous(positions: np.ndarray, heights: np.ndarray, dtype: type) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Runs of frames as the kernel takes them, with their heights. Copies are small, so that they stay in the cache."""
    if positions.flags.c_contiguous and positions.dtype == dtype:
        yield positions.view(), heights
        return
    frames_adjoin = abs(positions.strides[0]) < abs(positions.strides[1])
    size = max(1, (_COPIED_ACROSS_FRAMES if frames_adjoin else _COPIED_AT_ONCE) // positions.shape[1])
    room: np.ndarray = np.empty(positions[:size].shape, dtype)
    for start in range(0, len(positions), size):
        run = positions[start : start + size]
        if run.dtype == dtype and not run[0].flags.c_contiguous:
            _copy(run, _ATOMS_ACROSS_FRAMES if frames_adjoin else run.shape[1], room)
        else:
            room[: len(run)] = run
        yield room[: len(run)], heights[start : start + size]


@numba.njit(cache=True, nogil=True)
def _copy(positions: np.ndarray, together: int, out: np.ndarray) -> None:
    """So many atoms together through all frames. NumPy would start a loop for every three numbers."""
    for start in range(0, positions.shape[1], together):
        for frame in range(len(positions)):
            for atom in range(np.uintp(start), np.uintp(min(start + together, positions.shape[1]))):
                x, y, z = positions[frame, atom, 0], positions[frame, atom, 1], positions[frame, atom, 2]
                out[frame, atom, 0], out[frame, atom, 1], out[frame, atom, 2] = x, y, z


@lru_cache(maxsize=128)
def _regions(tip: Tip, grid: Grid, bands: int) -> tuple[_Region, ...]:
    """Cut the image into patches with their own origins, and each patch into `bands` for separate cores.

    Patches are narrow enough that float32 keeps heights to 1e-4 nm on the tip's steep flank.
    """
    widest = max(4 * TILE, 400 * math.tan(math.radians(tip.half_angle_deg)) / grid.pixel_nm)
    rows, cols = grid.shape
    x_nm, y_nm = grid.x_nm, grid.y_nm
    regions = []
    for (south, north), (west, east) in product(_runs(0, rows, rows / widest), _runs(0, cols, cols / widest)):
        origin = (x_nm[west] + x_nm[east - 1]) / 2, (y_nm[south] + y_nm[north - 1]) / 2
        terms = np.array([tip.radius_nm, *cone_of(tip), *origin], np.float32)
        xs = (x_nm[west:east] - terms[4]).astype(np.float32)
        for top, bottom in _runs(south, north, bands):
            ys = (y_nm[top:bottom] - terms[5]).astype(np.float32).repeat(TILE)
            regions.append(_Region(terms, xs, ys, top, west))
    return tuple(regions)


def _runs(start: int, stop: int, wanted: float) -> list[tuple[int, int]]:
    """About `wanted` runs that cover a range, each at least a tile long."""
    tiles = (stop - start) // TILE
    count = min(max(1, math.ceil(wanted)), tiles)
    return list(pairwise([*(start + TILE * (tiles * index // count) for index in range(count)), stop]))
