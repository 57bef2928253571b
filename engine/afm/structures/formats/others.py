"""Every other format, through MDAnalysis."""

import functools
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from MDAnalysis.coordinates.core import get_reader_for
from MDAnalysis.topology.core import get_parser_for

from engine.afm.structures.atoms import Atoms, Coordinates, Structure, box_vectors
from engine.afm.structures.formats.unpacking import ending_of, stamp_of, unpacked, unpacked_structure
from engine.errors import InputError

# Its notices are about attributes that we do not use, or about its own future.
warnings.filterwarnings("ignore", module="MDAnalysis")
warnings.filterwarnings("ignore", module=__name__)

_WITHOUT_COORDINATES = (".psf", ".prmtop", ".parm7", ".prm7", ".top")
# Usual endings that MDAnalysis knows under another name.
_FORMATS = {".prm7": "PARM7", ".rst7": "RESTRT", ".netcdf": "NCDF", ".lammpstrj": "LAMMPSDUMP"}


def read_structure(path: Path) -> Structure:
    plain = unpacked_structure(path)
    if ending_of(path) == ".top":
        with plain.open("rb") as file:
            if not file.readline(80).startswith(b"%VE"):
                raise InputError("it is not an Amber topology; from GROMACS, give the GRO or TPR file.")
    with get_parser_for(str(plain), _FORMATS.get(ending_of(path)))(str(plain)) as parser:
        topology = parser.parse()
    residues = topology.tt.atoms2residues(np.arange(topology.n_atoms))
    segments = topology.tt.residues2segments(residues)

    def column(name: str, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        if not hasattr(topology, name):
            return np.full(topology.n_atoms, "")
        return getattr(topology, name).values.astype(str)[rows]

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


class ReaderFrames:
    def __init__(self, path: Path, atom_count: int) -> None:
        self._path, self.atom_count = path, atom_count  # some formats cannot be read without the count
        reader, lock = self._reader()
        with lock:
            self._length, found = len(reader), reader.n_atoms
        self.atom_count = found

    def __len__(self) -> int:
        return self._length

    def read(self, frames: np.ndarray, atoms: np.ndarray) -> Coordinates:
        positions, cells = np.empty((len(frames), len(atoms), 3), np.float32), np.zeros((len(frames), 6))
        times_ps = np.full(len(frames), np.nan)
        reader, lock = self._reader()
        with lock:
            for row, frame in enumerate(frames.tolist()):
                step = reader[frame]
                positions[row] = step.positions.take(atoms, axis=0)
                cells[row] = 0 if step.dimensions is None else step.dimensions
                times_ps[row] = step.data.get("time", np.nan)
        positions /= 10
        return Coordinates(positions, box_vectors(cells[:, :3] / 10, cells[:, 3:]), times_ps)

    def _reader(self) -> tuple[Any, threading.Lock]:
        plain = unpacked(self._path)
        return _shared_reader(str(plain), stamp_of(plain), self.atom_count)


def open_trajectory(path: Path, atom_count: int) -> ReaderFrames:
    return ReaderFrames(path, atom_count)


@functools.lru_cache(maxsize=8)
def _shared_reader(path: str, stamp: tuple[int, ...], atom_count: int) -> tuple[Any, threading.Lock]:
    """Readers stay open, because some go through the whole file to find its frames."""

    class Reader(get_reader_for(path, _FORMATS.get(ending_of(Path(path))))):  # type: ignore[misc]
        def __del__(self) -> None:
            with suppress(AttributeError):  # one that could not open its file would print a traceback
                super().__del__()

    return Reader(path, n_atoms=atom_count), threading.Lock()
