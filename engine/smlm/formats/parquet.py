"""Parquet: plain, locpix's, and our own, which is locpix's with one more metadata key."""

import ast
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from engine import limits
from engine.smlm.field import Field
from engine.smlm.formats.layouts import LOCPIX, NANOLOUPE
from engine.smlm.formats.stored import StoredTable, check_size, named_columns
from engine.storing.files import Target, from_record, to_record, writing

_OUR_KEY = b"nanoloupe"
_LOCPIX_BINS = 500


def read_parquet(path: Path) -> StoredTable:
    with pq.ParquetFile(path) as file:
        metadata = file.metadata
        check_size(metadata.num_rows, metadata.num_columns)
        limits.TABLE_BYTES.check(sum(metadata.row_group(k).total_byte_size for k in range(metadata.num_row_groups)))
        # One column at a time, as reading them together takes twice the memory.
        parts = [file.read([name]) for name in dict.fromkeys(file.schema_arrow.names)]
        extras = file.schema_arrow.metadata or {}
    names = [name for part in parts for name in part.column_names]
    table = pa.table([column for part in parts for column in part.columns], names)
    stored = StoredTable(named_columns(table.column_names, table))
    stored.columns.pop("__index_level_0__", None)
    if _OUR_KEY in extras:
        record = from_record(extras[_OUR_KEY])
        if record["channel_added"]:
            stored.columns.pop("channel", None)
        return replace(
            stored,
            layout=NANOLOUPE,
            channel_labels={int(number): str(name) for number, name in record["channels"].items()},
            keep_unused_channels=True,
            settings=dict(record["settings"]),
            notes=tuple(map(str, record["notes"])),
        )
    if b"channel_label" in extras:
        labels = ast.literal_eval(extras[b"channel_label"].decode()) or ()
        label_map = json.loads(extras.get(b"gt_label_map", b"null"))
        return replace(
            stored,
            layout=LOCPIX,
            channel_labels=dict(enumerate(map(str, labels))),
            settings={"gt_label_map": dict(label_map)} if label_map else {},
        )
    return stored


def write_field(field: Field, target: Target) -> None:
    """Write Parquet that locpix opens, and that `read_field` gives back whole.

    The names of the `gt_label` values come from `field.settings["gt_label_map"]`, such as `{"1": "membrane"}`.
    """
    numbers = _channel_numbers(field)
    # locpix needs a channel column even for one channel.
    rows = field.table.assign(channel=np.array(numbers, np.int32)[field.channels])
    table = pa.Table.from_pandas(rows, preserve_index=False)
    record = {
        "channels": dict(zip(numbers, field.channel_names, strict=False)),
        "channel_added": "channel" not in field.table,
        "settings": field.settings,
        "notes": field.notes,
    }
    name = Path(target if isinstance(target, str | Path) else field.source or "field").stem
    metadata = {**_locpix_metadata(field, numbers, name), _OUR_KEY: to_record(record)}
    # Positions hardly ever repeat or compress, and trying takes most of the time.
    repeating = [column.name for column in table.schema if not pa.types.is_floating(column.type)]
    with writing(target) as file:
        pq.write_table(table.replace_schema_metadata(metadata), file, use_dictionary=repeating, compression="snappy")


def _channel_numbers(field: Field) -> list[int]:
    """Channels that are known only by number keep their numbers in the file."""
    count = max(len(field.channel_names), int(field.channels.max(initial=0)) + 1)
    numbers = [int(name) for name in field.channel_names if name.isdecimal() and len(name) <= 4]
    return numbers if len(numbers) == count and numbers == sorted(set(numbers)) else list(range(count))


def _locpix_metadata(field: Field, numbers: list[int], name: str) -> dict[Any, str]:
    labels = dict(zip(numbers, field.channel_names or map(str, numbers), strict=False))
    label_map = field.settings.get("gt_label_map")
    if label_map is None and "gt_label" in field.table:
        label_map = {"0": "background", "1": "membrane"}
    left, right, bottom, top = field.bounds if len(field) else (0.0,) * 4
    return {
        "name": name,
        "dim": "2",
        "channels": str(numbers),
        "channel_label": str([labels.get(number, "unk") for number in range(numbers[-1] + 1)]),
        "gt_label_map": json.dumps(label_map),
        "bin_sizes": str(tuple(1.001 * span / _LOCPIX_BINS for span in (right - left, top - bottom))),
    }
