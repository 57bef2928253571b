"""What a Parquet file unpacks to. Its own byte counts are of encoded values, where a repeat takes almost no room."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from engine import limits
from engine.smlm.formats.stored import TEXT_BYTES, check_size

_BATCH_BYTES = 2**28


def check_unpacked_size(source: pa.NativeFile, metadata: pq.FileMetaData) -> None:
    """Refuse a file that is over a limit, without holding its values."""
    check_size(metadata.num_rows, metadata.num_columns)
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    check_size(sum(group.num_rows for group in groups), metadata.num_columns)
    limits.TABLE_BYTES.check(sum(group.total_byte_size for group in groups))
    values = text_bytes = 0
    texts = []
    for index in range(metadata.num_columns):
        chunks = [group.column(index) for group in groups]
        count = sum(chunk.num_values for chunk in chunks)  # more than the rows, in a column of lists
        limits.ROWS.check(count)
        values += count
        column = metadata.schema.column(index)
        if column.physical_type == "FIXED_LEN_BYTE_ARRAY":
            text_bytes += count * column.length
        elif column.physical_type == "BYTE_ARRAY":
            texts += [(number, index, chunk) for number, chunk in enumerate(chunks)]
    limits.TABLE_BYTES.check(8 * values)
    TEXT_BYTES.check(text_bytes + sum(chunk.total_uncompressed_size for _, _, chunk in texts))
    # No value is longer than all of its chunk, so most files need no closer look.
    if text_bytes + sum(chunk.num_values * chunk.total_uncompressed_size for _, _, chunk in texts) <= TEXT_BYTES.most:
        return
    for group, index, chunk in texts:
        if any(encoding.endswith("DICTIONARY") for encoding in chunk.encodings):
            reader = pq.ParquetFile(source, metadata=metadata, read_dictionary=[index]).reader
            parts = [reader.read_row_group(group, column_indices=[index])]
        elif "DELTA_BYTE_ARRAY" in chunk.encodings:  # each value may repeat most of the one before
            rows = max(_BATCH_BYTES // max(chunk.total_uncompressed_size, 1), 1)
            parts = pq.ParquetFile(source, metadata=metadata).reader.iter_batches(rows, [group], [index])
        else:
            parts = []
            text_bytes += chunk.total_uncompressed_size
        for part in parts:
            text_bytes += _text_bytes(part.column(0))
            TEXT_BYTES.check(text_bytes)
    limits.TABLE_BYTES.check(8 * values + text_bytes)


def _text_bytes(values: pa.Array | pa.ChunkedArray) -> int:
    if isinstance(values, pa.ChunkedArray):
        return sum(map(_text_bytes, values.chunks))
    if isinstance(values, pa.DictionaryArray):
        lengths = pc.binary_length(values.dictionary.cast(pa.large_binary()))
        return int(pc.sum(lengths.take(values.indices)).as_py() or 0)
    if isinstance(values, pa.StructArray):
        return sum(map(_text_bytes, values.flatten()))
    return _text_bytes(values.values) if pa.types.is_nested(values.type) else int(values.nbytes)
