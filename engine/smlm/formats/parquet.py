"""Parquet: plain, locpix's, and our own, which is locpix's with one more metadata key."""

import ast
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from engine.errors import printable
from engine.history import History
from engine.limits import Limit
from engine.smlm.field import Field
from engine.smlm.formats.layouts import LOCPIX, NANOLOUPE
from engine.smlm.formats.parquet_size import check_unpacked_size
from engine.smlm.formats.stored import StoredTable, named_columns
from engine.storing.files import Target, from_record, to_record, writing

_OUR_KEY = b"nanoloupe"
_LOCPIX_BINS = 500
_LABEL_BYTES = Limit(2**16, "bytes of channel names")
_ROWS_AT_ONCE = 2**20


def read_parquet(path: Path) -> StoredTable:
    # Arrow takes a name that is not UTF-8 only as bytes.
    with pa.OSFile(os.fsencode(path)) as source, pq.ParquetFile(source) as file:
        check_unpacked_size(source, file.metadata)
        extras = file.schema_arrow.metadata or {}
        record = from_record(extras[_OUR_KEY]) if _OUR_KEY in extras else {}
        # What was added for locpix, and the names under which the user's columns made way for it.
        added = record.get("pixel_columns", {})
        # One column at a time, as reading them together takes twice the memory.
        parts = [file.read([name]) for name in dict.fromkeys(file.schema_arrow.names) if name not in added]
    own_names = {moved: name for name, moved in added.items()}
    names = [own_names.get(name, name) for part in parts for name in part.column_names]
    table = pa.table([column for part in parts for column in part.columns], names)
    stored = StoredTable(named_columns(table.column_names, table))
    stored.columns.pop("__index_level_0__", None)
    if record:
        if record["channel_added"]:
            stored.columns.pop("channel", None)
        settings = dict(record["settings"])  # format 1 without a history has the labels among them
        return replace(
            stored,
            layout=NANOLOUPE,
            channel_labels={int(number): str(name) for number, name in record["channels"].items()},
            keep_unused_channels=True,
            label_map=_label_map(record.get("label_map") or settings.pop("gt_label_map", None)),
            unfinished=tuple(map(str, record.get("unfinished") or settings.pop("unfinished_labels", ()))),
            history=History.from_record(record["history"]) if "history" in record else None,
            settings=settings,
            notes=tuple(map(str, record["notes"])),
        )
    if b"channel_label" in extras:
        _LABEL_BYTES.check(len(extras[b"channel_label"]))
        labels = ast.literal_eval(extras[b"channel_label"].decode()) or ()
        return replace(
            stored,
            layout=LOCPIX,
            channel_labels=dict(enumerate(map(str, labels))),
            label_map=_label_map(json.loads(extras.get(b"gt_label_map", b"null"))),
        )
    return stored


def _label_map(stored: Mapping[str, str] | None) -> dict[int, str]:
    return {int(number): str(name) for number, name in dict(stored or {}).items()}


def write_field(field: Field, target: Target) -> None:
    """Write Parquet that locpix opens, and that `read_field` gives back whole."""
    left, right, top, bottom = field.bounds if len(field) else (0.0,) * 4
    bins_nm = tuple(1.001 * ((span or 1.0) / _LOCPIX_BINS) for span in (right - left, bottom - top))
    moved = {name: _free_name(field, name) for name in ("x_pixel", "y_pixel")}
    # locpix needs a channel column even for one channel, and finds a channel's name by its number, from 0.
    rows = field.table.assign(channel=field.channels)
    table = pa.Table.from_pandas(rows, preserve_index=False)
    table = table.rename_columns([moved.get(name, name) for name in table.column_names])
    record = {
        "channels": dict(enumerate(field.channel_names)),
        "channel_added": "channel" not in field.table,
        "pixel_columns": moved,
        "settings": field.settings,
        "notes": field.notes,
        "label_map": field.label_map,
        "unfinished": field.unfinished,
        "history": field.history,
    }
    name = Path(target if isinstance(target, str | Path) else field.source or "field").stem
    metadata = {**_locpix_metadata(field, name, bins_nm), _OUR_KEY: to_record(record)}
    schema = pa.schema([*table.schema, *(pa.field(name, pa.int64()) for name in moved)], metadata)
    # Positions hardly ever repeat or compress, and trying takes most of the time.
    repeating = [column.name for column in schema if not pa.types.is_floating(column.type)]
    with writing(target) as file, pq.ParquetWriter(file, schema, use_dictionary=repeating) as writer:
        for start in range(0, len(table), _ROWS_AT_ONCE):
            part = table.slice(start, _ROWS_AT_ONCE)
            with np.errstate(invalid="ignore"):
                pixels = [
                    ((part[axis].to_numpy() - origin) / size).astype(np.int64)
                    for axis, origin, size in zip("xy", (left, top), bins_nm, strict=True)
                ]
            writer.write_table(pa.table([*part.columns, *pixels], schema=schema))


def _free_name(field: Field, name: str) -> str:
    while (name := f"{name} (as in the file)") in field.table:
        pass
    return name


def _locpix_metadata(field: Field, name: str, bins_nm: tuple[float, ...]) -> dict[Any, str]:
    numbers = list(range(max(len(field.channel_names), int(field.channels.max(initial=0)) + 1)))
    label_map = dict(field.label_map) or None
    if label_map is None and "gt_label" in field.table:
        label_map = {0: "background", 1: "membrane"}
    return {
        "name": printable(name),
        "dim": "2",
        "channels": str(numbers),
        "channel_label": str([*map(str, field.channel_names), *map(str, numbers[len(field.channel_names) :])]),
        "gt_label_map": json.dumps(label_map),
        "bin_sizes": str(bins_nm),
    }
