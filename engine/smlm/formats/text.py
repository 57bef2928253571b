"""The one reader of text tables, gzipped or not. It parses block by block, so memory follows the numbers."""

import codecs
import gzip
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from engine import limits
from engine.errors import InputError
from engine.running.parallel import fan_out
from engine.running.progress import Progress
from engine.smlm.formats.layouts import ELYRA, recognise
from engine.smlm.formats.stored import LARGE_TABLE_BYTES, TEXT_BYTES, StoredTable, check_size, named_columns
from engine.smlm.formats.text_header import SPACES, Header, find_header

GZIP_SIGNATURE = b"\x1f\x8b"
_BLOCK_BYTES = 4 * 2**20
# A smaller file is not worth loading the quick parser for, or Numba too.
_LARGE_BYTES, _WORTH_NUMBA_BYTES = 8 * 2**20, 100 * 2**20
_GATHERED_VALUES = 2**22  # Arrow gives memory back only in large pieces, so blocks are joined into such columns
_SAMPLE_BYTES = 2**12
_HEAD_BYTES = 2**18
_HEAD_LINES = 400
_LONGEST_NUMBER = 32  # bytes, with its quotes and separator
_SKIPPED_LINES = limits.Limit(100_000, "comments and blank lines among the rows")
_TOTALS_ROW = re.compile(rb'(?i)(?<=[\r\n])"?(?:totals?|sum|mean|average):?"?[\t,;| ][^\r\n]*\s*\Z')


def read_text(path: Path, *, decimal: str | None, progress: Progress, only_looking: bool = False) -> StoredTable:
    """`only_looking` says that no analysis follows, which would load Numba anyway."""
    header, skipped_bytes = _read_header(path, decimal)
    _check_size(path, len(header.names))
    is_large = path.stat().st_size >= (_WORTH_NUMBA_BYTES if only_looking else _LARGE_BYTES)

    def parse(read: tuple[bytearray, float]) -> tuple[pa.Table, float]:
        block, share = read
        return _parse(block, header, is_last=share == 1, is_large=is_large), share

    tables, latest, rows = [], [], 0
    for table, share in fan_out(parse, _blocks_of_rows(path, header, skipped_bytes)):
        latest.append(table)
        rows += len(table)
        check_size(rows, len(header.names))
        takes_room = 8 * rows * len(header.names) > LARGE_TABLE_BYTES
        if takes_room and sum(map(len, latest)) * len(header.names) >= _GATHERED_VALUES:
            tables.append(_joined(latest, header.decimal_mark).combine_chunks())
            latest.clear()
        progress(share, f"Read {rows:,} rows")
    if not rows:
        raise InputError("it has a header but no rows, so it holds no localisations.")
    table = _joined(tables + latest, header.decimal_mark)
    columns = named_columns(header.names, table)
    for (name, column), heading in zip(list(columns.items()), header.names, strict=True):
        if not heading and column.null_count == rows:  # rows that end in a separator
            del columns[name]
    return StoredTable(columns, decimal_mark=header.decimal_mark, thousands_marked=header.thousands)


def _blocks_of_rows(path: Path, header: Header, skipped_bytes: int) -> Iterator[tuple[bytearray, float]]:
    """The blocks without the header, and up to any footer."""
    has_footer = recognise(header.names) is ELYRA
    for block, share in _blocks(path):
        del block[:skipped_bytes]
        skipped_bytes = 0
        block, footer, _ = block.partition(b"\0") if has_footer else (block, b"", b"")
        if block and not block.isspace():
            yield block, share
        if footer:
            return


def _blocks(path: Path, size: int = _BLOCK_BYTES) -> Iterator[tuple[bytearray, float]]:
    """Runs of whole lines, each with the share of the file that has been read, which is 1 for the last."""
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_SIGNATURE) else file
        rest = bytearray()
        while True:
            block = bytearray(len(rest) + size)  # filled and cut in place, which spares two copies
            block[: len(rest)] = rest
            if (count := stream.readinto(memoryview(block)[len(rest) :])) < size:
                break
            end = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1
            if not end:
                raise InputError("this is not a localisation table, as it has no rows.")
            rest = block[end:]
            del block[end:]
            yield block, min(file.tell() / path.stat().st_size, 0.999)
        del block[len(rest) + count :]
        yield block, 1.0


def _read_header(path: Path, decimal: str | None) -> tuple[Header, int]:
    """The header, and the number of bytes up to the first row."""
    head, _ = next(_blocks(path, _HEAD_BYTES))
    text, nul, _ = head.partition(b"\0")
    lines = text.splitlines(keepends=True)[:_HEAD_LINES]
    if nul and len(lines) < 2:
        raise InputError("this is not a localisation table in a known format, nor text saved as UTF-8.")
    header = find_header([line.decode("utf-8-sig", errors="replace").rstrip("\r\n") for line in lines], decimal)
    return header, sum(map(len, lines[: header.lines])) or len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)


def _check_size(path: Path, columns: int) -> None:
    """Count the lines of a file that could be over a limit, without keeping any."""
    size = path.stat().st_size
    limits.TABLE_BYTES.check(size)
    check_size(0, columns)
    head, share = next(_blocks(path, _HEAD_BYTES))
    with path.open("rb") as file:
        packed = file.read(2) == GZIP_SIGNATURE
    most_rows = min(limits.ROWS.most, limits.TABLE_BYTES.most / (8 * columns))
    if not packed and _count_lines(head) / share < most_rows / 2:
        return
    unpacked = lines = 0
    for block, _ in _blocks(path):
        unpacked, lines = unpacked + len(block), lines + _count_lines(block)
        limits.TABLE_BYTES.check(unpacked)
        check_size(lines - 1, columns)
        TEXT_BYTES.check(unpacked - _LONGEST_NUMBER * lines * columns)


def _count_lines(block: bytearray) -> int:
    return block.count(b"\n") or block.count(b"\r")


def _parse(block: bytearray, header: Header, *, is_last: bool, is_large: bool) -> pa.Table:
    if is_last:
        block[-4096:] = _TOTALS_ROW.sub(b"", block[-4096:])
    if header.ragged:
        block = bytearray(re.sub(rb"(?m)^((?:\S+ +){%d})[^\r\n]*" % len(header.names), rb"\1", block))
    if header.separator == SPACES:
        block = _single_spaced(block)
    if not block.isascii():
        block = bytearray(block.decode(errors="replace").encode())
    sample = block[: block.find(b"\n", _SAMPLE_BYTES) + 1]
    if is_large and sample and b'"' not in sample:
        from engine.smlm.formats.plain_rows import parse_plain_rows

        schema = _parse_any_rows(sample, header, is_last=False).schema
        if tables := parse_plain_rows(block, schema, header.separator, header.decimal_mark):
            return _joined(tables, header.decimal_mark)
    return _parse_any_rows(block, header, is_last=is_last)


def _parse_any_rows(block: bytearray, header: Header, *, is_last: bool) -> pa.Table:
    uneven: list[csv.InvalidRow] = []
    width, skipped = len(header.names), 0

    def skip_if_not_data(row: csv.InvalidRow) -> str:
        nonlocal skipped
        if re.fullmatch(r'[\s,;|"\x1a]*(#.*)?', row.text):
            skipped += 1
            return "skip" if skipped <= _SKIPPED_LINES.most else "error"
        uneven.append(row)
        return "error"

    try:
        return csv.read_csv(
            pa.py_buffer(block),
            csv.ReadOptions(column_names=[str(number) for number in range(width)]),
            csv.ParseOptions(
                delimiter=header.separator, newlines_in_values=b'"' in block, invalid_row_handler=skip_if_not_data
            ),
            csv.ConvertOptions(decimal_point=header.decimal_mark, true_values=["True"], false_values=["False"]),
        )
    except pa.ArrowInvalid:
        _SKIPPED_LINES.check(skipped)
        if not uneven:
            raise
    row = uneven[0]
    if is_last and row.actual_columns < width and block.endswith(row.text.encode()):
        raise InputError(f"the file is cut short: its last row has {row.actual_columns} of {width} values.")
    raise InputError(f"the row that starts {row.text[:40]!r} has {row.actual_columns} values, not {width}.")


def _single_spaced(block: bytearray) -> bytearray:
    while b"  " in block:
        block = block.replace(b"  ", b" ")
    for end in (b"\n", b"\r"):
        block = block.replace(b" " + end, end).replace(end + b" ", end)
    return block.strip(b" ")


def _joined(tables: list[pa.Table], decimal_mark: str) -> pa.Table:
    """One table from blocks in which a column may have been taken for whole numbers, fractions or text."""
    schemas = [table.schema.types for table in tables]
    for index, name in enumerate(tables[0].column_names):
        kinds = {types[index] for types in schemas} - {pa.null()}
        if len(kinds) > 1:
            common = pa.float64() if kinds == {pa.int64(), pa.float64()} else pa.string()
            tables = [table.set_column(index, name, _cast(table[index], common, decimal_mark)) for table in tables]
    return pa.concat_tables(tables, promote_options="default")


def _cast(column: pa.ChunkedArray, kind: pa.DataType, decimal_mark: str) -> pa.ChunkedArray:
    cast = column.cast(kind, safe=False)
    as_written = pa.types.is_floating(column.type) and pa.types.is_string(kind)
    return pc.replace_substring(cast, ".", decimal_mark) if as_written else cast
