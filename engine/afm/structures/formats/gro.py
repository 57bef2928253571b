"""GROMACS GRO files: a title, the number of atoms, a line for each and the box, once or many times."""

import itertools
from collections import deque
from pathlib import Path

import numpy as np

from engine import limits
from engine.afm.structures.atoms import Atoms, Structure
from engine.afm.structures.formats.columns import Columns, residue_numbers
from engine.afm.structures.formats.models import as_frames
from engine.afm.structures.formats.unpacking import read_span, unpacked_text
from engine.errors import InputError

_BOX_ORDER = ((0, 1, 2, 0, 0, 1, 1, 2, 2), (0, 1, 2, 1, 2, 0, 2, 0, 1))
_WIDEST_NUMBER = 20


def read_structure(path: Path) -> Structure:
    return as_frames(path, _GroModels(path))


class _GroModels:
    def __init__(self, path: Path) -> None:
        self._path, self.cut_short = path, False
        self._frames: list[tuple[int, int, bytes]] = []  # where the atoms start and stop, and the box line
        self.counts: list[int] = []
        with unpacked_text(path).open("rb") as file:
            while not self.cut_short:
                _title, count = file.readline(), file.readline().strip()
                if self.counts and not count:
                    break
                if not count.isdigit() or int(count) == 0:
                    raise InputError("its second line is not the number of atoms; it is not a GRO file.")
                limits.ATOMS.check(int(count))
                start = file.tell()
                deque(itertools.islice(file, int(count)), maxlen=0)
                stop, box = file.tell(), file.readline()
                self.cut_short = not box or (not box.endswith(b"\n") and self._shorter_than_last(box))
                if not self.cut_short:
                    self._frames.append((start, stop, box))
                    self.counts.append(int(count))
                    limits.FRAMES.check(len(self.counts))
        if not self.counts:
            raise InputError(f"it ends before its {int(count):,} atoms and their box; the file is cut short.")

    def atoms(self, model: int) -> Atoms:
        columns = Columns.of(read_span(self._path, *self._frames[model][:2]))
        numbers = residue_numbers(columns.text(0, 5), 5)
        return Atoms.named(columns.text(10, 15), residue_names=columns.text(5, 10), residue_numbers=numbers)

    def coordinates(self, model: int, atoms: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        start, stop, box_line = self._frames[model]
        text = read_span(self._path, start, stop)
        first_point = text.index(b".", 20)
        width = text.index(b".", first_point + 1) - first_point  # wider in files saved with more decimals
        numbers = [float(word) for word in box_line.split(maxsplit=9)]
        if len(numbers) not in (3, 9):
            raise InputError("its box line does not have 3 or 9 numbers; the file is cut short or damaged.")
        box = np.zeros((3, 3))
        box[_BOX_ORDER] = numbers + [0.0] * (9 - len(numbers))
        return Columns.of(text).take(atoms).positions(20, min(width, _WIDEST_NUMBER)), box

    def _shorter_than_last(self, box: bytes) -> bool:
        return bool(self._frames) and len(box) < len(self._frames[-1][2].rstrip())
