"""Where the whole frames end in a trajectory that MDAnalysis reads. A run that is killed leaves part of one more."""

import codecs
import math
import re
import struct
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from engine import limits
from engine.afm.structures.formats.columns import mapped
from engine.afm.structures.formats.sizes import count_lines
from engine.afm.structures.formats.unpacking import ending_of, mended
from engine.errors import InputError

_TAIL_BYTES = 2**10
_MOST_FRAMES_IN_A_BLOCK = 100  # a TNG file stores frames in sets, and loses a whole one
_TRZ_HEADER_BYTES, _TRZ_FIXED_BYTES = 100, 232
_NETCDF_VALUE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8}  # by type number


def without_bom(path: Path) -> Path:
    with path.open("rb") as file:
        marked = file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
    return mended(path, b"", range(len(codecs.BOM_UTF8), path.stat().st_size)) if marked else path


def trimmed(path: Path) -> Path:
    """The plain file or, where its reader cannot open one that is cut short, a copy of its whole frames."""
    trim = _TRIMMERS.get(ending_of(path))
    return path if trim is None else trim(path)


def whole_frames(path: Path, reader: Any) -> tuple[int, bool]:
    """How many frames of the reader's are whole, and whether part of another follows them."""
    ending, atoms = ending_of(path), reader.n_atoms
    if ending in (".dcd", ".lammps"):
        file = reader._file
        return len(reader), bool((path.stat().st_size - file._header_size - file._firstframesize) % file._framesize)
    if ending in (".mol2", ".tng"):
        frames = _last_readable(reader) + 1
        return frames, frames < len(reader)
    if ending not in _LINES_OF_A_FRAME:
        return len(reader), False
    title, per_frame = _LINES_OF_A_FRAME[ending](atoms, int(getattr(reader, "periodic", False)))
    lines, blank, last_is_cut = count_lines(path) - title, *_tail(path, per_frame)
    frames, spare = divmod(lines - blank - last_is_cut, per_frame)
    limits.FRAMES.check(frames)
    if frames == 0:
        raise InputError("its first frame is cut short.")
    return min(frames, len(reader)), bool(spare or last_is_cut)


def _last_readable(reader: Any) -> int:
    for frame in range(len(reader))[: -_MOST_FRAMES_IN_A_BLOCK - 2 : -1]:
        with suppress(Exception):  # its readers raise every kind
            reader[frame]
            return frame
    raise InputError("its last frames are damaged.")


def _tail(path: Path, lines_per_frame: int) -> tuple[int, bool]:
    """The number of blank lines at the end, and whether the last line stops within its numbers."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        tail = file.read()
    text = tail.rstrip()
    if endings := tail[len(text) :].count(b"\n"):
        return endings - tail.endswith(b"\n"), False
    with path.open("rb") as file:
        lines = deque(file, maxlen=lines_per_frame + 1)
    if count_lines(path) < 2 * lines_per_frame:  # a lone structure was typed or exported, not killed
        return 0, False
    before, last = lines[0].split(), lines[-1].split()  # the same line of the last two frames
    decimals = [len(words[-1].partition(b".")[2]) if words else 0 for words in (before, last)]
    return 0, len(last) < len(before) or decimals[1] < decimals[0]


def _trim_trz(path: Path) -> Path:
    """Each frame has a fixed part, and a Fortran record for each axis of positions, velocities and perhaps forces."""
    with path.open("rb") as file:
        kind, atoms = struct.unpack("<92xi4x12xi", file.read(_TRZ_HEADER_BYTES + 16))
    frame_bytes = _TRZ_FIXED_BYTES + (9 if kind == 20 else 6) * (4 * abs(atoms) + 8)
    spare = (path.stat().st_size - _TRZ_HEADER_BYTES) % frame_bytes
    return mended(path, b"", range(path.stat().st_size - spare)) if spare else path


def _trim_trc(path: Path) -> Path:
    """Frames are blocks that close with END, which the reader would wait for without end."""
    with mapped(path) as content:
        blocks = [(own[1], own.start()) for own in re.finditer(rb"(?m)^ *(TIMESTEP|POSITIONRED|GENBOX)\s", content)]
        end = content.rfind(b"\nEND") + len(b"\nEND")
        closed = not content[end : end + _TAIL_BYTES].strip()
    starts = [start for name, start in blocks if name == blocks[0][0]]
    limits.FRAMES.check(len(starts))
    if len(starts) > 1 and all(name != b"GENBOX" for name, _ in blocks):  # the reader would give the last frame for all
        raise InputError("its frames have no GENBOX blocks, without which they cannot be told apart.")
    last_is_whole = bool(starts) and len(blocks) % len(starts) == 0 and end > blocks[-1][1]
    if not last_is_whole and len(starts) < 2:
        raise InputError("its first frame is cut short.")
    return path if last_is_whole and closed else mended(path, b"", range(end if last_is_whole else starts[-1]))


def _trim_netcdf(path: Path) -> Path:
    """The header counts records, which are frames, and gives each variable's place and its size in a record."""
    with path.open("rb") as file:
        if file.read(4) != b"CDF\x02":
            return path
        stated, lengths, places = _integer(file), [], []
        for _ in _entries(file):
            lengths.append(_integer(file))
        _skip_attributes(file)
        for _ in _entries(file):
            dimensions = [lengths[_integer(file)] for _ in range(_integer(file))]
            _skip_attributes(file)
            size, start = struct.unpack(">4xIQ", file.read(16))
            if dimensions[:1] == [0]:
                places.append((start, size))
    start, record_bytes = min(places)[0], sum(size for _, size in places)
    frames = (path.stat().st_size - start) // record_bytes
    if frames < 1:
        raise InputError("its first frame is cut short.")
    if frames >= stated:
        return path
    return mended(path, struct.pack(">4sI", b"CDF\x02", frames), range(8, start + frames * record_bytes))


def _integer(file: IO[bytes]) -> int:
    return int(struct.unpack(">I", file.read(4))[0])


def _entries(file: IO[bytes]) -> Iterator[int]:
    """Steps through one of a NetCDF header's lists, to just after each entry's name."""
    file.seek(4, 1)
    for _ in range(_integer(file)):
        yield file.seek(-(-_integer(file) // 4) * 4, 1)


def _skip_attributes(file: IO[bytes]) -> None:
    for _ in _entries(file):
        file.seek(-(-_NETCDF_VALUE_BYTES[_integer(file)] * _integer(file) // 4) * 4, 1)


_TRIMMERS: dict[str, Callable[[Path], Path]] = {
    ".trz": _trim_trz,
    ".trc": _trim_trc,
    **dict.fromkeys((".nc", ".ncdf", ".netcdf"), _trim_netcdf),
}
# From the numbers of atoms and of box lines: the lines before the first frame, and those of each.
_LINES_OF_A_FRAME: dict[str, Callable[[int, int], tuple[int, int]]] = {
    ".xyz": lambda atoms, box: (0, atoms + 2),
    **dict.fromkeys((".txyz", ".arc"), lambda atoms, box: (0, atoms + 1 + box)),
    **dict.fromkeys((".lammpsdump", ".lammpstrj"), lambda atoms, box: (0, atoms + 9)),
    **dict.fromkeys((".trj", ".mdcrd", ".crdbox"), lambda atoms, box: (1, math.ceil(3 * atoms / 10) + box)),
}
