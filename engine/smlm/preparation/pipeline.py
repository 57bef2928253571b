"""The steps of `prepare` in their order, with the rows that went in and came out of each."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import InputError, naming
from engine.running.progress import Progress, part, silent
from engine.smlm.field import Field
from engine.smlm.formats import read_field, write_field, write_thunderstorm
from engine.smlm.preparation.alignment import align_channels
from engine.smlm.preparation.bead_drift import count_beads
from engine.smlm.preparation.beads import BEAD_RADIUS_NM, Bead, bead_numbers, near_beads, near_places
from engine.smlm.preparation.blinks import already_grouped, group_blinks, without_frames
from engine.smlm.preparation.drift import Drift, estimate_drift, subtract_drift
from engine.smlm.preparation.filters import frame_windows, in_frame_window, in_region, within
from engine.smlm.preparation.settings import FILTERS, PAPER_GROUP_NM, PREPARED, PrepareSettings, Range
from engine.smlm.quality.summary import ImageQuality, RowPrecision, measure_quality, measure_rows
from engine.smlm.quality.wording import quality_sentences
from engine.storing.files import Target, write_record
from engine.storing.tables import write_csv
from engine.wording import counted

PROJECTION_NOTE = "The z column is kept as it is; drift, grouping and the analysis use the projection on x and y."


@dataclass(frozen=True)
class Step:
    name: str
    rows_in: int
    rows_out: int
    message: str


@dataclass(frozen=True)
class Prepared:
    """`durations` counts the blinks of each length in frames, before any filter on it."""

    field: Field
    drift: Drift
    steps: tuple[Step, ...]
    durations: np.ndarray
    quality: ImageQuality


class _Run:
    """A field on its way through. Filters only narrow a mask, so that a large table is copied once."""

    def __init__(self, field: Field) -> None:
        self.field, self.keep = field, np.ones(len(field), bool)
        self.steps: list[Step] = []
        self.applied: dict[str, Any] = {"aligned": False, "frame_windows": {}, "filters": {}, "grouped": False}

    def report(self, name: str, message: str) -> None:
        rows = int(np.count_nonzero(self.keep))
        self.steps.append(Step(name, self.steps[-1].rows_out if self.steps else rows, rows, message))
        if not rows:
            raise InputError(f"no rows are left after this step: {name}. {message}")

    def narrow(self, name: str, keep: np.ndarray, message: str) -> None:
        self.keep &= keep
        self.report(name, message)

    def filter(self, quantity: str, limits: Range) -> None:
        if quantity in self.field.table:
            self.applied["filters"][quantity] = limits
            self.narrow(FILTERS[quantity], within(self.field.table[quantity].to_numpy(), limits), _kept(limits))
        else:
            self.report(FILTERS[quantity], "The table has no such column, so nothing was removed.")

    def group(self, radius_nm: float, frames_apart: int, beads: list[Bead]) -> None:
        # Handed over and not kept, so that a large table is freed as it is merged.
        numbers = bead_numbers(self.field, beads, min(radius_nm, BEAD_RADIUS_NM)) if beads else None
        self.field = group_blinks(vars(self).pop("field"), radius_nm, frames_apart, self.keep, numbers)
        self.keep, self.applied["grouped"] = np.ones(len(self.field), bool), True
        self.applied["group_nm"] = radius_nm

    def molecules(self, beads_nm: np.ndarray) -> np.ndarray:
        """The rows that are kept, without those at beads, which are far brighter than any molecule."""
        return self.keep & ~near_places(self.field, beads_nm)


def prepare(
    field: Field, settings: PrepareSettings | None = None, *, drift: Drift | None = None, progress: Progress = silent
) -> Prepared:
    """Correct drift, align channels, remove beads, crop, filter, group blinks and measure the image's quality.

    `field` is not changed. `drift` is this field's `estimate_drift`, for callers that try several settings.
    """
    settings = settings or PrepareSettings()
    drift = drift or estimate_drift(field, settings.drift, progress=part(progress, 0, 0.6))
    progress(0.6, "Correcting and filtering")
    run, earlier = _Run(subtract_drift(field, drift)), field.history
    del field
    run.report("Drift", drift.message)
    if settings.align_channels:
        run.field, message = align_channels(unaligned := run.field, drift.beads)
        run.applied["aligned"] = run.field is not unaligned
        del unaligned
        run.report("Channel alignment", message)
    bead_count = count_beads(run.field, drift.beads)
    if settings.remove_beads:
        run.narrow("Bead removal", ~near_beads(run.field, drift.beads), f"Beads found: {bead_count or 'none'}.")
    if settings.crop_nm:
        region = "Kept x from {:,.0f} to {:,.0f} nm and y from {:,.0f} to {:,.0f} nm.".format(*settings.crop_nm)
        run.narrow("Crop", in_region(run.field, settings.crop_nm), region)
    _keep_frame_windows(run, settings)
    for quantity in FILTERS:
        if quantity in settings.filters and quantity != "duration":
            run.filter(quantity, settings.filters[quantity])
    progress(0.7, "Grouping blinks")
    beads_nm = np.array([bead.centre(run.field) for bead in drift.beads])
    precisions = measure_rows(run.field, run.molecules(beads_nm))
    distance_nm, reason = _grouping_distance(settings, precisions.values())
    _group(run, settings, distance_nm, reason, drift.beads)
    durations = _count_durations(run)
    if "duration" in settings.filters:
        run.filter("duration", settings.filters["duration"])
    progress(0.9, "Measuring the image's quality")
    blinks, rows = run.field, run.molecules(beads_nm)
    if not settings.remove_beads and (left := int(np.count_nonzero(run.keep & ~rows))):
        note = f" Bead removal is off, so the result has {counted(left, 'row')} at {counted(bead_count, 'bead')}."
        run.steps[0] = replace(run.steps[0], message=drift.message + note)
    if not (run.applied["grouped"] or without_frames(blinks) or already_grouped(blinks)) and rows.any():
        blinks = group_blinks(blinks, distance_nm, settings.group_frames, rows)
        rows = np.ones(len(blinks), bool)
    quality = measure_quality(blinks, rows, precisions)
    del blinks, rows
    result = run.field if run.keep.all() else run.field.take(run.keep)
    applied = {**run.applied, "drift": drift.source, "jumps": len(drift.jumps)}
    history = earlier.then(
        PREPARED, settings, rows=len(result), steps=run.steps, applied=applied, quality=quality.figures
    )
    progress(1.0, "Prepared")
    return Prepared(result.with_history(history), drift, tuple(run.steps), durations, quality)


def has_depth(field: Field) -> bool:
    """Whether there is a z column that is more than a placeholder."""
    return "z" in field.table and bool(field.table["z"].max() > field.table["z"].min())


def write_drift(drift: Drift, target: Target) -> None:
    """Write the drift that was subtracted from each frame, as CSV."""
    write_csv(drift.per_frame().round(4), target)


def write_quality(quality: ImageQuality, target: Target) -> None:
    """Write the figures, their sentences and the blinks in a frame over time, as JSON."""
    rates = quality.over_time
    over_time = None if rates is None else {"first_frame": rates.index.tolist(), "rate": rates.round(3).to_dict("list")}
    write_record({**quality.figures, "sentences": quality_sentences(quality.figures), "over_time": over_time}, target)


def prepare_file(
    source: Path,
    table_path: Path,
    drift_path: Path,
    quality_path: Path,
    thunderstorm_path: Path | None = None,
    *,
    settings: PrepareSettings,
    options: dict[str, Any],
    progress: Progress = silent,
) -> dict[str, Any]:
    """Prepare one file, as a task for `engine.running.batch.run_batch`; `options` are `read_field`'s."""
    reading, preparing = part(progress, 0, 0.3), part(progress, 0.3, 0.9)
    with naming(source.name):
        prepared = prepare(read_field(source, progress=reading, **options), settings, progress=preparing)
    progress(0.9, "Writing")
    write_drift(prepared.drift, drift_path)
    write_quality(prepared.quality, quality_path)
    write_field(prepared.field, table_path)
    if thunderstorm_path:
        write_thunderstorm(prepared.field, thunderstorm_path)
    notes = [*prepared.field.notes, *[PROJECTION_NOTE] * has_depth(prepared.field)]
    sentences = quality_sentences(prepared.quality.figures)
    return {"steps": [asdict(step) for step in prepared.steps], "notes": notes, "quality": sentences}


def _keep_frame_windows(run: _Run, settings: PrepareSettings) -> None:
    windows = frame_windows(run.field, settings) if "frame" in run.field.table else {}
    if not windows and (settings.frame_windows or settings.channel_turns):
        reason = "The channels do not take equal turns" if "frame" in run.field.table else "There are no frame numbers"
        run.report("Frame windows", f"{reason}, so nothing was removed.")
    run.applied["frame_windows"] = windows
    for name, limits in windows.items():
        run.narrow(
            f"Frames of channel {name}" if name else "Frames", in_frame_window(run.field, name, limits), _kept(limits)
        )


def _grouping_distance(settings: PrepareSettings, precisions: Iterable[RowPrecision]) -> tuple[float, str]:
    """The distance, which suits the least precise channel, and where it came from."""
    if settings.group_nm is not None:
        return settings.group_nm, ""
    if measured := [each.measured.blink_nm for each in precisions if each.measured.blink_nm]:
        return float(f"{max(measured):.2g}"), " That distance follows from the measured precision."
    return PAPER_GROUP_NM, " No precision could be measured from adjacent frames, so that is the paper's distance."


def _group(run: _Run, settings: PrepareSettings, distance_nm: float, origin: str, beads: list[Bead]) -> None:
    if not settings.group:
        message = "Grouping is off."
    elif reason := without_frames(run.field):
        message = f"Nothing was grouped: {reason}."
    elif already_grouped(run.field):
        message = "Nothing was grouped: rows that last several frames show that it has been done."
    else:
        run.group(distance_nm, settings.group_frames, beads)
        message = f"Merged rows within {distance_nm:g} nm and up to {settings.group_frames} frames apart.{origin}"
        message += " Each bead became one row." * bool(beads and not settings.remove_beads)
    run.report("Grouping", message)


def _count_durations(run: _Run) -> np.ndarray:
    if "duration" not in run.field.table:
        return np.zeros(0, np.int64)
    durations = np.nan_to_num(run.field.table["duration"].to_numpy()[run.keep])
    return np.bincount(np.clip(durations, 0, 100_000).astype(np.int64))


def _kept(limits: Range) -> str:
    low, high = limits
    ends = [f"{word} {end:,.10g}" for word, end in (("from", low), ("up to", high)) if end is not None]
    return f"Kept {' '.join(ends) or 'all'}."
