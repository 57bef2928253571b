"""What Nanoloupe's own stack files hold beside the heights: the history, settings, notes and the per-frame table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from engine.afm.formats.recording import Recording
from engine.history import History

_NUMBERED = ("particles", "movie_frames")
_LONGEST_REASON = 100  # characters, which every frame's entry takes up in memory


def table_record(table: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The columns other than times, for a record. The frames that are left out are listed under their reason."""
    record: dict[str, Any] = {name: table[name] for name in _NUMBERED if name in table}
    if (reasons := table.get("left_out")) is not None:
        record["left_out"] = {str(why): np.flatnonzero(reasons == why) for why in np.unique(reasons) if why}
        record["frames"] = len(reasons)
    return record


def with_record(recording: Recording, record: Mapping[str, Any]) -> Recording:
    """The recording with what its record adds. Fiji keeps the record of a stack that it shortens, so lengths count."""
    frames, settings = recording.shape[0], record.get("settings", {})
    stored = {**_columns_in_settings(settings, frames), **record}
    table = {name: np.array(stored[name], np.int64) for name in _NUMBERED if len(stored.get(name, ())) == frames}
    notes = tuple(map(str, record.get("notes", ())))
    if record.get("frames") == frames:
        numbers = np.zeros(frames, int)
        for number, listed in enumerate(record["left_out"].values(), 1):
            numbers[listed] = number
        table["left_out"] = np.array(["", *(why[:_LONGEST_REASON] for why in record["left_out"])])[numbers]
    elif record.get("left_out"):
        notes += ("Frames were added or removed since it was saved, so which ones were left out is no longer known.",)
    history = History.from_record(record["history"]) if "history" in record else None
    return replace(recording, settings=settings, notes=notes, table=table, recorded=history)


def _columns_in_settings(settings: Mapping[str, Any], frames: int) -> dict[str, np.ndarray]:
    """Version 0.1.0 kept counts of crops, and the frames that a levelled movie lacks, among the settings."""
    if sum(counts := settings.get("crops_per_particle", ())) == frames:
        dropped = [drop for drop in settings.get("dropped", ()) if isinstance(drop, int)]
        numbers = np.setdiff1d(np.arange(len(counts) + len(dropped)), dropped)
        return {"particles": numbers[: len(counts)].repeat(counts)}
    if "levelling" in settings and (skipped := settings.get("frames_left_out")) is not None:
        return {"movie_frames": np.setdiff1d(np.arange(frames + len(skipped)), skipped)}
    return {}
