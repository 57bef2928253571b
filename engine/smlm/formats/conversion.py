"""From a file's own columns and units to a Field's."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from engine.errors import InputError, MissingSettingError
from engine.smlm.field import Field
from engine.smlm.formats.layouts import LENGTHS, NANOLOUPE, QUANTITIES, Layout, candidates, recognise, split_name
from engine.smlm.formats.lengths import Place, read_lengths
from engine.smlm.formats.stored import StoredTable, TableOptions
from engine.smlm.formats.values import as_stored, read_channels, read_numbers, whole_where_possible

# Units under which a column is the quantity; an intensity in camera counts or a duration in seconds is not.
_FITTING_UNITS = {"photons": ("", "photon"), "duration": ("", "frame", "frames")}
_TIME_UNITS = ("s", "ms", "sec", "min")


def to_field(stored: StoredTable, path: Path, options: TableOptions) -> tuple[Field, dict[str, Any]]:
    """Convert `stored`, whose columns are given up one by one so that the table is never in memory twice.

    Returns the field, and what was found in the file: its `format`, its `rows`, and each quantity's `columns`.
    """
    layout = stored.layout or recognise(list(stored.columns))
    found = _find_quantities(stored, layout, options)
    lengths, unit_notes = read_lengths(stored, layout, found, options)
    notes = [*stored.notes, *unit_notes]
    table: dict[str, np.ndarray | pd.Series] = dict(lengths)
    del lengths
    for quantity in found.keys() - {*LENGTHS, "channel"}:
        table[quantity] = read_numbers(stored, found[quantity].names[0])
        del stored.columns[found[quantity].names[0]]
        stored.release_memory()

    placed = np.isfinite(table["x"]) & np.isfinite(table["y"])
    if not placed.all():
        blank = np.isnan(table["x"]) & np.isnan(table["y"]) & np.isnan(table.get("frame", np.nan))
        if lost := np.count_nonzero(~placed & ~blank):
            notes.append(f"{lost:,} of {np.count_nonzero(~blank):,} rows have no position and were left out.")
        table = {name: values[placed] for name, values in table.items()}
        stored.columns = {name: column.filter(pa.array(placed)) for name, column in stored.columns.items()}
    for quantity in table.keys() & {"frame", "duration", "gt_label"}:
        table[quantity] = whole_where_possible(np.asarray(table[quantity]))
    channel_names: tuple[str, ...] = tuple(stored.channel_labels.values()) if stored.keep_unused_channels else ()
    if "channel" in found:
        table["channel"], channel_names = read_channels(stored, found["channel"].names[0])

    table = {name: table[name] for name in QUANTITIES if name in table}
    for name in list(stored.columns):
        label = name
        while label in QUANTITIES or label in table:
            label += " (as in the file)"
        table[label] = as_stored(stored.columns.pop(name))
        stored.release_memory()
    stored.release_memory()
    names, rows = _renamed(channel_names, options), pd.DataFrame(table, copy=False)
    field = Field(rows, names, path.name, stored.settings, tuple(notes), stored.label_map, stored.unfinished)
    columns = {quantity: " and ".join(place.names) for quantity, place in found.items()}
    return field, {"format": layout.name, "rows": len(rows), "columns": columns}


def _find_quantities(stored: StoredTable, layout: Layout, options: TableOptions) -> dict[str, Place]:
    names = list(stored.columns)
    chosen = {quantity: _chosen_column(names, choice) for quantity, choice in (options.columns or {}).items()}
    if len(set(chosen.values())) < len(chosen):
        raise InputError("one column was chosen for two quantities.")
    free = [name for name in names if name not in chosen.values()]
    found = {}
    for quantity in QUANTITIES:
        if quantity in chosen:
            as_written = chosen[quantity].partition(" (column ")[0]
            found[quantity] = Place((chosen[quantity],), split_name(as_written)[1] or "nm" * (layout is NANOLOUPE))
        elif layout is NANOLOUPE:
            found |= {quantity: Place((quantity,), "nm")} if quantity in free else {}
        elif match := candidates(layout, quantity, free):
            source, parts = match
            best = tuple(_best_column(part, quantity) for part in parts)
            unit = split_name(best[0])[1]
            if _is_the_quantity(stored, quantity, best[0], unit or source.unit):
                found[quantity] = Place(best, unit or source.unit, source.factor)
    if "x" not in found or "y" not in found:
        listed = ", ".join(name[:30] for name in names[:8]) + (", ..." if len(names) > 8 else "")
        raise MissingSettingError(
            f"no columns are named as x and y positions (it has {listed}), so either this is not a localisation "
            "table or the columns must be chosen.",
            "columns",
        )
    return found


def _is_the_quantity(stored: StoredTable, quantity: str, name: str, unit: str) -> bool:
    """Whether a column with a fitting name has a fitting unit, where it could be something else."""
    if unit not in _FITTING_UNITS.get(quantity, (unit,)) or (quantity == "frame" and unit in _TIME_UNITS):
        return False
    if quantity == "photons" and split_name(name)[0] == "intensity":  # as often in camera counts
        return unit == "photon"
    if quantity == "duration" and not unit:  # in seconds, if it has fractions
        return not (read_numbers(stored, name) % 1 > 0).any()
    return True


def _best_column(names: list[str], quantity: str) -> str:
    """Of columns with one name but for the unit, the one in nm."""
    if quantity in ("x", "y") and (twins := [name for name in names if split_name(name)[1].startswith("column ")]):
        raise MissingSettingError(f"two columns have one name, {twins[0]}, so the columns must be chosen.", "columns")
    return min(names, key=lambda name: (split_name(name)[1] not in ("nm", "photon"), name != quantity))


def _chosen_column(names: list[str], choice: str | int) -> str:
    text = str(choice).strip()
    for name in [text] * (text in names) + [name for name in names if name.casefold() == text.casefold()]:
        return name
    if text.isdecimal() and 1 <= int(text) <= len(names):
        return names[int(text) - 1]
    raise MissingSettingError(f"it has no column {text!r}, so another must be chosen.", "columns")


def _renamed(names: tuple[str, ...], options: TableOptions) -> tuple[str, ...]:
    if not options.channel_names:
        return names
    given = tuple(options.channel_names)
    if len(set(given)) != len(given) or len(given) != max(len(names), 1):
        raise InputError(f"its {max(len(names), 1)} channels need as many different names, got {', '.join(given)}.")
    return given
