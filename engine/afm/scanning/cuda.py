"""Scanning on the GPU. The CPU redoes the first frame and the last, and a difference raises `GpuError`."""

from typing import Any

import numpy as np
from numba import cuda, float32, int32

from engine.afm.offload import GpuError, on_host, runtime
from engine.afm.offload.runtime import SIDE, DeviceArray, to_device, within, xp
from engine.afm.scanning.contact import Cone, cone_of, contact
from engine.afm.scanning.cpu import FARTHEST_NM
from engine.afm.scanning.geometry import Grid, Tip
from engine.afm.scanning.regions import checked_atoms, scan_on_cpu, unusable_atoms

THREADS = SIDE * SIDE

_SCAN_TOLERANCE_NM = 1e-4


def scan(positions: Any, radii: Any, tip: Tip, grid: Grid) -> DeviceArray:
    """The heights (frame, y, x) that `engine.afm.scan` gives, as float32 on the GPU."""
    positions, radii = checked_atoms(to_device(positions), to_device(radii), grid)
    if positions.dtype != np.float32:
        positions = positions.astype(np.float64, copy=False)
    heights = xp.zeros((len(positions), *grid.shape), np.float32)
    if len(radii) == 0:
        return heights
    if not (within(positions, -FARTHEST_NM, FARTHEST_NM) and within(radii, 0, FARTHEST_NM)):
        raise unusable_atoms()

    blocks = len(positions), *(-(-side // SIDE) for side in grid.shape)
    runtime.launch(
        scan_squares, blocks, positions, radii, np.float32(tip.radius_nm), cone_of(tip), grid.pixel_nm, heights
    )

    sample = slice(None, None, max(1, len(positions) - 1))  # the first frame and the last
    expected = scan_on_cpu(on_host(positions[sample]), on_host(radii), tip, grid)
    if not np.abs(on_host(heights[sample]) - expected).max() <= _SCAN_TOLERANCE_NM:
        raise GpuError("its scan differs from the CPU's")
    return heights


@cuda.jit(fastmath=True)
def scan_squares(positions: Any, radii: Any, tip_radius: float, cone: Cone, pixel_nm: float, heights: Any) -> None:
    """Blocks are (frame, square's row, square's column). Threads pick the nearby atoms, then all try those."""
    near = cuda.shared.array((THREADS, 4), float32)
    count = cuda.shared.array(1, int32)
    frame, top, left = cuda.blockIdx.x, cuda.blockIdx.y * SIDE, cuda.blockIdx.z * SIDE
    thread = cuda.threadIdx.y * SIDE + cuda.threadIdx.x
    _, rows, cols = heights.shape

    # Everything is measured from the square's centre, so float32 suffices however wide the image.
    middle = (SIDE - 1) / 2
    origin_x, origin_y = (left + middle - (cols - 1) / 2) * pixel_nm, (top + middle - (rows - 1) / 2) * pixel_nm
    x, y = float32((cuda.threadIdx.x - middle) * pixel_nm), float32((cuda.threadIdx.y - middle) * pixel_nm)
    half, zero = float32(middle * pixel_nm), float32(0)

    height = zero
    for start in range(0, len(radii), THREADS):
        if thread == 0:
            count[0] = 0
        cuda.syncthreads()
        atom = start + thread
        if atom < len(radii) and positions[frame, atom, 2] > 0:
            atom_x = float32(positions[frame, atom, 0] - origin_x)
            atom_y = float32(positions[frame, atom, 1] - origin_y)
            z, radius = float32(positions[frame, atom, 2]) - tip_radius, radii[atom] + tip_radius
            if z + contact(max(abs(atom_x) - half, zero), max(abs(atom_y) - half, zero), radius, cone)[0] > zero:
                slot = cuda.atomic.add(count, 0, 1)
                near[slot, 0], near[slot, 1], near[slot, 2], near[slot, 3] = atom_x, atom_y, z, radius
        cuda.syncthreads()
        for slot in range(count[0]):
            height = max(height, near[slot, 2] + contact(x - near[slot, 0], y - near[slot, 1], near[slot, 3], cone)[0])
        cuda.syncthreads()

    row, col = top + cuda.threadIdx.y, left + cuda.threadIdx.x
    if row < rows and col < cols:
        heights[frame, row, col] = height
