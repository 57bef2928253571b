"""Every other format, through MDAnalysis."""

import functools
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from MDAnalysis.coordinates.core import get_reader_for
from MDAnalysis.topology.core import get_parser_for

from engine import limits
from engine.afm.structures.atoms import Atoms, Coordinates, Structure, box_vectors, text_column
from engine.afm.structures.formats.sizes import check_size
from engine.afm.structures.formats.unpacking import ending_of, stamp_of, unpacked, unpacked_structure
from engine.afm.structures.formats.whole_frames import trimmed, whole_frames, without_bom
from engine.errors import InputError

# Its notices are about attributes that we do not use, or about its own future.
warnings.filterwarnings("ignore", module="MDAnalysis")
warnings.filterwarnings("ignore", module=__name__)

_WITHOUT_COORDINATES = (".psf", ".prmtop", ".parm7", ".prm7", ".top")
# Usual endings that MDAnalysis knows under another name.
_FORMATS = {".prm7": "PARM7", ".rst7": "RESTRT", ".netcdf": "NCDF", ".lammpstrj": "LAMMPSDUMP"}


def read_structure(path: Path) -> Structure:
    plain = without_bom(unpacked_structure(path))
    if ending_of(path) == ".top":
        with plain.open("rb") as file:
            if not file.readline(80).startswith(b"%VE"):
                raise InputError("it is not an Amber topology; from GROMACS, give the GRO or TPR file.")
    check_size(plain)
    with get_parser_for(str(plain), _FORMATS.get(ending_of(path)))(str(plain)) as parser:
        topology = parser.parse()
    residues = topology.tt.atoms2residues(np.arange(topology.n_atoms))
    segments = topology.tt.residues2segments(residues)

    def column(name: str, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        if not hasattr(topology, name):
            return np.full(topology.n_atoms, "")
        return text_column([*map(str, getattr(topology, name).values)])[rows]

    atoms = Atoms.named(
        column("names"),
        residue_names=column("resnames", residues),
        residue_numbers=topology.resids.values[residues],
        insertion_codes=column("icodes", residues),
        chains=column("chainIDs"),
        segments=column("segids", segments),
        elements=column("elements"),
        force_field_types=column("types"),
        alternate_locations=column("altLocs"),
    )
    return Structure(path, atoms, None if ending_of(path) in _WITHOUT_COORDINATES else ReaderFrames(path, len(atoms)))


class _Opened(NamedTuple):
    reader: Any
    lock: threading.Lock
    frames: int
    cut_short: bool


class ReaderFrames:
    def __init__(self, path: Path, atom_count: int) -> None:
        self._path, self.atom_count = path, atom_count  # some formats cannot be read without the count
        opened = self._opened()
        self._length, self.cut_short, self.atom_count = opened.frames, opened.cut_short, int(opened.reader.n_atoms)

    def __len__(self) -> int:
        return self._length

    def read(self, frames: np.ndarray, atoms: np.ndarray) -> Coordinates:
        positions, cells = np.empty((len(frames), len(atoms), 3), np.float32), np.zeros((len(frames), 6))
        times_ps = np.full(len(frames), np.nan)
        reader, lock, *_ = self._opened()
        with lock:
            for row, frame in enumerate(frames.tolist()):
                step = reader[frame]
                positions[row] = step.positions.take(atoms, axis=0)
                cells[row] = 0 if step.dimensions is None else step.dimensions
                times_ps[row] = step.data.get("time", np.nan)
        positions /= 10
        return Coordinates(positions, box_vectors(cells[:, :3] / 10, cells[:, 3:]), times_ps)

    def _opened(self) -> _Opened:
        plain = without_bom(unpacked(self._path))
        return _open(plain, stamp_of(plain), self.atom_count)


def open_trajectory(path: Path, atom_count: int) -> ReaderFrames:
    return ReaderFrames(path, atom_count)


@functools.lru_cache(maxsize=8)
def _open(plain: Path, stamp: tuple[int, ...], atom_count: int) -> _Opened:
    """Readers stay open, because some go through the whole file to find its frames."""
    check_size(plain)
    path = trimmed(plain)

    class Reader(get_reader_for(str(path), _FORMATS.get(ending_of(path)))):  # type: ignore[misc]
        def __del__(self) -> None:
            with suppress(AttributeError):  # one that could not open its file would print a traceback
                super().__del__()

    reader = Reader(str(path), n_atoms=atom_count)
    frames, cut_short = whole_frames(path, reader)
    limits.FRAMES.check(frames)
    return _Opened(reader, threading.Lock(), frames, cut_short or path != plain)
