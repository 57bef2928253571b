"""A stored column's values as numbers, text or channels."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from engine.errors import InputError
from engine.running.parallel import over_cores
from engine.smlm.formats.stored import StoredTable

MOST_CHANNELS = 256


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Columns of bytes that are not UTF-8 as text; any other column as it is."""
    if not pa.types.is_binary(column.type):
        return column
    distinct = column.unique()
    texts = pa.array([value and value.decode(errors="replace") for value in distinct.to_pylist()], pa.string())
    return pa.chunked_array(pc.take(texts, pc.index_in(column, distinct)))


def as_stored(column: pa.ChunkedArray) -> np.ndarray | pd.Series:
    """One of the user's other columns."""
    is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return _copied(column) if is_numeric else as_text(column).to_pandas()


def _copied(column: pa.ChunkedArray, kind: type | None = None) -> np.ndarray:
    """Numbers in NumPy's own memory which, unlike Arrow's, goes back to the system as soon as it is let go."""
    chunks = [chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks or [column.combine_chunks()]]
    starts = np.cumsum([0, *map(len, chunks)])
    values = np.empty(starts[-1], kind or np.result_type(*{chunk.dtype for chunk in chunks}))

    def copy(first: int, last: int) -> None:
        np.concatenate(chunks[first:last], out=values[starts[first] : starts[last]])

    over_cores(copy, len(chunks))
    return values


def read_numbers(stored: StoredTable, name: str) -> np.ndarray:
    """A column as float64, NaN where it is blank."""
    column = as_text(stored.columns[name])
    numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null
    if any(is_kind(column.type) for is_kind in numeric):
        is_whole = pa.types.is_integer(column.type)  # converted as it is copied
        return _copied(column if is_whole else column.cast(pa.float64(), safe=False), np.float64)
    texts = pc.utf8_trim_whitespace(column.cast(pa.string())).to_pandas()
    values = pd.to_numeric(_plainly_written(texts, stored), errors="coerce").to_numpy(np.float64, na_value=np.nan)
    wrong = np.isnan(values) & ~(texts.isna() | texts.str.casefold().isin(("", "nan", "na", "n/a", "null")))
    if wrong.any():
        row = int(np.argmax(wrong))
        raise InputError(f"column {name} holds {texts[row][:40]!r} in data row {row + 1:,}, which is not a number.")
    return values


def _plainly_written(texts: pd.Series, stored: StoredTable) -> pd.Series:
    """Numbers with a decimal point and no marks between thousands, as far as the file shows which is which."""
    decimal, thousands = (",", ".") if stored.decimal_mark == "," else (".", ",")
    texts = texts.str.replace("−", "-").str.replace("[\xa0\u202f]", "", regex=True)
    if stored.thousands_marked:
        grouped = texts.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?", na=False)
        texts = texts.mask(grouped, texts.str.replace(thousands, ""))
    return texts.str.replace(thousands, "?").str.replace(decimal, ".")


def whole_where_possible(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    return whole if np.array_equal(whole, values) else values


def read_channels(stored: StoredTable, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's channel as an index, and the channels' names in the order of their numbers or the alphabet."""
    column = as_text(stored.columns.pop(name))
    codes, values = pd.factorize(column.to_pandas(), use_na_sentinel=False)
    if len(values) > MOST_CHANNELS:
        raise InputError(f"column {name} holds {len(values):,} channels, over the limit of {MOST_CHANNELS}.")
    keys = [_channel_key(value) for value in values]
    spelling = {key: _normalised(value) for key, value in reversed(list(zip(keys, values, strict=True)))}
    unused = [(0, float(number), "") for number in stored.channel_labels if stored.keep_unused_channels]
    order = sorted({*keys, *unused})
    names = []
    for kind, number, text in order:
        numbered = stored.channel_labels.get(int(number), f"{number:g}") if number.is_integer() else f"{number:g}"
        names.append((numbered, spelling.get((kind, number, text), ""), "unnamed")[kind])
    distinct = [f"{name} {key[1]:g}" if names.count(name) > 1 else name for name, key in zip(names, order, strict=True)]
    return np.array([order.index(key) for key in keys], np.int32)[codes], tuple(distinct)


def _channel_key(value: object) -> tuple[int, float, str]:
    """Sorts numbers first, then names whatever their case, then blanks."""
    text = "" if pd.isna(value) else _normalised(value).casefold()
    number = pd.to_numeric(text, errors="coerce")
    if np.isfinite(number):
        return 0, float(number), ""
    return (1, 0.0, text) if text else (2, 0.0, "")


def _normalised(value: object) -> str:
    return unicodedata.normalize("NFKC", str(value)).strip()
