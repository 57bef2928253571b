"""The scan on a CPU: quarter the image again and again, dropping the atoms that cannot show in each part.

First go the atoms so deep under a neighbour that the tip cannot touch them at any pixel. For the rest, an atom's
contact surface is concave. So over a rectangle it lies under its own tangent plane and over the plane through its
corners, and an atom whose tangent plane is under another atom's corner plane is hidden there. Only hidden atoms are
dropped, so the result is that of trying every atom at every pixel.

The lists of atoms lie one after another in `lists`, whose rows are x, y, z less the tip's radius, the sum of the radii,
and two of working space. Each list ends in a SIMD vector of atoms far underground, so that no loop needs a special last
step.
"""

import math

import numba
import numpy as np
from numba.extending import register_jitable

from engine.afm.scanning.contact import Cone, contact
from engine.running.simd import (
    TILE,
    TILE_ROWS,
    WIDTH,
    Vector,
    count_true,
    first,
    largest,
    load,
    load_axis,
    load_fours,
    load_tile,
    packed,
    spread,
    store,
    store_tile,
    where,
)

FARTHEST_NM = 1e9
_UNDERGROUND = -1e30
_MARGIN = 1e-3  # nm; keeps an atom that rounding alone would hide
_WORTH_SPLITTING = 3000  # atoms times pixels
_FEW_ATOMS = 3
_WORTH_THINNING = 128  # atoms
COLUMN_NM = 0.45

Box = tuple[int, int, int, int]  # first row, end row, first column, end column


@numba.njit(cache=True, nogil=True, _nrt=False)
def scan_region(
    positions: np.ndarray,
    radii: np.ndarray,
    terms: np.ndarray,
    xs: np.ndarray,
    ys: np.ndarray,
    top: int,
    left: int,
    block: int,
    lists: np.ndarray,
    pending: np.ndarray,
    highest: np.ndarray,
    heights: np.ndarray,
) -> bool:
    """Fill the part of `heights` that starts at (top, left); False if a position or radius is unusable.

    `terms` holds the tip's radius, its cone and an origin, from which `xs` and `ys` (each y four times) give the
    pixels. Atoms are taken `block` at a time. There are at least `WIDTH` atoms, 4 rows and 4 columns.
    """
    cone = terms[1], terms[2], terms[3]
    rows, cols, stride = len(ys) // TILE, len(xs), heights.shape[2]
    for frame in range(len(positions)):
        corner = (frame * heights.shape[1] + top) * stride + left
        for row in range(0, rows, TILE_ROWS):
            for col in range(0, cols, TILE):
                at = corner + min(row, rows - TILE_ROWS) * stride + min(col, cols - TILE)
                store_tile(heights, at, stride, spread(0))
        for column in range(0, highest.size if len(radii) > _WORTH_THINNING else 0, WIDTH):
            store(highest, column, spread(_UNDERGROUND))
        for start in range(0, len(radii), block):
            count = _gather(positions, frame, radii, start, min(start + block, len(radii)), terms, lists)
            if count < 0:
                return False
            if count > _WORTH_THINNING:
                count = _drop_buried(lists, count, highest, start == 0, cone)
            waiting = _push(pending, 0, (0, rows, 0, cols), 0, count)
            while waiting:
                waiting -= 1
                box = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2], pending[waiting, 3]
                at, count = pending[waiting, 4], pending[waiting, 5]
                end = at + (count + 2 * WIDTH - 1) // WIDTH * WIDTH
                count = _keep_visible(lists, at, count, end, xs, ys, box, cone)
                tall, wide = box[1] - box[0], box[3] - box[2]
                if count <= _FEW_ATOMS or count * tall * wide < _WORTH_SPLITTING or max(tall, wide) <= TILE:
                    _paint(lists, end, count, xs, ys, box, cone, heights, corner)
                    continue
                row_step, col_step = _half(tall, wide), _half(wide, tall)
                for row in range(box[0], box[1], row_step):
                    for col in range(box[2], box[3], col_step):
                        part = row, min(row + row_step, box[1]), col, min(col + col_step, box[3])
                        waiting = _push(pending, waiting, part, end, count)
    return True


@register_jitable
def _half(side: int, other_side: int) -> int:
    """Where to cut a side, in whole tiles. A box's short side is left whole."""
    return side if 2 * side <= other_side else (side + 2 * TILE - 1) // (2 * TILE) * TILE


@register_jitable(forceinline=True)
def _push(pending: np.ndarray, waiting: int, box: Box, at: int, count: int) -> int:
    pending[waiting, 0], pending[waiting, 1], pending[waiting, 2], pending[waiting, 3] = box
    pending[waiting, 4], pending[waiting, 5] = at, count
    return waiting + 1


@register_jitable(forceinline=True)
def _atoms(lists: np.ndarray, at: int) -> Vector:
    row = lists.shape[1]
    return load(lists, at), load(lists, row + at), load(lists, 2 * row + at), load(lists, 3 * row + at)


@register_jitable(forceinline=True)
def _append(lists: np.ndarray, at: int, atoms: Vector, keep: Vector) -> int:
    row = lists.shape[1]
    store(lists, at, packed(atoms[0], keep))
    store(lists, row + at, packed(atoms[1], keep))
    store(lists, 2 * row + at, packed(atoms[2], keep))
    store(lists, 3 * row + at, packed(atoms[3], keep))
    return at + count_true(keep)


@register_jitable(forceinline=True)
def _close(lists: np.ndarray, at: int) -> None:
    zero = spread(0)
    _append(lists, at, (zero, zero, spread(_UNDERGROUND), zero), zero >= zero)


@register_jitable(forceinline=True)
def _gather(
    positions: np.ndarray, frame: int, radii: np.ndarray, start: int, stop: int, terms: np.ndarray, lists: np.ndarray
) -> int:
    """Start `lists` with the atoms above the support; returns their number, or -1 if any atom is unusable."""
    tip_radius, origin_x, origin_y = terms[0], terms[4], terms[5]
    end = unusable = 0
    for step in range(start, stop, WIDTH):
        atom = min(step, len(radii) - WIDTH)  # the last few overlap those before; a repeated atom changes nothing
        at = 3 * (frame * len(radii) + atom)
        x, y = load_axis(positions, at, 0, origin_x), load_axis(positions, at, 1, origin_y)
        z, radius = load_axis(positions, at, 2, 0), load(radii, atom)
        unusable += WIDTH - count_true((abs(x) + abs(y) + abs(z) + radius < FARTHEST_NM) & (radius >= 0))
        end = _append(lists, end, (x, y, z - tip_radius, radius + tip_radius), z > 0)
    _close(lists, end)
    return -1 if unusable else end


@register_jitable(forceinline=True)
def _drop_buried(lists: np.ndarray, count: int, highest: np.ndarray, is_first: bool, cone: Cone) -> int:
    """Drop from the first list each atom that the highest of its column hides everywhere; returns the number left.

    The highest holds an atom of the lower one's size, `depth` above it. If that one's footprint covers the lower
    one's, it does so at every height of the tip. Columns far apart share a row of `highest`, which only drops fewer.
    """
    columns, side = 4 * lists.shape[1], round(math.sqrt(len(highest)))
    for step in range(0, count, WIDTH):
        x, y, _, _ = _atoms(lists, step)
        store(lists, columns + step, _column(y, side) * side + _column(x, side))
    # While the columns fill, the branch below could not be foreseen. After this it is taken once for each.
    for atom in range(np.uintp(count if is_first else 0)):
        column = np.uintp(np.intp(lists[4, atom]))
        highest[column, 2] = max(highest[column, 2], lists[2, atom])
    for atom in range(np.uintp(count)):
        column = np.uintp(np.intp(lists[4, atom]))
        if lists[2, atom] >= highest[column, 2]:
            for field in range(4):
                highest[column, field] = lists[field, atom]
    end = 0
    for step in range(0, count, WIDTH):
        atoms, top = _atoms(lists, step), load_fours(highest, 0, 4, load(lists, columns + step), spread(0))
        dx, dy, wider = atoms[0] - top[0], atoms[1] - top[1], atoms[3] - top[3]
        depth = top[2] - atoms[2] - max(wider, wider * cone[0])
        spare = _footprint(atoms[2] + depth, atoms[3], cone) - _footprint(atoms[2], atoms[3], cone)
        end = _append(lists, end, atoms, (depth < _MARGIN) | (dx * dx + dy * dy > spare * spare))
    _close(lists, end)
    return end


@register_jitable(forceinline=True)
def _footprint(z: Vector, radius: Vector, cone: Cone) -> Vector:
    """How far sideways an atom lifts the tip off the support: `Tip.reach_nm` on lanes."""
    on_sphere = max(min(z, radius * (-1 / cone[0])), 0 - radius)
    return math.sqrt((radius - on_sphere) * (radius + on_sphere)) + max(z - on_sphere, 0) * math.sqrt(cone[1])


@register_jitable(forceinline=True)
def _column(position: Vector, side: int) -> Vector:
    number = math.floor(position * (1 / COLUMN_NM))
    return number - math.floor(number * (1 / side)) * side


@register_jitable(forceinline=True)
def _keep_visible(
    lists: np.ndarray, at: int, count: int, target: int, xs: np.ndarray, ys: np.ndarray, box: Box, cone: Cone
) -> int:
    """Copy to `target` the atoms of the list at `at` that may show in the box; returns their number."""
    row = lists.shape[1]
    west, east = spread(xs[box[2]]), spread(xs[box[3] - 1])
    south, north = spread(ys[TILE * box[0]]), spread(ys[TILE * box[1] - 1])
    centre_x, centre_y = (west + east) * 0.5, (south + north) * 0.5
    half_x, half_y = east - centre_x, north - centre_y

    # Each lane keeps the atom that is highest at the centre, of those that it sees.
    x, y, z, radius = _atoms(lists, at)
    best = spread(_UNDERGROUND)
    for step in range(0, count, WIDTH):
        atoms = _atoms(lists, at + step)
        lift, run = contact(centre_x - atoms[0], centre_y - atoms[1], atoms[3], cone)
        height = atoms[2] + lift
        store(lists, 4 * row + step, height)
        store(lists, 5 * row + step, run)
        better = height > best
        x, y, z = where(better, atoms[0], x), where(better, atoms[1], y), where(better, atoms[2], z)
        radius, best = where(better, atoms[3], radius), where(better, height, best)

    # The surface is over the support, and over the highest of those atoms' corner planes.
    sw, se = contact(west - x, south - y, radius, cone)[0], contact(east - x, south - y, radius, cone)[0]
    nw, ne = contact(west - x, north - y, radius, cone)[0], contact(east - x, north - y, radius, cone)[0]
    levels = z + min(sw + ne, se + nw) * 0.5
    level = spread(largest(levels))
    rise_x = spread(first(packed((se + ne - sw - nw) * 0.25, levels >= level)))
    rise_y = spread(first(packed((nw + ne - sw - se) * 0.25, levels >= level)))
    level = level - _MARGIN * (1 + abs(level))

    end = target
    for step in range(0, count, WIDTH):
        atoms = _atoms(lists, at + step)
        height, run = load(lists, 4 * row + step), load(lists, 5 * row + step)
        dx, dy = atoms[0] - centre_x, atoms[1] - centre_y
        tilt = abs(dx * half_x - rise_x * run) + abs(dy * half_y - rise_y * run)
        over_support = abs(dx) * half_x + abs(dy) * half_y >= (-_MARGIN - height) * run
        end = _append(lists, end, atoms, over_support & (tilt >= (level - height) * run))
    _close(lists, end)
    return end - target


@register_jitable(forceinline=True)
def _paint(
    lists: np.ndarray,
    at: int,
    count: int,
    xs: np.ndarray,
    ys: np.ndarray,
    box: Box,
    cone: Cone,
    heights: np.ndarray,
    corner: int,
) -> None:
    """Try every atom of a list at every pixel of the box, a square of `TILE` pixels at a time.

    Eight lanes take a square as a lower and an upper half. For sixteen the two are one, and LLVM merges them.
    """
    stride, rise = heights.shape[2], TILE - TILE_ROWS
    for row_step in range(box[0], box[1] if count else 0, TILE):
        row = min(row_step, len(ys) // TILE - TILE)  # the last square overlaps the one before
        lower_y, upper_y = load(ys, TILE * row), load(ys, TILE * (row + rise))
        for col_step in range(box[2], box[3], TILE):
            col = min(col_step, len(xs) - TILE)
            x, start = load_tile(xs, col, 0), corner + row * stride + col
            lower, upper = load_tile(heights, start, stride), load_tile(heights, start + rise * stride, stride)
            for atom in range(np.uintp(at), np.uintp(at + count)):
                dx, y, z, radius = x - lists[0, atom], lists[1, atom], lists[2, atom], spread(lists[3, atom])
                lower = max(lower, z + contact(dx, lower_y - y, radius, cone)[0])
                upper = max(upper, z + contact(dx, upper_y - y, radius, cone)[0])
            store_tile(heights, start, stride, lower)
            store_tile(heights, start + rise * stride, stride, upper)
