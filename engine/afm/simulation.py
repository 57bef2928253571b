"""Simulated AFM stacks: a specimen, scanned frame by frame, with an instrument's imperfections if wanted."""

import functools
import math
import threading
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from engine import limits
from engine.afm.bounds import LENGTHS_NM, require_within
from engine.afm.scanning import Grid, Tip, scan
from engine.afm.stack import Stack
from engine.afm.structures.atoms import Atoms
from engine.afm.structures.ensemble import Ensemble, Envelope
from engine.afm.structures.pdb_text import pdb_text
from engine.afm.structures.preparation import require_seed
from engine.afm.structures.specimen import Specimen, known_times
from engine.afm.structures.steps import SCANNED
from engine.running.parallel import fan_out, over_cores
from engine.running.progress import Progress, silent
from engine.storing.fingerprint import file_digest

MOST_NOISE_NM = 100.0  # for jitter too; either would bury any molecule

_CHUNKS_PER_REMOTE_TASK = 8
_LABELS = "thermal_approximation", "notes"  # of a specimen's record, for people who open the stack
_JITTER, _NOISE = 1, 2  # separate random streams


@dataclass(frozen=True)
class Imaging:
    """The microscope.

    `noise_nm` is the standard deviation of each pixel's height, and `jitter_nm` that of each frame's x and y.
    """

    tip: Tip = field(default_factory=Tip)
    pixel_nm: float = 0.4
    noise_nm: float = 0.0
    jitter_nm: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        require_within("The pixel size", self.pixel_nm, *LENGTHS_NM, "nm")
        require_within("The noise", self.noise_nm, 0, MOST_NOISE_NM, "nm")
        require_within("The jitter", self.jitter_nm, 0, MOST_NOISE_NM, "nm")
        require_seed(self.seed)

    def shifts_nm(self, frames: int) -> np.ndarray:
        """The (frame, 3) jitter of the first so many frames."""
        shifts = np.zeros((frames, 3), np.float32)
        if self.jitter_nm:
            shifts[:, :2] = np.random.default_rng([self.seed, _JITTER, 1]).normal(0, self.jitter_nm, (frames, 2))
        return shifts

    def grid_for(self, ensemble: Ensemble) -> Grid:
        """The grid that fits every frame, with the tip's broadening and the jitter."""
        return ensemble.grid(self.tip, self.pixel_nm, float(np.abs(self.shifts_nm(len(ensemble))).max()))


def simulate(
    specimen: Specimen | Ensemble,
    imaging: Imaging | None = None,
    *,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Stack:
    """Scan every frame, on a square grid that fits the molecule and the tip's broadening.

    A specimen is read once, in chunks, so memory grows only with the stack that is returned.
    """
    imaging = imaging or Imaging()
    if isinstance(specimen, Ensemble):
        heights, times_s = scan_frames(specimen, imaging, range(len(specimen))), specimen.times_s
    else:
        files = () if specimen.reading else specimen.files
        (digesting := threading.Thread(target=_take_digests, args=(files,), daemon=True)).start()
        heights, times_s = _stream(specimen, imaging, executor, progress)
        _add_noise(heights, imaging, 0)
        digesting.join()
    record = specimen.record
    labels = {"code": stack_code(record, imaging)} | {name: record[name] for name in _LABELS if name in record}
    history = specimen.history.then(SCANNED, imaging, frames=len(heights), side_pixels=heights.shape[1])
    return Stack(heights, imaging.pixel_nm, times_s, specimen.name, labels, recorded=history)


def _take_digests(files: tuple[Path, ...]) -> None:
    """The history needs them. They are remembered, so taking them beside the scan spares a wait after it."""
    with suppress(OSError):
        for path in files:
            file_digest(path)


def scan_frames(ensemble: Ensemble, imaging: Imaging, frames: range) -> np.ndarray:
    """Some frames of `simulate(ensemble, imaging)`, without the wait for the rest."""
    shifts, grid = imaging.shifts_nm(frames.stop), imaging.grid_for(ensemble)
    chosen = slice(frames.start, frames.stop)
    heights = _scan_shifted(ensemble.positions[chosen], ensemble.radii, shifts[chosen], imaging.tip, grid)
    _add_noise(heights, imaging, frames.start)
    return heights


def stack_code(record: dict[str, Any], imaging: Imaging) -> str:
    """The paper's label, such as AC-20-4: aligned or not, the side's initial, then tip radius and pixel in Å."""
    letters = ("A" if record["preparation"]["aligned"] else "U") + record["side_name"][0].upper()
    return f"{letters}-{10 * imaging.tip.radius_nm:.4g}-{10 * imaging.pixel_nm:.4g}"


@dataclass(frozen=True, eq=False)
class StackAtoms:
    """The atoms behind each frame of a simulated stack."""

    specimen: Specimen
    imaging: Imaging
    stack: Stack

    @property
    def atoms(self) -> Atoms:
        return self.specimen.atoms

    @property
    def radii(self) -> np.ndarray:
        return self.specimen.radii

    def describes(self, stack: Stack) -> bool:
        return stack.heights is self.stack.heights

    def positions(self, frame: int) -> np.ndarray:
        """(atom, 3) positions in nm: x and y from the image's centre, z from the support."""
        return self.specimen.positions(frame, frame + 1)[0] + self.imaging.shifts_nm(frame + 1)[frame]

    def pdb_text(self, frame: int) -> str:
        return pdb_text(self.atoms, self.positions(frame))


def _stream(
    specimen: Specimen, imaging: Imaging, executor: Executor | None, progress: Progress
) -> tuple[np.ndarray, np.ndarray | None]:
    """Scan each chunk on the grid that fits it, then pad all to the widest: beyond its grid a frame is bare support."""
    chunks = specimen.chunks(1 if executor is None else _CHUNKS_PER_REMOTE_TASK)
    shifts = imaging.shifts_nm(len(specimen))
    margin_nm = float(np.abs(shifts).max())
    task = functools.partial(_scan_chunk, specimen, imaging, margin_nm)
    blocks, times_s, envelope = [], [], None
    for block, times, own in fan_out(task, ((run, shifts[run.start : run.stop]) for run in chunks), executor):
        envelope = own if envelope is None else envelope.merged([own])
        blocks.append(block)
        times_s.append(times)
        progress(len(blocks) / len(chunks), f"Scanning {specimen.name}")
    assert envelope is not None
    specimen.require_something_exposed(envelope)
    side = envelope.grid(specimen.radii, imaging.tip, imaging.pixel_nm, margin_nm).shape[0]
    limits.STACK_PIXELS.check(len(specimen) * side**2)
    heights = np.zeros((len(specimen), side, side), np.float32)
    for run in reversed(chunks):
        block = blocks.pop()
        inner = slice((side - block.shape[1]) // 2, (side + block.shape[1]) // 2)
        heights[run.start : run.stop, inner, inner] = block
    return heights, known_times(times_s)


def _scan_chunk(
    specimen: Specimen, imaging: Imaging, margin_nm: float, chunk: tuple[range, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, Envelope]:
    frames, shifts = chunk
    positions, times_s = specimen.read(frames)
    envelope = Envelope.of(positions)
    grid = envelope.grid(specimen.radii, imaging.tip, imaging.pixel_nm, margin_nm)
    limits.STACK_PIXELS.check(len(specimen) * math.prod(grid.shape))
    return _scan_shifted(positions, specimen.radii, shifts, imaging.tip, grid), times_s, envelope


def _scan_shifted(positions: np.ndarray, radii: np.ndarray, shifts: np.ndarray, tip: Tip, grid: Grid) -> np.ndarray:
    if not shifts.any():
        return scan(positions, radii, tip, grid).heights
    limits.STACK_PIXELS.check(len(positions) * math.prod(grid.shape))
    heights = np.empty((len(positions), *grid.shape), np.float32)

    def scan_run(start: int, stop: int) -> None:
        moved = positions[start:stop].copy()
        for axis in (0, 1):
            moved[:, :, axis] += shifts[start:stop, axis, None]
        heights[start:stop] = scan(moved, radii, tip, grid).heights

    over_cores(scan_run, len(positions), chunk=max(1, 2**18 // len(radii)))
    return heights


def _add_noise(heights: np.ndarray, imaging: Imaging, first_frame: int) -> None:
    def add_to_run(start: int, stop: int) -> None:
        for frame in range(start, stop):
            random = np.random.default_rng([imaging.seed, _NOISE, first_frame + frame + 1])
            heights[frame] += np.float32(imaging.noise_nm) * random.standard_normal(heights.shape[1:], np.float32)

    if imaging.noise_nm:
        over_cores(add_to_run, len(heights))
