"""Writing ThunderSTORM's CSV, which most other SMLM programs import."""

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
    "precision": "uncertainty [nm]",
    "duration": "detections",
}


def write_thunderstorm(field: Field, target: Target) -> None:
    """Write a CSV for ThunderSTORM, which holds only numbers: channels are numbered, and text is left out.

    Its frames count from 1, so a table that has a frame 0 is shifted by one.
    """
    table = field.table
    columns = {"id": table.get("id", np.arange(1, len(field) + 1))}
    columns |= {name: table[quantity] for quantity, name in _NAMES.items() if quantity in table}
    if "frame" not in table:
        columns["frame"] = np.ones(len(field), np.int64)
    elif table["frame"].min() == 0:
        columns["frame"] = table["frame"] + 1
    for name in table.columns.difference([*_NAMES, *columns], sort=False):
        columns[str(as_spreadsheet_text(name))] = table[name]
    numbers = pd.DataFrame(columns, copy=False).select_dtypes(["number", "bool"])
    numbers = numbers.astype(dict.fromkeys(numbers.select_dtypes("bool"), np.int8))
    with writing(target) as file:
        csv.write_csv(pa.table({name: numbers[name].to_numpy() for name in numbers}), file)
