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
from engine.afm.instrument.artefacts import MOST_NOISE_NM, Artefacts
from engine.afm.instrument.tracing import parachute, touch
from engine.afm.scanning import Grid, Tip
from engine.afm.stack import Stack
from engine.afm.structures.atoms import Atoms
from engine.afm.structures.ensemble import Ensemble, Envelope
from engine.afm.structures.pdb_text import pdb_text
from engine.afm.structures.preparation import require_seed
from engine.afm.structures.specimen import Specimen, known_times
from engine.afm.structures.steps import SCANNED
from engine.running.blas import blas_threads
from engine.running.parallel import fan_out, over_cores
from engine.running.progress import Progress, silent
from engine.storing.fingerprint import file_digest
from engine.wording import counted

_CHUNKS_PER_REMOTE_TASK = 8
_LABELS = "thermal_approximation", "notes"  # of a specimen's record, for people who open the stack
_JITTER, _NOISE, _LINE_NOISE = 1, 2, 3  # separate random streams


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
    artefacts: Artefacts = field(default_factory=Artefacts)

    def __post_init__(self) -> None:
        require_within("The pixel size", self.pixel_nm, *LENGTHS_NM, "nm")
        require_within("The noise", self.noise_nm, 0, MOST_NOISE_NM, "nm")
        require_within("The jitter", self.jitter_nm, 0, MOST_NOISE_NM, "nm")
        require_seed(self.seed)

    @property
    def record(self) -> dict[str, Any]:
        """For a history. It names artefacts only if there are some."""
        plain = {name: value for name, value in vars(self).items() if name != "artefacts"}
        return plain | ({"artefacts": stated} if (stated := self.artefacts.record) else {})

    def images_of(self, frames: int) -> int:
        """How many images are taken of a molecule that has so many frames: as many, but for raster time."""
        return self.artefacts.images_of(frames, self.pixel_nm)

    def on_timing(self, frames: int) -> str:
        """A sentence on how long the images of a molecule with so many frames take; empty if they are not timed."""
        if not self.artefacts.timed:
            return ""
        sentence = f"An image takes {self.artefacts.frame_time_s(self.pixel_nm):.3g} s"
        if step_s := self.artefacts.raster_step_s:
            images = counted(self.images_of(frames), "image")
            return f"{sentence}, and the molecule's motion {frames * step_s:.3g} s, which gives {images}."
        return f"{sentence}."

    def frame_behind(self, image: int, frames: int) -> int:
        """Which of a molecule's `frames` is under the tip as it passes this image's centre."""
        return int(self.artefacts.frames_seen(frames, self.pixel_nm, range(image, image + 1))[0, 0])

    def shifts_nm(self, frames: int) -> np.ndarray:
        """The (frame, 3) jitter and drift of the first so many frames."""
        shifts = np.zeros((frames, 3), np.float32)
        if self.jitter_nm:
            shifts[:, :2] = np.random.default_rng([self.seed, _JITTER, 1]).normal(0, self.jitter_nm, (frames, 2))
        if self.artefacts.drifts:
            shifts[:, :2] += self.artefacts.drift_nm(frames, self.pixel_nm)
        return shifts

    def grid_for(self, ensemble: Ensemble) -> Grid:
        """The grid that fits every frame, with the tip's broadening, the jitter and the artefacts."""
        furthest_nm = float(np.abs(self.shifts_nm(self.images_of(len(ensemble)))).max())
        return self.grid_around(ensemble.envelope, ensemble.radii, furthest_nm)

    def grid_around(self, envelope: Envelope, radii: np.ndarray, shifted_nm: float = 0.0) -> Grid:
        """The grid for atoms that keep within `envelope`, and are then shifted by up to so much."""
        tip = self.artefacts.tip_surface or self.tip
        grid = envelope.grid(radii, tip, self.pixel_nm, shifted_nm)
        top_nm = float((envelope.height_nm + radii).max(initial=0))
        margin_nm = self.artefacts.margin_nm(top_nm, grid.shape[0] * self.pixel_nm / 2, self.pixel_nm)
        return envelope.grid(radii, tip, self.pixel_nm, shifted_nm + margin_nm) if margin_nm else grid


def simulate(
    specimen: Specimen | Ensemble,
    imaging: Imaging | None = None,
    *,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Stack:
    """Scan every frame, on a square grid that fits the molecule and the tip's broadening.

    A specimen is read once, in chunks, so memory grows only with the stack that is returned. With raster time its
    frames are held in memory, and scanned on this machine.
    """
    imaging = imaging or Imaging()
    if isinstance(specimen, Specimen) and imaging.artefacts.raster_step_s:
        specimen = specimen.load(progress)
    if isinstance(specimen, Ensemble):
        heights, times_s = scan_frames(specimen, imaging, range(imaging.images_of(len(specimen)))), specimen.times_s
    else:
        files = () if specimen.reading else specimen.files
        (digesting := threading.Thread(target=_take_digests, args=(files,), daemon=True)).start()
        with blas_threads(1):  # the cores share the chunks
            heights, times_s = _stream(specimen, imaging, executor, progress)
        _finish(heights, imaging, 0)
        digesting.join()
    notes: tuple[str, ...] = ()
    if imaging.artefacts.timed:
        if (width_nm := heights.shape[1] * imaging.pixel_nm) > (scan_nm := imaging.artefacts.scan_nm):
            notes = (f"The image is {width_nm:.4g} nm wide, more than the {scan_nm:g} nm scan that it is timed as.",)
        times_s = np.arange(len(heights)) * imaging.artefacts.frame_time_s(imaging.pixel_nm)
    record = specimen.record
    labels = {"code": stack_code(record, imaging)} | {name: record[name] for name in _LABELS if name in record}
    history = specimen.history.then(
        SCANNED, imaging.record, notes=notes, frames=len(heights), side_pixels=heights.shape[1]
    )
    return Stack(heights, imaging.pixel_nm, times_s, specimen.name, labels, notes, recorded=history)


def _take_digests(files: tuple[Path, ...]) -> None:
    """The history needs them. They are remembered, so taking them beside the scan spares a wait after it."""
    with suppress(OSError):
        for path in files:
            file_digest(path)


def scan_frames(ensemble: Ensemble, imaging: Imaging, frames: range) -> np.ndarray:
    """Some frames of `simulate(ensemble, imaging)`, without the wait for the rest."""
    shifts, grid = imaging.shifts_nm(frames.stop), imaging.grid_for(ensemble)
    chosen, artefacts = slice(frames.start, frames.stop), imaging.artefacts
    limits.STACK_PIXELS.check(len(frames) * math.prod(grid.shape))
    positions, seen = ensemble.positions[chosen], None
    if artefacts.raster_step_s:
        positions, seen = ensemble.positions, artefacts.frames_seen(len(ensemble), grid.pixel_nm, frames, grid.shape[0])
    heights = touch(positions, ensemble.radii, imaging.tip, grid, artefacts, shifts_nm=shifts[chosen], frames_seen=seen)
    _finish(heights, imaging, frames.start)
    return heights


def stack_code(record: dict[str, Any], imaging: Imaging) -> str:
    """The paper's label, such as AC-20-4: aligned or not, the side's initial, then tip radius and pixel in Å."""
    letters = ("A" if record["preparation"]["aligned"] else "U") + record["side_name"][0].upper()
    tip = "shape" if imaging.artefacts.tip_surface else f"{10 * imaging.tip.radius_nm:.4g}"
    return f"{letters}-{tip}-{10 * imaging.pixel_nm:.4g}"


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
        behind = self.imaging.frame_behind(frame, len(self.specimen))
        return self.specimen.positions(behind, behind + 1)[0] + self.imaging.shifts_nm(frame + 1)[frame]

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
    side = imaging.grid_around(envelope, specimen.radii, margin_nm).shape[0]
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
    grid = imaging.grid_around(envelope, specimen.radii, margin_nm)
    limits.STACK_PIXELS.check(len(specimen) * math.prod(grid.shape))
    return touch(positions, specimen.radii, imaging.tip, grid, imaging.artefacts, shifts_nm=shifts), times_s, envelope


def _finish(heights: np.ndarray, imaging: Imaging, first_frame: int) -> None:
    """Add what needs whole lines, in place: parachuting, and then noise."""
    parachute(heights, imaging.pixel_nm, imaging.artefacts)
    rows, cols = heights.shape[1:]
    noises = (imaging.noise_nm, _NOISE, (rows, cols)), (imaging.artefacts.line_noise_nm, _LINE_NOISE, (rows, 1))

    def add_to_run(start: int, stop: int) -> None:
        for size_nm, stream, shape in noises:
            for frame in range(start, stop) if size_nm else ():
                random = np.random.default_rng([imaging.seed, stream, first_frame + frame + 1])
                heights[frame] += np.float32(size_nm) * random.standard_normal(shape, np.float32)

    if imaging.noise_nm or imaging.artefacts.line_noise_nm:
        over_cores(add_to_run, len(heights))
