"""GROMACS TRR files: big-endian frames of uncompressed numbers, some of which hold only velocities or forces."""

import os
import struct
from pathlib import Path

import numpy as np

from engine import limits
from engine.afm.structures.atoms import Coordinates
from engine.afm.structures.formats.unpacking import unpacked
from engine.errors import InputError

_MAGIC = 1993
# The magic number and version text; the sizes of ten blocks; the number of atoms, the step and a count.
_HEADER = struct.Struct(">i20x10Ii8x")
_BOX, _POSITIONS = 2, 7  # velocities and forces follow the positions
_MOST_FIXED_BYTES, _MOST_BYTES_PER_ATOM = 320, 72  # of a frame in double precision, with velocities and forces


class TrrFrames:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.atom_count, self.cut_short = 0, False
        frames: list[tuple[int, int, int, int]] = []
        with unpacked(path).open("rb", buffering=0) as file:
            end = os.fstat(file.fileno()).st_size
            while (start := file.tell()) < end:
                header = file.read(_HEADER.size)
                magic, *sizes, count = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
                if magic != _MAGIC and not frames:
                    raise InputError("it is not a TRR file.")
                self.atom_count = self.atom_count or count
                width = sizes[_BOX] // 9 or max(sizes[_POSITIONS:]) // max(3 * count, 1)
                time_at = file.tell()
                whole = magic == _MAGIC and count == self.atom_count and sizes[_POSITIONS] in (0, 3 * count * width)
                if not whole or width not in (4, 8) or file.seek(2 * width + sum(sizes), os.SEEK_CUR) > end:
                    if not frames or end - start > _MOST_FIXED_BYTES + _MOST_BYTES_PER_ATOM * self.atom_count:
                        raise InputError(f"frame {len(frames) + 1:,} is cut short or damaged.")
                    self.cut_short = True
                    break
                if sizes[_POSITIONS]:
                    frames.append((time_at, width, sizes[_BOX], time_at + 2 * width + sum(sizes[:_POSITIONS])))
                    limits.FRAMES.check(len(frames))
        self._frames = np.array(frames)

    def __len__(self) -> int:
        return len(self._frames)

    def read(self, frames: np.ndarray, atoms: np.ndarray) -> Coordinates:
        positions = np.empty((len(frames), len(atoms), 3), np.float32)
        boxes, times_ps = np.zeros((len(frames), 9)), np.empty(len(frames))
        first, last = int(atoms[0]), int(atoms[-1])
        wanted = slice(None) if last - first + 1 == len(atoms) else atoms - first
        with unpacked(self._path).open("rb") as file:
            for row, (time_at, width, box_bytes, positions_at) in enumerate(self._frames[frames].tolist()):
                file.seek(time_at)
                numbers = np.frombuffer(file.read(2 * width + box_bytes), f">f{width}")
                times_ps[row], boxes[row, : len(numbers) - 2] = numbers[0], numbers[2:]
                file.seek(positions_at + 3 * width * first)
                run = np.frombuffer(file.read(3 * width * (last - first + 1)), f">f{width}")
                positions[row] = run.reshape(-1, 3)[wanted]
        return Coordinates(positions, boxes.reshape(-1, 3, 3), times_ps)


def open_trajectory(path: Path, atom_count: int) -> TrrFrames:
    return TrrFrames(path)
