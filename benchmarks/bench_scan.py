"""`scan` against the plain NumPy version, on SecYEG and on other shapes.

A ratio is given only where the baseline did the whole job. Elsewhere it checks the heights of a part.
"""

import time

import numpy as np

from benchmarks import baselines
from benchmarks.secyeg import secyeg
from benchmarks.timing import best_time, duration, print_table
from engine.afm import Grid, Tip, scan

WHOLE_PAIRS = 1e8  # of atom and pixel; past this the baseline takes minutes, and only SecYEG is worth the wait
CHECKED_PAIRS = 5e6

# atoms, frames, image, tip radius in nm
SHAPES = [
    (100, 200, (16, 16), 2.0),
    (100, 1, (128, 128), 2.0),
    (100, 1, (512, 512), 0.2),
    (100, 1, (512, 512), 20.0),
    (1_000, 1, (32, 32), 2.0),
    (4_000, 1, (16, 16), 0.2),
    (4_000, 1, (16, 16), 20.0),
    (5_000, 100, (24, 200), 8.0),
    (20_000, 10, (128, 128), 0.2),
    (200_000, 1, (16, 16), 2.0),
    (200_000, 1, (512, 512), 0.2),
    (200_000, 1, (512, 512), 20.0),
]


def globule(atoms: int, frames: int) -> tuple[np.ndarray, np.ndarray, float]:
    """A ball of atoms as dense as a protein, resting on the support; also its diameter."""
    rng = np.random.default_rng(atoms)
    radius = (atoms / 60 * 3 / (4 * np.pi)) ** (1 / 3)
    points = rng.normal(size=(frames, atoms, 3))
    points *= radius * rng.random((frames, atoms, 1)) ** (1 / 3) / np.linalg.norm(points, axis=2, keepdims=True)
    return (points + np.array([0, 0, radius])).astype(np.float32), rng.uniform(0.12, 0.2, atoms), 2 * radius


def compare(
    name: str, positions: np.ndarray, radii: np.ndarray, tip: Tip, grid: Grid, *, whole: bool = False
) -> tuple[str, ...]:
    heights = scan(positions, radii, tip, grid).heights
    ours = best_time(lambda: scan(positions, radii, tip, grid), 7)

    pairs = max(1, np.count_nonzero(positions[0, :, 2] > 0)) * heights[0].size
    whole = whole or pairs * len(positions) <= WHOLE_PAIRS
    crop = 1.0 if whole else min(1.0, CHECKED_PAIRS / pairs) ** 0.5
    rows, cols = (side - 2 * int(side * (1 - crop) / 2) for side in grid.shape)
    frames, top, left = len(positions) if whole else 1, (grid.shape[0] - rows) // 2, (grid.shape[1] - cols) // 2
    start = time.perf_counter()
    expected = baselines.scan(positions[:frames], radii, tip.radius_nm, tip.half_angle_deg, (rows, cols), grid.pixel_nm)
    theirs = time.perf_counter() - start
    error = np.abs(heights[:frames, top : top + rows, left : left + cols] - expected).max()
    baseline, ratio = (duration(theirs), f"{theirs / ours:,.0f}x") if whole else ("not run", "")
    size = f"{len(positions):,} x {grid.shape[0]} x {grid.shape[1]}"
    return name, size, f"{tip.radius_nm:g}", baseline, duration(ours), ratio, f"{error:.0e}"


def main() -> None:
    def rows():
        yield compare("SecYEG", *secyeg(2000), Tip(2.0), Grid((32, 32), 0.4), whole=True)
        for atoms, frames, shape, tip_nm in SHAPES:
            positions, radii, diameter = globule(atoms, frames)
            grid = Grid(shape, 1.5 * diameter / max(shape))
            yield compare(f"{atoms:,} atoms", positions, radii, Tip(tip_nm), grid)

    print_table(("Molecule", "Frames x pixels", "Tip (nm)", "Baseline", "Nanoloupe", "Ratio", "Worst (nm)"), rows())
