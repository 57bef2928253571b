"""The figures that a methods section states about a prepared field, for all of it and for each channel."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from engine.ring_correlation import Resolution
from engine.running.parallel import over_cores
from engine.smlm.field import Field
from engine.smlm.preparation.blinks import Blinks, without_frames
from engine.smlm.quality.precision import Precision, measure_precision
from engine.smlm.quality.repeats import Repeats, count_repeats
from engine.smlm.quality.resolution import measure_resolution
from engine.smlm.rendering import Bounds

_STRETCHES, _TIME_BINS = 10, 50
_MOST_CHANNELS = 8  # with more, only the whole field is measured


@dataclass(frozen=True)
class RowPrecision:
    """What the rows show before they are grouped: their measured precision, and the median that they state."""

    measured: Precision
    stated_nm: float | None


@dataclass(frozen=True, eq=False)
class ImageQuality:
    """`resolution` deals blinks into halves at random. `between_times` takes alternate tenths of the recording."""

    blinks: int
    precision: RowPrecision
    resolution: Resolution
    between_times: Resolution | None
    repeats: Repeats | None
    channels: Mapping[str, "ImageQuality"] = field(default_factory=dict)
    over_time: pd.DataFrame | None = None

    @property
    def figures(self) -> dict[str, Any]:
        """Plain values, with None for what could not be measured."""
        measured, repeats = self.precision.measured, self.repeats
        figures = {
            "precision_nm": _rounded(measured.nm),
            "resolution_nm": _rounded(self.resolution.nm),
            "blinks_per_molecule": _rounded(repeats.per_molecule) if repeats else None,
            "blinks_per_molecule_range": repeats and [_rounded(repeats.by_time), _rounded(repeats.by_place)],
            "blinks": self.blinks,
            "stated_precision_nm": _rounded(self.precision.stated_nm),
            "precision_pairs": measured.pairs,
            "precision_is_of_blinks": measured.of_blinks,
            "precision_remark": measured.remark,
            "resolution_remark": self.resolution.remark,
            "has_frames": self.between_times is not None,
            "resolution_between_times_nm": _rounded(self.between_times.nm) if self.between_times else None,
        }
        channels = {name: own.figures for name, own in self.channels.items()}
        return figures | {"channels": channels} if channels else figures


def measure_rows(field: Field, rows: np.ndarray) -> dict[int | None, RowPrecision]:
    """For the rows in a mask: all of them, under None, and those of each channel if there are several."""
    masks: dict[int | None, np.ndarray] = {None: rows}
    if 1 < len(field.channel_names) <= _MOST_CHANNELS:
        masks |= {channel: rows & (field.channels == channel) for channel in range(len(field.channel_names))}
    each = list(masks.values())
    measured = over_cores(lambda number, _: measure_precision(field, each[number]), len(each), chunk=1)
    return {
        key: RowPrecision(found, _stated(field, own)) for key, own, found in zip(masks, each, measured, strict=True)
    }


def measure_quality(blinks: Field, rows: np.ndarray, precisions: Mapping[int | None, RowPrecision]) -> ImageQuality:
    """Of the rows in a mask of a table that has one for each blink. `precisions` come from `measure_rows`."""
    timed = not without_frames(blinks)
    frames = blinks.table["frame"].to_numpy()[rows] if timed else np.zeros(np.count_nonzero(rows), np.int8)
    xy = np.column_stack([blinks.table[axis].to_numpy(float)[rows] for axis in "xy"])
    every = Blinks(xy, frames, blinks.channels[rows], np.zeros(len(xy), np.int8))
    keys = list(precisions)

    def measure(number: int, _: int) -> ImageQuality:
        own = every if keys[number] is None else every.take(np.flatnonzero(every.channels == keys[number]))
        return _of(own, extent, precisions[keys[number]], timed)

    extent = blinks.extent
    measured = dict(zip(keys, over_cores(measure, len(keys), chunk=1), strict=True))
    whole, channels = (
        measured[None],
        {blinks.channel_names[key]: own for key, own in measured.items() if key is not None},
    )
    over_time = _over_time(every, blinks.channel_names) if timed and len(every) else None
    return replace(whole, channels=channels, over_time=over_time)


def _of(blinks: Blinks, extent: Bounds, precision: RowPrecision, timed: bool) -> ImageQuality:
    between_times = measure_resolution(blinks.xy, extent, _alternate_stretches(blinks)) if timed else None
    repeats = count_repeats(blinks, precision.measured.nm) if precision.measured.nm else None
    return ImageQuality(len(blinks), precision, measure_resolution(blinks.xy, extent), between_times, repeats)


def _alternate_stretches(blinks: Blinks) -> np.ndarray:
    """Stretches hold equal numbers of each channel's blinks, however the dye bleaches."""
    half = np.zeros(len(blinks), bool)
    for channel in np.flatnonzero(np.bincount(blinks.channels)):
        frames = blinks.frames[own := blinks.channels == channel]
        ends = np.quantile(frames[:: 1 + len(frames) // 20_000], np.arange(1, _STRETCHES) / _STRETCHES)
        half[own] = ends.searchsorted(frames) % 2 == 0
    return half


def _over_time(blinks: Blinks, names: tuple[str, ...]) -> pd.DataFrame:
    """New blinks in a frame, for each channel, indexed by the first frame of each stretch."""
    first, last = int(blinks.frames.min()), int(blinks.frames.max())
    starts = np.arange(first, last + 1, step := (last - first) // _TIME_BINS + 1)
    lengths, bins = np.diff(starts, append=last + 1), (blinks.frames.astype(np.int64) - first) // step
    masks = {name: blinks.channels == n for n, name in enumerate(names)} if 1 < len(names) <= _MOST_CHANNELS else {}
    rates = {
        name: np.bincount(bins[own], minlength=len(starts)) / lengths
        for name, own in (masks or {"all": np.ones(len(bins), bool)}).items()
    }
    return pd.DataFrame(rates, index=starts)


def _stated(field: Field, rows: np.ndarray) -> float | None:
    if "precision" not in field.table:
        return None
    step = 1 + len(field) // 200_000
    stated = field.table["precision"].to_numpy()[::step][rows[::step]]
    return float(np.median(stated)) if len(stated := stated[stated > 0]) else None


def _rounded(value: float | None) -> float | None:
    return float(f"{value:.3g}") if value is not None and math.isfinite(value) else None
