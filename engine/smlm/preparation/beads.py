"""Fiducial beads: spots that shine through most of a recording. They give the drift, and can then be removed."""

from dataclasses import dataclass

import numpy as np

from engine.smlm.field import Field
from engine.smlm.preparation.blinks import link_rows
from engine.smlm.preparation.jumps import SHORTEST_JUMP_NM

BEAD_RADIUS_NM = 200.0
_FEWEST_FRAMES = 30
_SHORTEST_TRACK = 5  # rows; shorter ones are mostly blinks
_SHORTEST_PIECE = 10  # rows; a molecule that lights up beside a bead seldom has as many, and must not take it over
FLICKER_FRAMES = 10  # a bead may be missing for so long within one piece


@dataclass(frozen=True)
class Bead:
    """One bead in one channel; `rows` are in frame order."""

    channel: int
    rows: np.ndarray

    def positions(self, field: Field) -> np.ndarray:
        return np.column_stack([field.table[axis].to_numpy(np.float64)[self.rows] for axis in "xy"])

    def centre(self, field: Field) -> np.ndarray:
        return np.asarray(np.median(self.positions(field), axis=0))


def steady_pieces(field: Field, tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of spots that shine on at one place, and for each the number of its piece of track."""
    rows = np.flatnonzero((np.bincount(tracks) >= _SHORTEST_TRACK)[tracks])
    pieces = link_rows(field, SHORTEST_JUMP_NM, FLICKER_FRAMES, rows)
    long = (np.bincount(pieces) >= _SHORTEST_PIECE)[pieces]
    return rows[long], pieces[long]


def find_beads(field: Field, rows: np.ndarray) -> list[Bead]:
    """Join the rows of steady pieces that resume at one place, and keep those seen in half their channel's frames."""
    frames = field.table["frame"].to_numpy()
    if len(rows) < _FEWEST_FRAMES:
        return []
    recording = int(frames.max()) - int(frames.min())
    joined = link_rows(field, BEAD_RADIUS_NM, max(10, recording // 10), rows)
    lengths = np.bincount(joined)
    needed = {channel: _frames_needed(frames[field.channels == channel]) for channel in np.unique(field.channels[rows])}
    long_enough = lengths[joined] >= min(needed.values())
    rows, joined = rows[long_enough], joined[long_enough]
    order = np.lexsort((frames[rows], joined))
    pieces = np.split(rows[order], np.flatnonzero(np.diff(joined[order])) + 1) if len(rows) else []
    beads = [Bead(int(field.channels[piece[0]]), piece) for piece in pieces]
    return sorted((bead for bead in beads if len(bead.rows) >= needed[bead.channel]), key=lambda bead: -len(bead.rows))


def _frames_needed(frames: np.ndarray) -> float:
    """Half of the frames in which a channel was recorded; a few strays from the other's turn do not count."""
    first, last = np.quantile(frames[:: 1 + len(frames) // 100_000], [0.01, 0.99])
    return float(max(_FEWEST_FRAMES, (last - first) / 2))


def near_beads(field: Field, beads: list[Bead]) -> np.ndarray:
    """A mask of the beads' rows and of everything around them, in any channel."""
    near = near_places(field, np.array([bead.centre(field) for bead in beads]))
    for bead in beads:
        near[bead.rows] = True
    return near


def bead_numbers(field: Field, beads: list[Bead], radius_nm: float) -> np.ndarray:
    """For each row, 0 or its bead's number from 1. Rows of its channel within this radius are a bead's dim flickers."""
    numbers = _nearest(
        field, np.array([bead.centre(field) for bead in beads]), radius_nm, [bead.channel for bead in beads]
    )
    for number, bead in enumerate(beads, 1):
        numbers[bead.rows] = number
    return numbers


def near_places(field: Field, centres_nm: np.ndarray) -> np.ndarray:
    """A mask of the rows within a bead's radius of any of these places."""
    return _nearest(field, centres_nm, BEAD_RADIUS_NM) > 0


def _nearest(field: Field, centres_nm: np.ndarray, radius_nm: float, channels: list[int] | None = None) -> np.ndarray:
    """For each row, 0 or the number of the nearest centre within the radius; with `channels`, in its own channel."""
    numbers = np.zeros(len(field), np.int32)
    if not len(centres_nm):
        return numbers
    from scipy.spatial import KDTree  # slow to load, and most fields have no beads

    def bands(positions: np.ndarray) -> np.ndarray:
        return np.floor(positions / radius_nm).astype(np.int64).astype(np.uint16)

    # Most rows are ruled out by x alone, ten times sooner than by the tree.
    crossed = np.zeros(2**16, bool)
    crossed[bands(centres_nm[:, :1] + radius_nm * np.linspace(-1, 1, 5))] = True
    apart_nm = 2 * radius_nm if channels else 0.0
    centres = KDTree(np.column_stack([centres_nm, np.multiply(channels or [0] * len(centres_nm), apart_nm)]))
    x, y = (field.table[axis].to_numpy() for axis in "xy")
    for start in range(0, len(field), step := 1_000_000):
        with np.errstate(invalid="ignore"):
            rows = start + np.flatnonzero(crossed[bands(x[start : start + step].astype(np.float64, copy=False))])
        points = np.column_stack([x[rows], y[rows], field.channels[rows] * apart_nm])
        numbers[rows] = (centres.query(points, distance_upper_bound=radius_nm)[1] + 1) % (len(centres_nm) + 1)
    return numbers
