"""Keeping a prepared field in the workspace, with the settings that made it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from engine.errors import EXPECTED_FAILURES, describe, naming
from engine.running.progress import Progress, part, silent
from engine.smlm.field import Field
from engine.smlm.library import LibraryField
from engine.smlm.preparation.drift import Drift, estimate_drift
from engine.smlm.preparation.pipeline import prepare
from engine.smlm.preparation.settings import PrepareSettings
from engine.storing.files import from_record, write_record

# Beside the table, which holds them too but may be slow to open.
_SETTINGS_FILE = "prepare.json"


def save_prepared(entry: LibraryField, prepared: Field, settings: PrepareSettings) -> LibraryField:
    entry = entry.save("prepared", prepared)
    write_record({"table": entry.version("prepared"), "settings": settings}, entry.folder / _SETTINGS_FILE)
    return entry


def saved_settings(entry: LibraryField) -> PrepareSettings | None:
    """The settings behind the field's prepared table, if it has one."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = from_record((entry.folder / _SETTINGS_FILE).read_bytes())
        if entry.has("prepared") and record["table"] == entry.version("prepared"):
            return PrepareSettings.from_plain(record["settings"])
    return None


def drift_of(entry: LibraryField, method: str, *, progress: Progress = silent) -> Drift:
    progress(0.0, "Opening the field")
    return estimate_drift(entry.read("original"), method, progress=part(progress, 0.1, 1))


def prepare_all(
    entries: Sequence[LibraryField], settings: PrepareSettings, *, progress: Progress = silent
) -> list[str]:
    """Prepare and save every field, each within its own saved crop. Return a line on each; one fault stops no other."""
    lines = []
    for number, entry in enumerate(entries):
        progress(number / len(entries), f"Preparing {entry.name}")
        own = replace(settings, crop_nm=(saved_settings(entry) or PrepareSettings()).crop_nm)
        try:
            with naming(entry.name):
                prepared = prepare(entry.read("original"), own)
                save_prepared(entry, prepared.field, own)
            rows = f"{prepared.steps[0].rows_in:,} rows in, {len(prepared.field):,} out"
            lines.append(f"{entry.name}: {rows}. {prepared.drift.message}")
        except EXPECTED_FAILURES as error:
            lines.append(f"Not prepared: {describe(error)}")
    return lines
