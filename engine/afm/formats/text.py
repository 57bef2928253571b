"""One image as a text matrix, a line for each row from the top, as Gwyddion, ImageJ and MATLAB export it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine import limits
from engine.afm.formats.arrays import is_images
from engine.afm.formats.recording import Recording, nm_per, pixel_size
from engine.errors import InputError

TEXT_SUFFIXES = frozenset({".txt", ".dat", ".asc", ".csv", ".tsv"})
_LINES = limits.Limit(2**16, "lines in one text matrix")
_LINE_LENGTH = limits.Limit(2**20, "characters in one line")
_MOST_TABLE_COLUMNS = 15  # a table of localisations with more has names for them
_MOST_TITLE_LINES = 200
_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.IGNORECASE)
_NO_VALUE = re.compile(r"#(?:N/A|DIV/0!|VALUE!|NUM!|REF!)|\bN/?A\b")  # of spreadsheets and R
_TELLING_LENGTH = 1000  # characters at the start of a line that show whether it is a row
_STATED = re.compile(r"#\s*(channel|width|height|value units)\s*:([^;\t]*)", re.IGNORECASE)  # Gwyddion's header
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})?|0")
_NOT_A_MATRIX = "it is not a matrix of heights, which has only numbers and a line for each row of the image."


class _Matrix(NamedTuple):
    values: np.ndarray
    stated: dict[str, str]
    notes: tuple[str, ...]


def open_text(path: Path) -> Recording:
    values, stated, notes = _parse(path)
    shape, name = (1, *values.shape), stated.get("channel", "")
    return Recording(
        shape,
        lambda start, stop: _parse(path).values,  # not kept, since a movie is thousands of files
        pixel_size(_length_nm(stated.get("height", "")), _length_nm(stated.get("width", "")), shape, "nm"),
        stated.get("value units") or None,
        name,
        (name,),
        notes=notes,
        assumed={"first_row": "top"},
    )


def looks_like_matrix(path: Path) -> bool:
    """Whether a text file starts as an image does, and not as a table of localisations."""
    above = ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for _ in range(_MOST_TITLE_LINES):
            line = _plain(file.readline(_LINE_LENGTH.most))
            if _STATED.match(line):
                return True
            if _is_row(line):
                separator = _separator(line)
                columns = len(line.split(separator))
                return columns > _MOST_TABLE_COLUMNS and not _names_columns(above, separator, columns)
            above = line if line.strip() else above
    return False


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that hold anything, each with its number."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LINE_LENGTH.most + 1), ""), 1):
            _LINES.check(number)
            _LINE_LENGTH.check(len(line))
            if "\0" in line:
                raise InputError("it is not plain text; if it is a text matrix, save it as UTF-8.")
            if (line := _plain(line)).strip():
                yield number, line


def _plain(line: str) -> str:
    line = line.replace('"', "").replace("\N{MINUS SIGN}", "-").rstrip("\n")
    return _NO_VALUE.sub("nan", line) if "#" in line or "A" in line else line


def _is_row(line: str) -> bool:
    """Whether a line is mostly numbers, so that one bad cell does not make a title of the first row."""
    words = re.findall(r"[^\s,;]+", line[:_TELLING_LENGTH])
    return not line.lstrip().startswith("#") and 2 * sum(bool(_NUMBER.fullmatch(word)) for word in words) > len(words)


def _separator(line: str) -> str | None:
    """None stands for spaces. Commas between numbers that spaces part already are decimal commas."""
    if ";" in line or "\t" in line.strip():
        return ";" if ";" in line else "\t"
    return "," if "," in line and (len(line.split()) == 1 or ", " in line) else None


def _names_columns(line: str, separator: str | None, columns: int) -> bool:
    return not line.startswith("#") and sum(bool(cell.strip()) for cell in line.split(separator)) >= columns - 1


def _parse(path: Path) -> _Matrix:
    stated: dict[str, str] = {}
    rows: list[np.ndarray] = []
    above, separator, has_commas, could_be_thousands = "", None, False, True
    filled_rows, ends_empty = 0, True
    for number, line in _lines(path):
        if line.lstrip().startswith("#") or not (rows or _is_row(line)):
            if found := _STATED.match(line):
                stated[found[1].casefold()] = found[2].strip(" ,")
            above = line
            continue
        separator = separator if rows else _separator(line)
        cells = line.split(separator)
        if not rows and _names_columns(above, separator, max(len(cells), 4)):
            raise InputError("it is a table with named columns, not a matrix of heights.")
        if separator != ",":
            has_commas |= "," in line
            could_be_thousands = could_be_thousands and all(_THOUSANDS.fullmatch(cell.strip()) for cell in cells)
        if rows and len(cells) != len(rows[0]):
            raise InputError(f"line {number} has {len(cells)} values, and the lines above it have {len(rows[0])}.")
        limits.FRAME_PIXELS.check((len(rows) + 1) * len(cells))
        rows.append(_numbers(cells, number))
        filled_rows = len(rows) if line.strip(" \t,;") else filled_rows
        ends_empty &= not cells[-1].strip()
    if not rows:
        raise InputError(_NOT_A_MATRIX)
    if has_commas and could_be_thousands:
        raise InputError("its commas could mark decimals or thousands, as in 1,234; save it with decimal points.")
    # A spreadsheet adds empty rows below, and some programs end each line with a separator.
    values = np.array(rows[:filled_rows])[:, : -1 if ends_empty else None]
    values, notes = _without_numbering(values)
    if not is_images(values.shape):
        raise InputError(_NOT_A_MATRIX)
    return _Matrix(values, stated, notes)


def _numbers(cells: list[str], line_number: int) -> np.ndarray:
    values = np.empty(len(cells))
    for column, cell in enumerate(cells):
        try:
            values[column] = float(cell.replace(",", ".").strip() or "nan")
        except ValueError:
            raise InputError(f"line {line_number} holds {cell.strip()[:20]!r}, which is not a number.") from None
    return values


def _without_numbering(values: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """The matrix less a first row or column that counts 0, 1, 2 or 1, 2, 3, as pandas and ImageJ add."""

    def counts(line: np.ndarray) -> bool:
        return len(line) > 2 and line[0] in (0, 1, 2) and bool((np.diff(line) == 1).all())

    if not is_images(values.shape) or counts(values[-1, 1:]) or counts(values[1:, -1]):  # a ramp is an image
        return values, ()
    row, column = counts(values[0, 1:]), counts(values[1:, 0])
    parts = " and ".join(name for name, is_there in (("row", row), ("column", column)) if is_there)
    return values[int(row) :, int(column) :], (f"The numbering in its first {parts} is not read.",) if parts else ()


def _length_nm(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)\s*(\S+)", text)
    return float(found[1].replace(",", ".")) * (nm_per(found[2]) or 0) if found else 0.0
