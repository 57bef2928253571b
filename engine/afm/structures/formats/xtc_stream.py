"""Unpacking the coordinates of XTC frames.

A frame stores whole numbers in a stream of bits. An atom is three numbers packed into one, followed by a flag and a run
of neighbours stored as small steps. The stream can only be followed from its start, and each flag waits on the one
before. So the flags of several frames are followed side by side, and only the runs with a wanted atom are unpacked.

A cursor is one number that holds a run's first bit, its first atom, and the state: the steps' level and the length of
the run before. Passing a run adds an entry of `_MOVES` to it.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from engine.afm.structures.formats.xtc_triples import MOST_EXACT_BITS, added, digits, packings, put, triple

SIDE_BY_SIDE = 6  # frames; enough to keep a core busy
SPARE_BYTES = 128  # after each stream, so that the place is checked once for a run and not at every read

# The range of a step at each level, fixed by the format. Three steps of level n take n bits.
_FIRST_LEVEL = 9
_STEP_RANGES = np.array(
    [1] * _FIRST_LEVEL
    + [8, 10, 12, 16, 20, 25, 32, 40, 50, 64, 80, 101, 128, 161, 203, 256, 322, 406, 512, 645, 812, 1024, 1290, 1625]
    + [2048, 2580, 3250, 4096, 5060, 6501, 8192, 10321, 13003, 16384, 20642, 26007, 32768, 41285, 52015, 65536, 82570]
    + [104031, 131072, 165140, 208063, 262144, 330280, 416127, 524287, 660561, 832255, 1048576, 1321122, 1664510]
    + [2097152, 2642245, 3329021, 4194304, 5284491, 6658042, 8388607, 10568983, 13316085, 16777216]
)
_STEP_PACKINGS = packings(_STEP_RANGES, _STEP_RANGES, -(_STEP_RANGES[:, None] // 2))
_LEVELS, _RUN_LENGTHS = len(_STEP_RANGES), 11
_FLAGS = 64  # six bits. If the first is 0, it is the only one, and the length and the level stay as they were
# Where a cursor's fields start. They have room for 8 million atoms, which is more than `limits.ATOMS`.
_ATOM, _BIT = 10, 33
_STATE_MASK, _ATOM_MASK = 2**_ATOM - 1, 2 ** (_BIT - _ATOM) - 1
_RUNS_AT_ONCE = 256


def _moves() -> np.ndarray:
    """For each level, length and flag. A level that cannot be becomes 0 and stays so, which marks the frame damaged."""
    level, before, flag = np.ogrid[:_LEVELS, :_RUN_LENGTHS, -_FLAGS // 2 : _FLAGS // 2]
    run, following = np.where(flag < 0, before, flag // 3), level + np.where(flag < 0, 0, flag % 3 - 1)
    following = np.where((level >= _FIRST_LEVEL) & (following >= _FIRST_LEVEL) & (following < _LEVELS), following, 0)
    bits = np.where(flag < 0, 1, 6) + run * level
    return ((bits << _BIT) + (run + 1 << _ATOM) + (following - level) * _RUN_LENGTHS + run - before).ravel()


_MOVES = _moves()


class Wanted(NamedTuple):
    """The `atoms`, and how many of them come `before` each atom of the file, up to one past the last."""

    atoms: np.ndarray
    before: np.ndarray

    @classmethod
    def of(cls, atoms: np.ndarray) -> "Wanted":
        gaps = np.diff(atoms, prepend=-1, append=atoms[-1] + 1)
        return cls(atoms.astype(np.int32), np.arange(len(gaps), dtype=np.int32).repeat(gaps))


def unpack(
    streams: np.ndarray, headers: np.ndarray, start: int, sizes: np.ndarray, wanted: Wanted, out: np.ndarray
) -> int:
    """Fill `out` from the bytes `start` to `sizes` of each row; returns how many frames come before a damaged one."""
    low = headers["low"].astype(np.int64)
    ranges = np.maximum(headers["high"] - low + 1, 1).tolist()
    # An atom's three numbers share their bits unless a range is over 24 bits.
    bits = [
        (x.bit_length(), y.bit_length(), z.bit_length()) if (x | y | z) >> 24 else ((x * y * z).bit_length(), 0, 0)
        for x, y, z in ranges
    ]
    terms = np.column_stack([bits, 8 * sizes]).astype(np.int64)
    levels = headers["level"].astype(np.int64)
    cursors = np.where((levels >= _FIRST_LEVEL) & (levels < _LEVELS), levels * _RUN_LENGTHS, 0) + (8 * start << _BIT)
    with np.errstate(all="ignore"):
        units = 1 / headers["precision"].astype(np.float32)
    _, range_y, range_z = np.array(ranges).T
    # The levels' rows come first, and then the frames'.
    table = np.concatenate([_STEP_PACKINGS, packings(range_y, range_z, low)])
    room = (np.empty(size, np.int64) for size in ((_RUNS_AT_ONCE + 1) * SIDE_BY_SIDE, 3 * SIDE_BY_SIDE, _RUNS_AT_ONCE))
    return _unpack(streams, terms, table, units, cursors, _MOVES, *wanted, *room, out)


@intrinsic
def _eight_bytes(_: Any, array: Any, at: Any) -> Any:
    """As they lie in memory from byte `at` of a contiguous array, the first being the lowest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        return builder.load(builder.bitcast(first, ir.IntType(64).as_pointer()), align=1, typ=ir.IntType(64))

    return types.uint64(array, types.intp), emit


@intrinsic
def _reversed_bytes(_: Any, number: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, signature, args: builder.bswap(args[0])


@register_jitable(forceinline=True)
def _window(streams: np.ndarray, at: int) -> np.uint64:
    """At least 57 bits from bit `at` on, the first being the highest."""
    return _reversed_bytes(_eight_bytes(streams, at >> 3)) << np.uint64(at & 7)


@register_jitable(forceinline=True)
def _bits(streams: np.ndarray, at: int, count: int) -> Any:
    return np.int64(_window(streams, at) >> np.uint64(64 - count))


@register_jitable(forceinline=True)
def _number(streams: np.ndarray, at: int, count: int) -> Any:
    """A number of up to 56 bits that is stored lowest byte first, with the odd bits last."""
    whole, odd = count & ~7, count & 7
    value = np.int64(_reversed_bytes(_window(streams, at)))
    return value & (1 << whole) - 1 | (value >> whole & 0xFF) >> 8 - odd << whole


@register_jitable(forceinline=True)
def _packed(streams: np.ndarray, at: int, count: int, table: np.ndarray, row: int) -> Any:
    """Three numbers that share `count` bits."""
    if count <= MOST_EXACT_BITS:
        return digits(_number(streams, at, count), table, row)
    range_y, range_z = np.int64(table[row, 1, 1]), np.int64(table[row, 1, 2])
    high = _number(streams, at + 32, count - 32)
    low = (high % range_z) << 32 | _number(streams, at, 32)
    rest = (high // range_z) << 32 | low // range_z
    return _from_lows(rest // range_y, rest % range_y, low % range_z, table, row)


@register_jitable(forceinline=True)
def _from_lows(x: int, y: int, z: int, table: np.ndarray, row: int) -> Any:
    return triple(x + table[row, 2, 0], y + table[row, 2, 1], z + table[row, 2, 2])


@numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def _unpack(
    streams: np.ndarray,
    terms: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    cursors: np.ndarray,
    moves: np.ndarray,
    atoms: np.ndarray,
    before: np.ndarray,
    trail: np.ndarray,
    lanes: np.ndarray,
    chosen: np.ndarray,
    out: np.ndarray,
) -> int:
    """`SIDE_BY_SIDE` frames at a time. Spare lanes repeat the last, so that the inner loop has a fixed length."""
    sound, last = len(streams), len(before) - 1
    for first in range(0, len(streams), SIDE_BY_SIDE):
        for lane in range(SIDE_BY_SIDE):
            frame = min(first + lane, len(streams) - 1)
            trail[lane], lanes[3 * lane] = cursors[frame], terms[frame, 0] + terms[frame, 1] + terms[frame, 2] << _BIT
            lanes[3 * lane + 1], lanes[3 * lane + 2] = terms[frame, 3], 8 * streams.shape[1] * frame
        unfinished = True
        while unfinished:
            for step in range(_RUNS_AT_ONCE):
                for lane in range(SIDE_BY_SIDE):
                    cursor = trail[step * SIDE_BY_SIDE + lane] + lanes[3 * lane]  # past the run's first atom
                    at = min(cursor >> _BIT, lanes[3 * lane + 1]) + lanes[3 * lane + 2]
                    move = moves[np.uintp((cursor & _STATE_MASK) * _FLAGS + _bits(streams, at, 6))]
                    trail[(step + 1) * SIDE_BY_SIDE + lane] = cursor + move
            unfinished = False
            for lane in range(min(SIDE_BY_SIDE, sound - first)):
                if _atom_of(trail[lane]) >= last:
                    continue
                frame = first + lane
                if not _unpack_runs(
                    streams, frame, terms, table, units[frame], trail[lane:], atoms, before, chosen, out
                ):
                    sound = frame
                    break
                trail[lane] = trail[_RUNS_AT_ONCE * SIDE_BY_SIDE + lane]
                unfinished |= _atom_of(trail[lane]) < last
    return sound


@register_jitable(forceinline=True)
def _atom_of(cursor: int) -> int:
    return cursor >> _ATOM & _ATOM_MASK


@register_jitable(forceinline=True)
def _is_sound(cursor: int, after: int, end: int) -> bool:
    """Whether a run has a level, and ends within the stream. If so, all those before it do."""
    return after >> _BIT <= end and cursor & _STATE_MASK >= _RUN_LENGTHS


@register_jitable(error_model="numpy")
def _unpack_runs(
    streams: np.ndarray,
    frame: int,
    terms: np.ndarray,
    table: np.ndarray,
    unit: float,
    trail: np.ndarray,
    atoms: np.ndarray,
    before: np.ndarray,
    chosen: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Put the wanted atoms along a frame's trail into `out`; False if the frame is damaged.

    A run is unpacked up to its last wanted atom. One that is not wanted takes the place of the next that is.
    """
    bits_x, bits_y, bits_z, end = terms[frame, 0], terms[frame, 1], terms[frame, 2], terms[frame, 3]
    origin, target, row = frame * 8 * streams.shape[1], frame * out.shape[1] * 3, _LEVELS + frame
    count, passed = 0, before[np.uintp(_atom_of(trail[0]))]
    for step in range(0, _RUNS_AT_ONCE * SIDE_BY_SIDE, SIDE_BY_SIDE):  # no branch, as none could be foreseen
        reached = before[np.uintp(min(_atom_of(trail[np.uintp(step + SIDE_BY_SIDE)]), len(before) - 1))]
        chosen[np.uintp(count)] = step + (np.int64(reached) << 32)
        count, passed = count + (reached > passed), reached
    for index in range(count):
        place, last = np.uint32(chosen[index]), atoms[np.uintp((chosen[index] >> 32) - 1)]
        cursor, after = trail[place], trail[np.uintp(place + SIDE_BY_SIDE)]
        if not _is_sound(cursor, after, end):
            return False
        atom, at = _atom_of(cursor), origin + (cursor >> _BIT)
        if bits_y == 0:
            start = _packed(streams, at, bits_x, table, row)
        else:
            x, y = _bits(streams, at, bits_x), _bits(streams, at + bits_x, bits_y)
            start = _from_lows(x, y, _bits(streams, at + bits_x + bits_y, bits_z), table, row)
        run, level = _atom_of(after) - atom - 1, (cursor & _STATE_MASK) // _RUN_LENGTHS
        at, position = origin + (after >> _BIT) - run * level, start
        if run:  # the first two are stored swapped, which suits water
            position = added(position, _packed(streams, at, level, table, level))
        put(out, target + 3 * before[np.uintp(atom)], position, unit)
        if last > atom:
            put(out, target + 3 * before[np.uintp(atom + 1)], start, unit)
        for member in range(atom + 2, last + 1):
            at += level
            position = added(position, _packed(streams, at, level, table, level))
            put(out, target + 3 * before[np.uintp(member)], position, unit)
    final = trail[_RUNS_AT_ONCE * SIDE_BY_SIDE]
    return passed == len(atoms) or _is_sound(final, final, end)
