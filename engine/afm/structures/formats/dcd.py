"""CHARMM and NAMD DCD files: Fortran records that hold a frame's cell, then every x, every y and every z, in Å."""

import os
import struct
from pathlib import Path

import numpy as np

from engine import limits
from engine.afm.structures.atoms import Coordinates, Trajectory, box_vectors
from engine.afm.structures.formats.unpacking import unpacked
from engine.errors import InputError

# The first step, steps between frames, fixed atoms, time step, has a cell, has a fourth axis, version, title's bytes.
_HEADER = "12xii20xifii28xi4xI"
_BYTE_ORDERS = {b"T\0\0\0CORD": "<", b"\0\0\0TCORD": ">"}
_CELL_BYTES = 56
_PS_PER_TIME_UNIT = 0.04888821


class _UnusualLayoutError(Exception):
    pass


class DcdFrames:
    def __init__(self, path: Path) -> None:
        self._path = path
        with unpacked(path).open("rb") as file:
            header = file.read(struct.calcsize(f"<{_HEADER}"))
            if header[:8] not in _BYTE_ORDERS:
                raise InputError("it is not a DCD file.")
            self._order = _BYTE_ORDERS[header[:8]]
            first, between, fixed, step, cell, fourth, version, title = struct.unpack(self._order + _HEADER, header)
            if fixed or fourth or not version:
                raise _UnusualLayoutError
            file.seek(title + 8, os.SEEK_CUR)
            self.atom_count = struct.unpack(f"{self._order}I4x", file.read(8))[0]
            self._start, end = file.tell(), os.fstat(file.fileno()).st_size
        self._first_ps, self._step_ps = (steps * step * _PS_PER_TIME_UNIT for steps in (first, between))
        self._cell_bytes, self._axis_bytes = _CELL_BYTES * bool(cell), 4 * self.atom_count + 8
        self._frame_bytes = self._cell_bytes + 3 * self._axis_bytes
        self._length, spare = divmod(end - self._start, self._frame_bytes)  # the header's own count is often stale
        if spare:
            raise InputError(f"frame {self._length + 1:,} is cut short.")
        limits.FRAMES.check(self._length)

    def __len__(self) -> int:
        return self._length

    def read(self, frames: np.ndarray, atoms: np.ndarray) -> Coordinates:
        positions, cells = np.empty((len(frames), len(atoms), 3), np.float32), np.zeros((len(frames), 6))
        record = np.empty(atoms[-1] + 2, f"{self._order}f4")  # its length, then up to the last atom that is wanted
        wanted = slice(1, None) if atoms[-1] + 1 == len(atoms) else atoms + 1
        with unpacked(self._path).open("rb", buffering=0) as file:
            for row, frame in enumerate(frames.tolist()):
                start = file.seek(self._start + frame * self._frame_bytes)
                if self._cell_bytes:
                    cells[row] = struct.unpack(f"{self._order}4x6d4x", file.read(_CELL_BYTES))
                for axis in range(3):
                    file.seek(start + self._cell_bytes + axis * self._axis_bytes)
                    file.readinto(record.data)
                    if record.view(f"{self._order}u4")[0] != 4 * self.atom_count:
                        raise InputError(f"frame {frame + 1:,} is damaged.")
                    positions[row, :, axis] = record[wanted]
        with np.errstate(all="ignore"):
            positions /= 10
            return Coordinates(positions, _boxes(cells), self._first_ps + frames * self._step_ps)


def open_trajectory(path: Path, atom_count: int) -> Trajectory:
    try:
        return DcdFrames(path)
    except _UnusualLayoutError:
        from engine.afm.structures.formats import others

        return others.open_trajectory(path, atom_count)


def _boxes(cells: np.ndarray) -> np.ndarray:
    """Programs store edges with angles, edges with the angles' cosines, or half of a symmetric matrix."""
    lengths, angles = cells[:, [0, 2, 5]], cells[:, [4, 3, 1]]
    cosines = (np.abs(angles) <= 1).all(axis=1, keepdims=True)
    symmetric = ~cosines & ((cells < 0).any(axis=1, keepdims=True) | (angles > 180).any(axis=1, keepdims=True))
    boxes = box_vectors(lengths / 10, np.where(cosines, np.degrees(np.arccos(angles)), angles))
    vectors = cells[:, [[0, 1, 3], [1, 2, 4], [3, 4, 5]]] / 10
    edges = np.linalg.norm(vectors, axis=2)
    between = (vectors[:, [1, 0, 0]] * vectors[:, [2, 2, 1]]).sum(axis=2) / (edges[:, [1, 0, 0]] * edges[:, [2, 2, 1]])
    return np.where(symmetric[:, :, None], box_vectors(edges, np.degrees(np.arccos(between))), boxes)
