"""Result tables as CSV that is safe to open in a spreadsheet."""

import pandas as pd

from engine.errors import printable
from engine.storing.files import Target, writing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_spreadsheet_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    return printable(f"'{value}" if value.startswith(_FORMULA_STARTS) else value)


def write_csv(table: pd.DataFrame, target: Target) -> None:
    """Write a table without its index; names that users typed stay text."""
    safe = table.rename(columns=as_spreadsheet_text)
    for column in safe.columns:
        if not pd.api.types.is_numeric_dtype(safe[column]):
            safe[column] = safe[column].astype(object).map(as_spreadsheet_text)
    with writing(target) as file:
        safe.to_csv(file, index=False, lineterminator="\n")
