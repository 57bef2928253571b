"""One file, or several that make one movie, as a single recording."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from natsort import natsorted

from engine.afm.formats.detection import STACK_SUFFIXES, kind_of, open_recording
from engine.afm.formats.recording import Recording
from engine.afm.formats.text import TEXT_SUFFIXES
from engine.afm.recorded import JOINED, Recorded, resolved
from engine.errors import InputError, reading
from engine.history import History, Origin

Paths = str | Path | Sequence[str | Path]


def series_files(path: Paths) -> list[Path]:
    """The files that make the movie, with scan2 before scan10."""
    paths = [Path(path)] if isinstance(path, str | Path) else [Path(item) for item in path]
    if len(paths) == 1 and paths[0].is_dir():
        paths = _scans_in(paths[0])
    if not paths:
        raise InputError("No file was given.")
    return natsorted(paths, key=str)


def _scans_in(folder: Path) -> list[Path]:
    """Text files are mostly notes and tables, so they count only where there is nothing else, and only of one kind."""
    files = sorted(file for file in folder.iterdir() if file.name[0] != ".")
    if scans := [file for file in files if file.suffix.lower() in STACK_SUFFIXES]:
        return scans
    if not (texts := Counter(file.suffix.lower() for file in files if file.suffix.lower() in TEXT_SUFFIXES)):
        raise InputError(f"{folder.name}: this folder holds no AFM files.")
    commonest = texts.most_common(1)[0][0]
    return [file for file in files if file.suffix.lower() == commonest]


def open_series(
    path: Paths, channel: str | None, frame_axis: str | None, first_row: str | None
) -> tuple[str, Recording]:
    """A name for the files, and their frames with row 0 at the lowest y."""
    paths = series_files(path)
    recordings = [_open_file(path, channel, frame_axis, first_row) for path in paths]
    recorded = partial(_history, paths, [each.recorded for each in recordings], "imaging" in recordings[0].settings)
    if len(paths) == 1:
        return paths[0].name, replace(recordings[0], recorded=recorded)
    return f"{paths[0].name} and {len(paths) - 1} more", replace(_joined(paths, recordings), recorded=recorded)


def _history(paths: Sequence[Path], carried: Sequence[Recorded], simulated: bool = False) -> History:
    """Version 0.1.0 saved no history; its settings show a stack to be `simulated`."""
    if not any(carried):
        return History.start(replace(Origin.of_files(paths), simulated=simulated))
    parts = [resolved(own) or _history([path], [None]) for path, own in zip(paths, carried, strict=True)]
    return parts[0] if len(parts) == 1 else History.of(JOINED, parts)


def _open_file(path: Path, channel: str | None, frame_axis: str | None, first_row: str | None) -> Recording:
    with reading(path, kind_of(path)), np.errstate(all="ignore"):
        recording = open_recording(path, channel, frame_axis)
    assumed = dict(recording.assumed)
    by_convention = assumed.pop("first_row", None) if first_row else assumed.get("first_row")
    step = -1 if by_convention and (first_row or by_convention) == "top" else 1

    def read(start: int, stop: int) -> np.ndarray:
        with reading(path, kind_of(path)), np.errstate(all="ignore"):
            return recording.read(start, stop).reshape(stop - start, *recording.shape[1:])[:, ::step]

    return replace(recording, read=read, assumed=assumed)


def _joined(paths: Sequence[Path], parts: Sequence[Recording]) -> Recording:
    first = parts[0]
    for path, part in zip(paths, parts, strict=True):
        same_pixel = np.allclose(part.pixel_nm or 0, first.pixel_nm or 0, rtol=1e-3, atol=0)
        if part.shape[1:] != first.shape[1:] or not same_pixel or part.unit != first.unit:
            raise InputError(
                f"{path.name}: its size, pixel or unit differs from that of {paths[0].name}, so they are not one movie."
            )
    starts = np.cumsum([0, *(part.shape[0] for part in parts)]).tolist()

    def read(start: int, stop: int) -> np.ndarray:
        spans = zip(parts, starts, starts[1:], strict=False)
        return np.concatenate(
            [part.read(max(start - a, 0), min(stop, b) - a) for part, a, b in spans if a < stop and b > start]
        )

    joined = replace(first, shape=(starts[-1], *first.shape[1:]), read=read, times_s=None)
    # A saved note may count the frames of its own file.
    notes = {note: path.name for path, part in zip(paths[::-1], parts[::-1], strict=True) for note in part.notes}
    return replace(joined, notes=tuple(f"{name}: {note}" for note, name in notes.items()), table=_joined_table(parts))


def _joined_table(parts: Sequence[Recording]) -> dict[str, np.ndarray]:
    """The columns that all the files have, with each file's particles numbered after those of the last."""
    columns = {
        name: [part.table[name] for part in parts]
        for name in ("particles", "movie_frames")
        if all(name in part.table for part in parts)
    }
    if particles := columns.get("particles"):
        firsts = np.cumsum([0, *(numbers.max() + 1 for numbers in particles)])
        columns["particles"] = [numbers + first for numbers, first in zip(particles, firsts, strict=False)]
    if any("left_out" in part.table for part in parts):
        columns["left_out"] = [part.table.get("left_out", np.full(part.shape[0], "")) for part in parts]
    return {name: np.concatenate(pieces) for name, pieces in columns.items()}
