"""GROMACS XTC files. Unpacking them is most of a simulation's time, so it runs on all cores and stops early.

A frame stores whole-number coordinates in a stream of bits. An atom is three numbers packed into one, followed by a
run of neighbours stored as small steps. The stream can only be read from its start, but runs without a wanted atom
are stepped over, and reading stops at the last atom that is wanted, which usually leaves the water unread.
"""

import os
import struct
from pathlib import Path

import numba
import numpy as np
from numba.extending import register_jitable

from engine import limits
from engine.afm.structures.atoms import Coordinates
from engine.afm.structures.formats.unpacking import unpacked
from engine.errors import InputError
from engine.running.parallel import over_cores

_START = [
    ("magic", ">i4"),
    ("atoms", ">i4"),
    ("step", ">i4"),
    ("time", ">f4"),
    ("box", ">f4", (3, 3)),
    ("count", ">i4"),
]
_HEADER = np.dtype([*_START, ("precision", ">f4"), ("low", ">i4", 3), ("high", ">i4", 3), ("level", ">i4")])
_SIZE_FIELDS = {1995: struct.Struct(">I"), 2023: struct.Struct(">Q")}  # by magic number; it follows the header
_MOST_UNPACKED_ATOMS = 9
_MOST_BYTES_PER_ATOM = 13
_BYTES_AT_ONCE = 2**20
# The range of a step at each level, fixed by the format. Three steps of level n take n bits.
_FIRST_LEVEL = 9
_STEP_RANGES = np.array(
    [1] * _FIRST_LEVEL
    + [8, 10, 12, 16, 20, 25, 32, 40, 50, 64, 80, 101, 128, 161, 203, 256, 322, 406, 512, 645, 812, 1024, 1290, 1625]
    + [2048, 2580, 3250, 4096, 5060, 6501, 8192, 10321, 13003, 16384, 20642, 26007, 32768, 41285, 52015, 65536, 82570]
    + [104031, 131072, 165140, 208063, 262144, 330280, 416127, 524287, 660561, 832255, 1048576, 1321122, 1664510]
    + [2097152, 2642245, 3329021, 4194304, 5284491, 6658042, 8388607, 10568983, 13316085, 16777216]
)
_STEP_RECIPROCALS = 1 / _STEP_RANGES


class XtcFrames:
    def __init__(self, path: Path) -> None:
        self._path = path
        offsets, self.cut_short = [0], False
        with unpacked(path).open("rb", buffering=0) as file:
            end = os.fstat(file.fileno()).st_size
            identity = file.read(8)
            magic, self.atom_count = struct.unpack(">ii", identity.ljust(8, b"\0"))
            if magic not in _SIZE_FIELDS or self.atom_count < 1:
                raise InputError("it is not an XTC file.")
            size_field = _SIZE_FIELDS[magic]
            self._plain = self.atom_count <= _MOST_UNPACKED_ATOMS
            self._header_bytes = np.dtype(_START).itemsize if self._plain else _HEADER.itemsize + size_field.size
            while offsets[-1] < end:
                file.seek(offsets[-1])
                header = file.read(self._header_bytes).ljust(self._header_bytes, b"\xff")
                size = 12 * self.atom_count if self._plain else size_field.unpack_from(header, _HEADER.itemsize)[0]
                stop = offsets[-1] + self._header_bytes + -(-size // 4) * 4
                if not header.startswith(identity) or stop > end:
                    longest = self._header_bytes + _MOST_BYTES_PER_ATOM * self.atom_count
                    if len(offsets) == 1 or end - offsets[-1] > longest:
                        raise InputError(f"frame {len(offsets):,} is cut short or damaged.")
                    self.cut_short = True
                    break
                offsets.append(stop)
                limits.FRAMES.check(len(offsets) - 1)
        self._offsets = np.array(offsets)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def read(self, frames: np.ndarray, atoms: np.ndarray) -> Coordinates:
        positions = np.empty((len(frames), len(atoms), 3), np.float32)
        headers = np.zeros(len(frames), _HEADER)
        slots = np.full(atoms[-1] + 1, -1)
        slots[atoms] = np.arange(len(atoms))
        next_wanted = np.repeat(atoms, np.diff(atoms, prepend=-1))
        starts, source = self._offsets[frames], unpacked(self._path)
        needed = _MOST_BYTES_PER_ATOM * (len(slots) + 10)
        sizes = np.minimum(self._offsets[frames + 1] - starts - self._header_bytes, needed)
        header_bytes = headers.view(np.uint8).reshape(len(frames), -1)[:, : self._header_bytes]

        def read_run(start: int, stop: int) -> None:
            # The spare words let the kernel check its place once per run of atoms, not at every read.
            streams = np.zeros((stop - start, sizes[start:stop].max() // 8 + 20), ">u8")
            with source.open("rb", buffering=0) as file:
                for row, stream in enumerate(streams.view(np.uint8), start):
                    file.seek(starts[row])
                    header_bytes[row] = np.frombuffer(file.read(self._header_bytes), np.uint8)[: _HEADER.itemsize]
                    file.readinto(stream[: sizes[row]].data)
            if self._plain:
                positions[start:stop] = streams.view(">f4")[:, : 3 * len(slots)].reshape(stop - start, -1, 3)[:, atoms]
                return
            terms = _terms(headers[start:stop], sizes[start:stop])
            with np.errstate(all="ignore"):
                units = 1 / headers["precision"][start:stop].astype(np.float32)
            done = _unpack(streams.astype(np.uint64), terms, units, slots, next_wanted, positions[start:stop])
            if start + done < stop:
                raise InputError(f"frame {frames[start + done] + 1:,} is damaged.")

        over_cores(read_run, len(frames), chunk=max(1, _BYTES_AT_ONCE // max(sizes.max(), 1)))
        return Coordinates(positions, headers["box"].astype(float), headers["time"].astype(float))


def open_trajectory(path: Path, atom_count: int) -> XtcFrames:
    return XtcFrames(path)


def _terms(headers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each frame: its lowest corner, its ranges, the bits of an atom, its first level and the bits in its stream.

    An atom's three numbers share their bits (x's column; the other two are zero) unless a range is over 24 bits.
    """
    low = headers["low"].astype(np.int64)
    ranges = np.maximum(headers["high"] - low + 1, 1)
    bits = [
        (x.bit_length(), y.bit_length(), z.bit_length()) if (x | y | z) >> 24 else ((x * y * z).bit_length(), 0, 0)
        for x, y, z in ranges.tolist()
    ]
    return np.column_stack([low, ranges, bits, headers["level"], 8 * sizes]).astype(np.int64)


@register_jitable
def _bits(stream: np.ndarray, at: int, count: int) -> int:
    """The `count` bits (1 to 63) that start at bit `at`."""
    word, shift, one = np.uint64(at >> 6), np.uint64(at & 63), np.uint64(1)
    window = stream[word] << shift | stream[word + one] >> one >> (np.uint64(63) - shift)
    return np.int64(window >> np.uint64(64 - count))  # type: ignore[return-value]


@register_jitable
def _number(stream: np.ndarray, at: int, count: int) -> int:
    """A number of up to 56 bits that is stored lowest byte first, with the odd bits last."""
    whole, odd = count & ~7, count & 7
    bits = _bits(stream, at, count)
    value = (bits >> odd) << (56 - whole)
    value = (
        (value >> 48 & 0xFF)
        | (value >> 32 & 0xFF00)
        | (value >> 16 & 0xFF0000)
        | (value & 0xFF000000)
        | (value << 16 & 0xFF00000000)
        | (value << 32 & 0xFF0000000000)
        | (value << 48 & 0xFF000000000000)
    )
    return value | (bits & ((1 << odd) - 1)) << whole


@register_jitable
def _triple(
    stream: np.ndarray, at: int, count: int, range_y: int, range_z: int, per_y: float, per_z: float
) -> tuple[int, int, int]:
    """Three numbers that were packed as (x * range_y + y) * range_z + z."""
    if count <= 48:  # exact in floating point, where multiplying is several times quicker than dividing
        packed = _number(stream, at, count)
        rest, x = int((packed + 0.5) * per_z), int((packed + 0.5) * (per_y * per_z))
        return x, rest - x * range_y, packed - rest * range_z
    high = _number(stream, at + 32, count - 32)
    low = (high % range_z) << 32 | _number(stream, at, 32)
    rest = (high // range_z) << 32 | low // range_z
    return rest // range_y, rest % range_y, low % range_z


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _unpack(
    streams: np.ndarray,
    terms: np.ndarray,
    units: np.ndarray,
    slots: np.ndarray,
    next_wanted: np.ndarray,
    out: np.ndarray,
) -> int:
    """Put each atom that has a slot into `out`; returns how many frames were sound."""
    for frame in range(len(streams)):
        stream, unit = streams[frame], units[frame]
        low_x, low_y, low_z, _, range_y, range_z, bits_x, bits_y, bits_z, level, end = terms[frame]
        per_y, per_z = 1 / range_y, 1 / range_z
        at = atom = run = 0
        while atom < len(slots):
            if at > end or not _FIRST_LEVEL <= level < len(_STEP_RANGES):
                return frame
            first, at = at, at + bits_x + bits_y + bits_z + 1
            flag, change = _bits(stream, at - 1, 6), 0
            if flag >= 32:  # a new length for this and later runs, and a change of level after it
                run, change = (flag - 32) // 3, (flag - 32) % 3 - 1
                at += 5
            if next_wanted[atom] > atom + run:
                at, atom, level = at + run * level, atom + run + 1, level + change
                continue
            if bits_y == 0:
                x, y, z = _triple(stream, first, bits_x, range_y, range_z, per_y, per_z)
            else:
                x, y = _bits(stream, first, bits_x), _bits(stream, first + bits_x, bits_y)
                z = _bits(stream, first + bits_x + bits_y, bits_z)
            x, y, z = x + low_x, y + low_y, z + low_z
            size, per_size = _STEP_RANGES[level], _STEP_RECIPROCALS[level]
            for member in range(run + 1):
                if member > 0:
                    step_x, step_y, step_z = _triple(stream, at, level, size, size, per_size, per_size)
                    x, y, z = x + step_x - (size >> 1), y + step_y - (size >> 1), z + step_z - (size >> 1)
                    at += level
                # The first two of a run are stored swapped, which suits water.
                index = atom + (member ^ 1 if run > 0 and member < 2 else member)
                if index < len(slots) and slots[index] >= 0:
                    slot = np.uint64(slots[index])
                    out[frame, slot, 0] = np.float32(x) * unit
                    out[frame, slot, 1] = np.float32(y) * unit
                    out[frame, slot, 2] = np.float32(z) * unit
            atom += run + 1
            level += change
        if at > end:
            return frame
    return len(streams)
