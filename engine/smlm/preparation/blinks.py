"""Grouping the rows of one blink, which lasts a few frames, into one localisation."""

import math
from dataclasses import dataclass, replace

import numba
import numpy as np
import pandas as pd

from engine.smlm.field import Field
from engine.smlm.preparation.chains import link_tracks

_MERGED = {"x", "y", "z", "sigma", "p_value", "photons", "precision"}
_TRACK_BITS, _PARTS_OF_A_FRAME = 28, 2**12  # leaves room for the most rows and frames that a table may have


@dataclass(frozen=True)
class Blinks:
    """Mean positions (blink, 2), mean frames, channels, and frames from first to last."""

    xy: np.ndarray
    frames: np.ndarray
    channels: np.ndarray
    spans: np.ndarray

    def __len__(self) -> int:
        return len(self.frames)

    def take(self, rows: np.ndarray | slice) -> "Blinks":
        # For numbered rows, `take` is several times quicker than indexing.
        xy = self.xy[rows] if isinstance(rows, slice) or rows.dtype == bool else self.xy.take(rows, axis=0)
        return Blinks(xy, self.frames[rows], self.channels[rows], self.spans[rows])


def tile_lots(xy: np.ndarray, tile_nm: float) -> np.ndarray:
    """For each point a number below 65,536 that is its square tile's, and as good as random."""
    lots = np.empty(len(xy), np.int64)
    _fill_lots(np.require(xy, np.float64, ["C", "W"]), float(tile_nm), lots)
    return lots


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _fill_lots(xy: np.ndarray, tile_nm: float, lots: np.ndarray) -> None:
    for i in range(len(xy)):
        column, row = (min(max(xy[i, 0] / tile_nm, -1e9), 1e9), min(max(xy[i, 1] / tile_nm, -1e9), 1e9))
        lots[i] = (math.floor(column) * 40_503 + math.floor(row) * 2_654_435_761) * 2_246_822_519 >> 20 & 0xFFFF


def in_some_tiles(blinks: Blinks, about: int, tile_nm: float) -> Blinks:
    """At least `about` of the blinks, or all, in whole tiles so that molecules keep their blinks."""
    if len(blinks) <= about:
        return blinks
    lots = tile_lots(blinks.xy, tile_nm)
    return blinks.take(np.flatnonzero(lots <= np.partition(lots, about)[about]))


def without_frames(field: Field) -> str:
    """Why the rows cannot be followed through time, or nothing if they can."""
    if "frame" not in field.table:
        return "the table has no frame numbers"
    frames = field.table["frame"]
    if frames.dtype.kind not in "iu":
        return "its frame numbers are not all whole numbers"
    return "every row is in one frame" if frames.min() == frames.max() else ""


def already_grouped(field: Field) -> bool:
    return "duration" in field.table and bool(field.table["duration"].max() > 1)


def link_rows(field: Field, radius_nm: float, frames_apart: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """A track number for each of `rows`; see `link_tracks`."""
    x, y, frames = (field.table[name].to_numpy()[rows] for name in ("x", "y", "frame"))
    return link_tracks(x, y, frames, field.channels[rows], radius_nm, frames_apart)


def mean_blinks(field: Field, tracks: np.ndarray, rows: np.ndarray) -> Blinks:
    """One point for each track among the rows in a mask, in frame order."""
    x, y, frames = (field.table[name].to_numpy() for name in ("x", "y", "frame"))
    sums = np.zeros((tracks.max() + 1, 7))
    columns = (values.astype(np.float64, copy=False) for values in (x, y, frames))
    _sum_tracks(tracks, rows, *columns, field.channels.astype(np.int32, copy=False), sums)
    kept = np.flatnonzero(sums[:, 3])
    middles = sums[:, 2][kept] / sums[:, 3][kept]
    # Sorting keys that end in the track's number is several times quicker than a stable argsort.
    keys = ((middles - middles.min(initial=np.inf)) * _PARTS_OF_A_FRAME).astype(np.int64) << _TRACK_BITS | kept
    keys.sort()
    count = len(keys)
    blinks = Blinks(np.empty((count, 2)), np.empty(count), np.empty(count, np.int32), np.empty(count, np.float32))
    _average_tracks(sums, keys & (1 << _TRACK_BITS) - 1, blinks.xy, blinks.frames, blinks.channels, blinks.spans)
    return blinks


@numba.njit(cache=True, nogil=True)
def _sum_tracks(
    tracks: np.ndarray,
    rows: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    frames: np.ndarray,
    channels: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`sums` takes each track's sums of x, y and frame, its number of rows, its channel, first frame and last."""
    for i in range(len(tracks)):
        if rows[i]:
            k, frame = tracks[i], frames[i]
            sums[k, 5] = min(sums[k, 5], frame) if sums[k, 3] else frame
            sums[k, 6] = max(sums[k, 6], frame) if sums[k, 3] else frame
            sums[k, 0] += x[i]
            sums[k, 1] += y[i]
            sums[k, 2] += frame
            sums[k, 3] += 1
            sums[k, 4] = channels[i]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _average_tracks(
    sums: np.ndarray, order: np.ndarray, xy: np.ndarray, frames: np.ndarray, channels: np.ndarray, spans: np.ndarray
) -> None:
    for i, k in enumerate(order):
        xy[i, 0], xy[i, 1], frames[i] = sums[k, 0] / sums[k, 3], sums[k, 1] / sums[k, 3], sums[k, 2] / sums[k, 3]
        channels[i], spans[i] = sums[k, 4], sums[k, 6] - sums[k, 5]


def group_blinks(
    field: Field,
    radius_nm: float = 60.0,
    frames_apart: int = 2,
    keep: np.ndarray | None = None,
    beads: np.ndarray | None = None,
) -> Field:
    """Merge the rows of each blink, among those in the mask `keep`; blinks come in the order of their first rows.

    Positions are averaged by their precision or photons, photons add up and precision improves. `frame` is the
    blink's first and `duration` the number of frames from first to last. Other columns come from the first row.
    Rows that share a number above 0 in `beads` become one, as the pieces of a flickering bead would pass for a cluster.
    """
    rows = slice(None) if keep is None or keep.all() else np.flatnonzero(keep)
    blinks = link_rows(field, radius_nm, frames_apart, rows)
    if beads is not None:
        blinks = np.where(beads[rows] > 0, -beads[rows], blinks)
    blinks = pd.factorize(blinks)[0]
    # Blinks are numbered as they first appear, so the running maximum steps up at each one's first row.
    highest = np.maximum.accumulate(blinks)
    first_rows = np.flatnonzero(np.r_[True, highest[1:] != highest[:-1]])
    del highest
    # Each column is let go once it is merged, which frees it if the caller has not kept the field.
    table, field = dict(field.table.items()), replace(field, table=field.table.head(0).copy())

    def column(name: str) -> np.ndarray:
        return np.asarray(table[name].to_numpy()[rows])

    first, last = column("frame")[first_rows], column("frame")[first_rows]
    np.minimum.at(first, blinks, column("frame"))
    np.maximum.at(last, blinks, column("frame"))
    sources = first_rows if isinstance(rows, slice) else rows[first_rows]
    merged = {name: table.pop(name).array.take(sources) for name in table.keys() - _MERGED}
    weights = _weights(column("precision"), -2) if "precision" in table else None
    if weights is None and "photons" in table:
        weights = _weights(column("photons"), 1)
    total = np.bincount(blinks, weights)
    for name in list(table):
        if name == "photons":
            merged[name] = np.bincount(blinks, column(name))
        elif name == "precision":
            with np.errstate(divide="ignore", over="ignore"):
                merged[name] = np.bincount(blinks, column(name) ** -2.0) ** -0.5
        else:
            merged[name] = np.bincount(blinks, column(name) if weights is None else column(name) * weights) / total
        del table[name]
    columns = {name: merged[name] for name in field.table} | {"frame": first, "duration": last - first + 1}
    return replace(field, table=pd.DataFrame(columns, copy=False))


def _weights(values: np.ndarray, power: float) -> np.ndarray | None:
    """`values ** power`, kept near the typical one so that a failed fit cannot take over a blink."""
    sample = values[:: 1 + len(values) // 10_000]
    sample = sample[np.isfinite(sample) & (sample > 0)]
    if not len(sample):
        return None
    relative = values / np.median(sample)
    relative[~(relative > 0)] = 1
    return np.clip(relative, 0.1, 10, out=relative) ** power
