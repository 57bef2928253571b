"""A molecule on its support, frame by frame, read from its files as it is needed."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from engine import limits
from engine.afm.structures.atoms import Atoms, Trajectory
from engine.afm.structures.ensemble import Ensemble, Envelope
from engine.afm.structures.faces import Face, stable_faces
from engine.afm.structures.notes import UNMARKED_MEMBRANE, on_bare_side
from engine.afm.structures.pdb_text import pdb_text
from engine.afm.structures.placement import Placement, placed, rest_on_support
from engine.afm.structures.preparation import Preparation
from engine.afm.structures.radii import masses_of
from engine.afm.structures.steps import PLACED, reading_history
from engine.errors import InputError
from engine.history import History
from engine.running.blas import blas_threads
from engine.running.parallel import CORES, fan_out
from engine.running.progress import Progress, silent
from engine.storing.fingerprint import fingerprint

if TYPE_CHECKING:
    from engine.afm.structures.thermal import ThermalMotion

HELD_POSITIONS = limits.Limit(150_000_000, "atom positions held in memory at once (choose fewer frames)")

_POSITIONS_PER_CHUNK = 2**20
_POSITIONS_AT_ONCE = 2**24  # over all threads
_MOST_FRAMES_PER_CHUNK = 1024

# Beside the specimens and not in them, so that they stay small when they are pickled.
_held: "WeakKeyDictionary[Specimen, Ensemble]" = WeakKeyDictionary()
_reading_locks: "WeakKeyDictionary[Specimen, threading.Lock]" = WeakKeyDictionary()


class Chunk(NamedTuple):
    positions: np.ndarray
    times_s: np.ndarray  # NaN where unknown


@dataclass(frozen=True, eq=False)
class Specimen:
    """Made by `load_specimen`. It is small and can be pickled, so other processes can read their own chunks.

    Attributes
    ----------
    atoms, radii
        The atoms that are scanned, and their radii in nm.
    side, side_name
        "top" or "bottom"; and "cytoplasmic" or "periplasmic" if the sides have names, else the same.
    summary, warnings
        Sentences on what was decided, and on what deserves a second look.
    found, reading
        For `history`: what preparing it found, and the history of its files if that is known already.
    """

    files: tuple[Path, ...]
    preparation: Preparation
    name: str
    atoms: Atoms
    radii: np.ndarray
    side: str
    side_name: str
    summary: tuple[str, ...]
    warnings: tuple[str, ...]
    trajectory: Trajectory = field(repr=False)
    source_frames: np.ndarray = field(repr=False)  # the trajectory's frame behind each of ours
    read_atoms: np.ndarray = field(repr=False)
    scanned: np.ndarray = field(repr=False)  # among the atoms that are read
    molecule: np.ndarray = field(repr=False)  # among the scanned atoms: all but lipids, water and ions
    placement: Placement = field(repr=False)
    motion: "ThermalMotion | None" = field(repr=False)
    found: Mapping[str, Any] = field(repr=False)
    reading: History | None = field(repr=False)

    def __len__(self) -> int:
        return len(self.source_frames)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.summary + self.warnings

    @property
    def support(self) -> str:
        """Where z = 0 comes from: "phosphates", "markers", "given" or "flat"."""
        return "flat" if self.placement.membrane is None else self.placement.membrane.source

    @property
    def seems_to_lack_membrane(self) -> bool:
        """Whether it looks like a membrane protein that is centred on z = 0, in a file that marks no membrane."""
        return UNMARKED_MEMBRANE in self.warnings

    @property
    def record(self) -> dict[str, Any]:
        """What to store with a result, as plain values."""
        return {
            "files": [path.name for path in self.files],
            "preparation": vars(self.preparation),
            "side": self.side,
            "side_name": self.side_name,
            "support": self.support,
            "thermal_approximation": self.motion is not None,
            "notes": list(self.notes),
        }

    @cached_property
    def history(self) -> History:
        """Made when it is first wanted, because that takes a digest of the whole trajectory."""
        return (self.reading or reading_history(self.files)).then(
            PLACED,
            self.preparation,
            notes=self.warnings,
            atoms=len(self.radii),
            frames=len(self),
            available_frames=len(self.trajectory),
            side=self.side,
            side_name=self.side_name,
            support=self.support,
            thermal_approximation=self.motion is not None,
            **self.found,
        )

    @cached_property
    def key(self) -> str:
        """A fingerprint of the files' content and the preparation."""
        return fingerprint(self.files, self.preparation)

    @cached_property
    def faces(self) -> tuple[Face, ...]:
        """The first frame's stable faces, which `Preparation.face` counts from 1. In a membrane there are none."""
        if self.placement.membrane is not None:
            return ()
        return stable_faces(self._unplaced[self.molecule], masses_of(self.atoms.elements[self.molecule]))

    def resting_on(self, face: Face) -> np.ndarray:
        """The (atom, 3) positions of the first frame on one of `faces`, with no thermal motion or further rotation."""
        positions = ((self._unplaced - self._unplaced[self.molecule].mean(axis=0)) @ face.rotation.T).astype(np.float32)
        rest_on_support(positions[None], self.radii)
        return positions

    @cached_property
    def _unplaced(self) -> np.ndarray:
        """The first frame, made whole, in the file's coordinates."""
        first = self.trajectory.read(np.zeros(1, int), self.read_atoms)
        self.placement.poses(first)
        return first.positions[0, self.scanned]

    def chunks(self, scale: int = 1) -> list[range]:
        """Runs of frames that take about 12 MB each, times `scale`; more with thermal motion of a large molecule."""
        size = scale * int(np.clip(_POSITIONS_PER_CHUNK // len(self.read_atoms), 1, _MOST_FRAMES_PER_CHUNK))
        size = self.motion.whole_draws(size) if self.motion else size
        return [range(start, min(start + size, len(self))) for start in range(0, len(self), size)]

    def positions(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """float32 (frame, atom, 3) positions in nm, centred on x = y = 0 over the support at z = 0."""
        return self.read(range(len(self))[start:stop]).positions

    def read(self, frames: range) -> Chunk:
        (positions, times_s), source_of, turns = self.unshaken(frames)
        if self.motion is not None:
            positions, times_s = self.motion.shake(positions, source_of, turns, frames), np.full(len(frames), np.nan)
        if self.placement.membrane is None:
            rest_on_support(positions, self.radii)
        return Chunk(positions, times_s)

    def unshaken(self, frames: range) -> tuple[Chunk, np.ndarray, np.ndarray]:
        """The file's frames behind these, placed; which is behind each; and how each is rotated from the first."""
        sources, source_of = np.unique(self.source_frames[frames.start : frames.stop], return_inverse=True)
        raw = self.trajectory.read(sources, self.read_atoms)
        poses = self.placement.poses(raw)
        return Chunk(placed(raw.positions, self.scanned, poses), raw.times_ps * 1e-12), source_of, poses.from_first

    def load(self, progress: Progress = silent) -> Ensemble:
        """Read every frame into memory, for scanning again and again."""
        if self.placement.membrane is None:  # all stand above a flat support, so a refusal need not wait
            HELD_POSITIONS.check(len(self) * len(self.radii))
        chunks = self.chunks()
        kept: list[tuple[np.ndarray, np.ndarray]] = []
        envelope, times_s = None, []
        for chunk, seen in self._read_all(chunks):
            envelope = seen if envelope is None else envelope.merged([seen])
            exposed = np.flatnonzero(envelope.height_nm > 0)
            HELD_POSITIONS.check(len(self) * len(exposed))
            kept.append((exposed, chunk.positions.take(exposed, axis=1)))
            times_s.append(chunk.times_s)
            progress(len(kept) / len(chunks), f"Reading {self.name}")
        assert envelope is not None
        self.require_something_exposed(envelope)
        positions = np.empty((len(self), len(exposed), 3), np.float32)  # takes memory as the chunks give it up
        for frames in reversed(chunks):
            columns, block = kept.pop()
            own = positions[frames.start : frames.stop]
            if len(columns) == len(exposed):
                own[:] = block
            else:  # before an atom first came up, it is left where the tip cannot reach it
                own[:], own[:, np.searchsorted(exposed, columns)] = -1.0, block
        held = Envelope(envelope.sideways_nm[exposed], envelope.height_nm[exposed])
        return Ensemble(
            positions, self.radii[exposed], held, known_times(times_s), self.name, self.record, self.history
        )

    def held(self, progress: Progress = silent) -> Ensemble:
        """What `load` gives, read once for all threads and kept for as long as the specimen is."""
        with _reading_locks.setdefault(self, threading.Lock()):
            if self not in _held:
                _held[self] = self.load(progress)
            return _held[self]

    def require_something_exposed(self, envelope: Envelope) -> None:
        if not (envelope.height_nm > 0).any():
            raise InputError(f"{self.name}: {on_bare_side(self.side_name)}")

    def pdb_text(self, frame: int) -> str:
        """One frame as it is scanned, as a PDB file."""
        return pdb_text(self.atoms, self.positions(frame, frame + 1)[0])

    def _read_all(self, chunks: list[range]) -> Iterator[tuple[Chunk, Envelope]]:
        """Reading a file spreads itself over the cores. Sampling does not, so there each core takes a chunk."""
        threads = min(CORES, _POSITIONS_AT_ONCE // (len(chunks[0]) * len(self.read_atoms)))
        with blas_threads(1):
            if self.motion is None or threads <= 2:
                yield from fan_out(self._read_with_envelope, chunks)
            else:
                with ThreadPoolExecutor(threads) as pool:
                    yield from fan_out(self._read_with_envelope, chunks, pool)

    def _read_with_envelope(self, frames: range) -> tuple[Chunk, Envelope]:
        chunk = self.read(frames)
        return chunk, Envelope.of(chunk.positions)


def known_times(pieces: Sequence[np.ndarray]) -> np.ndarray | None:
    """The chunks' times joined, if there are several and they rise throughout."""
    times_s = np.concatenate(pieces)
    return times_s if len(times_s) > 1 and np.isfinite(times_s).all() and (np.diff(times_s) > 0).all() else None
