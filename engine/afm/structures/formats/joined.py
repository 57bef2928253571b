"""A trajectory that was saved in several files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from engine import limits
from engine.afm.structures.atoms import Coordinates, Trajectory
from engine.afm.structures.preparation import FARTHEST_NM
from engine.errors import InputError, reading

_FIRST = np.zeros(1, int)


class JoinedTrajectory:
    """Files played one after another. A fault in any of them is reported under its name."""

    def __init__(self, parts: Sequence[tuple[Path, Trajectory]]) -> None:
        self._parts = parts
        self.atom_count = parts[0][1].atom_count
        self.cut_short = any(part.cut_short for _, part in parts)
        self._skipped = [0] + [int(self._repeats_last_frame(index)) for index in range(1, len(parts))]
        lengths = [len(part) - skipped for (_, part), skipped in zip(parts, self._skipped, strict=True)]
        self._starts = np.cumsum([0, *lengths])
        limits.FRAMES.check(len(self))

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(
            f"{path.name} ends within frame {len(part) + 1:,}, as when a run is killed; that frame is left out."
            for path, part in self._parts
            if part.cut_short
        )

    def read(self, frames: np.ndarray, atoms: np.ndarray) -> Coordinates:
        groups = np.split(frames, np.searchsorted(frames, self._starts[1:-1]))
        pieces = [
            self._read_part(index, group - self._starts[index] + self._skipped[index], atoms)
            for index, group in enumerate(groups)
            if len(group)
        ]
        return pieces[0] if len(pieces) == 1 else Coordinates(*map(np.concatenate, zip(*pieces, strict=True)))

    def _read_part(self, index: int, frames: np.ndarray, atoms: np.ndarray) -> Coordinates:
        path, part = self._parts[index]
        with reading(path, "a trajectory"):
            found = part.read(frames, atoms)
            if not -FARTHEST_NM < found.positions.min() <= found.positions.max() < FARTHEST_NM:
                frame = frames[np.argmin((np.abs(found.positions) < FARTHEST_NM).all(axis=(1, 2)))]
                raise InputError(f"frame {frame + 1:,} has coordinates that are huge or not numbers.")
            return found

    def _repeats_last_frame(self, index: int) -> bool:
        """GROMACS starts each continuation with the frame that ended the part before."""
        last = self._read_part(index - 1, np.array([len(self._parts[index - 1][1]) - 1]), _FIRST)
        first = self._read_part(index, _FIRST, _FIRST)
        return bool(last.times_ps == first.times_ps) and np.allclose(last.positions, first.positions, atol=2e-3)
