"""Writing ThunderSTORM's CSV, which Picasso and most other SMLM programs import."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from engine.smlm.field import Field
from engine.storing.files import Target, writing
from engine.storing.tables import as_spreadsheet_text

_NAMES = {
    "frame": "frame",
    "x": "x [nm]",
    "y": "y [nm]",
    "z": "z [nm]",
    "sigma": "sigma [nm]",
    "photons": "intensity [photon]",
    "precision": "uncertainty_xy [nm]",
    "duration": "detections",
}
_OFFSET = "offset [photon]"
# Java reads 1e-7 as 1, and leaves out a row that has nan or inf.
_JAVA_SPELLINGS = {b"e+": b"E", b"e": b"E", b"-nan": b"nan", b"nan": b"NaN", b"inf": b"Infinity"}
_ROWS_AT_ONCE = 2**16


def write_thunderstorm(field: Field, target: Target) -> None:
    """Write a CSV for ThunderSTORM, which holds only numbers: channels are numbered, and text is left out.

    Its frames count from 1, so a table that has a frame 0 is shifted by one.
    """
    columns = _columns(field)
    table = pa.table({name: np.asarray(values) for name, values in columns.items()})
    with writing(target) as file:
        file.write(",".join(f'"{name}"' for name in columns).encode() + b"\n")
        for batch in table.to_batches(_ROWS_AT_ONCE):
            stream = pa.BufferOutputStream()
            csv.write_csv(batch, stream, csv.WriteOptions(include_header=False))
            text = stream.getvalue().to_pybytes()
            if b"e" in text or b"n" in text:
                for ours, javas in _JAVA_SPELLINGS.items():
                    text = text.replace(ours, javas)
            file.write(text)


def _columns(field: Field) -> dict[str, np.ndarray | pd.Series]:
    table = field.table.select_dtypes(["number", "bool"], exclude="timedelta")
    table = table.astype(dict.fromkeys(table.select_dtypes("bool"), np.float32))
    others = {name: table[name] for name in table.columns if name not in _NAMES}
    columns = {"id": others.pop("id", np.arange(1, len(field) + 1))}
    columns |= {name: table[quantity] for quantity, name in _NAMES.items() if quantity in table}
    if "frame" not in table:
        columns["frame"] = np.ones(len(field), np.int64)
    elif table["frame"].min() == 0:
        columns["frame"] = table["frame"] + 1
    if {"photons", "sigma", "precision"} <= set(table):  # Picasso needs these, and then the following too
        background = next((name for name in (_OFFSET, "offset", "bg") if name in others), None)
        columns[_OFFSET] = others.pop(background, np.zeros(len(field), np.int8))
        if "z" in table:
            columns |= {name: others.pop(name, table["sigma"]) for name in ("sigma1 [nm]", "sigma2 [nm]")}
    if "channel" in others:
        others["channel"] = _channel_numbers(field)[field.channels]
    taken = {_without_unit(name) for name in columns}
    for name, values in others.items():
        # ThunderSTORM splits the header at every comma, and tells columns apart without their units.
        label = re.sub(r'[\s,"]+', " ", str(as_spreadsheet_text(name))).strip()
        while _without_unit(label) in taken:
            label = f"other {label}"
        taken.add(_without_unit(label))
        columns[label] = values
    return columns


def _without_unit(name: str) -> str:
    return re.sub(r"\[[^\[]*\][^\[]*$", "", name).strip()


def _channel_numbers(field: Field) -> np.ndarray:
    """Channels that are known only by number keep their numbers."""
    count = max(len(field.channel_names), int(field.channels.max(initial=0)) + 1)
    numbers = [int(name) for name in field.channel_names if name.isdecimal() and len(name) <= 4]
    return np.array(numbers if len(set(numbers)) == count else range(count), np.int32)
