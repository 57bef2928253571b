"""Text formats with fixed columns, parsed a whole column at a time."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from engine.afm.structures.atoms import Coordinates
from engine.afm.structures.formats.unpacking import unpacked
from engine.errors import InputError


class Columns:
    """Lines as a table of bytes. Columns count from 0 and exclude `stop`."""

    def __init__(self, lines: Sequence[bytes], width: int) -> None:
        self._bytes = np.array(lines, f"S{width}").view(np.uint8).reshape(len(lines), width)

    def text(self, start: int, stop: int) -> np.ndarray:
        return np.strings.strip(self._bytes[:, start:stop].astype(np.uint32).view(f"U{stop - start}")[:, 0])

    def residue_numbers(self, start: int, stop: int) -> np.ndarray:
        """Whole numbers. Programs overflow this column into letters in several ways; those count on from 9999."""
        column = np.ascontiguousarray(self._bytes[:, start:stop]).view(f"S{stop - start}")[:, 0]
        starts = np.flatnonzero(np.append(True, column[1:] != column[:-1]))
        labels = np.strings.strip(column[starts])
        plain = np.strings.isdigit(np.strings.lstrip(labels, b"-"))
        numbers = 9999 + np.cumsum(~plain)
        numbers[plain] = labels[plain].astype(int)
        return np.repeat(numbers, np.diff(starts, append=len(column)))

    def positions(self, start: int, width: int) -> np.ndarray:
        """Three numbers side by side."""
        fields = np.ascontiguousarray(self._bytes[:, start : start + 3 * width])
        if not fields[:, -1].all():
            raise InputError(f"the line of atom {np.argmin(fields[:, -1]) + 1:,} is cut short.")
        with np.errstate(over="ignore"):  # huge numbers are refused later
            return fields.view(f"S{width}").astype(np.float32)


@contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


class TextFrames:
    """Frames at known byte ranges of a text file; `parse` turns one into positions and a box."""

    def __init__(
        self,
        path: Path,
        spans: Sequence[tuple[int, int]],
        atom_count: int,
        parse: Callable[[bytes], tuple[np.ndarray, np.ndarray]],
    ) -> None:
        self._path, self._spans, self._parse = path, np.array(spans), parse
        self.atom_count = atom_count
        self.read(np.array([len(spans) - 1]), np.zeros(1, int))  # a file that was cut short fails now, not hours later

    def __len__(self) -> int:
        return len(self._spans)

    def read(self, frames: np.ndarray, atoms: np.ndarray) -> Coordinates:
        positions, boxes = np.empty((len(frames), len(atoms), 3), np.float32), np.empty((len(frames), 3, 3))
        with unpacked(self._path).open("rb") as file:
            for row, frame in enumerate(frames):
                start, stop = self._spans[frame]
                file.seek(start)
                found, boxes[row] = self._parse(file.read(stop - start))
                if len(found) != self.atom_count:
                    raise InputError(f"frame {frame + 1:,} has {len(found):,} atoms, not {self.atom_count:,}.")
                positions[row] = found[atoms]
        return Coordinates(positions, boxes, np.full(len(frames), np.nan))
