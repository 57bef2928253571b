"""Reading HDF5 files that come from anywhere: nothing outside the file is opened, and sizes are checked first."""

import math
import zlib
from contextlib import suppress
from typing import Any

import h5py

from engine.errors import InputError
from engine.limits import Limit

# HDF5 unpacks a whole chunk to give any one value of it.
_CHUNK_BYTES = Limit(2**30, "bytes in one HDF5 chunk (once unpacked)")
_MOST_COMPRESSION = 4096  # four times that of zlib; what is past it was never written, and reads as a fill value
_HARMLESS_BYTES = 2**26
_PIECE = 2**20


def member(group: h5py.Group, name: str) -> Any:
    """The group or dataset of this name, or None. Links, which can lead to any other file, are not followed."""
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        return None
    found = group[name]
    if isinstance(found, h5py.Dataset) and (found.external or found.is_virtual):
        raise InputError(f"its dataset {name} points to data in other files, which are not opened.")
    return found


def members(group: h5py.Group) -> dict[str, Any]:
    """All that `member` gives of a group, by name."""
    return {name: found for name in group if (found := member(group, name)) is not None}


def check_dataset(dataset: h5py.Dataset) -> None:
    """Refuse a dataset that was never written or has oversized chunks. Its shape is the caller's to check."""
    _CHUNK_BYTES.check(chunk_bytes := math.prod(dataset.chunks or ()) * dataset.dtype.itemsize)
    stored = dataset.id.get_storage_size()
    if dataset.size and (not stored or dataset.nbytes > _MOST_COMPRESSION * stored + _HARMLESS_BYTES):
        raise InputError("it describes data that it does not hold.")
    layout = dataset.id.get_create_plist()
    filters = [layout.get_filter(index)[0] for index in range(layout.get_nfilters())]
    if len(set(filters)) < len(filters):
        raise InputError("it is damaged: its data are compressed twice over.")
    if h5py.h5z.FILTER_DEFLATE in filters:
        dataset.id.chunk_iter(lambda chunk: _check_chunk(dataset, chunk, chunk_bytes))


def _check_chunk(dataset: h5py.Dataset, chunk: Any, chunk_bytes: int) -> None:
    """HDF5 makes room for whatever a chunk unpacks to, whichever size the dataset gives it."""
    if 1024 * chunk.size < 4 * (chunk_bytes + _HARMLESS_BYTES):  # zlib packs about a thousandfold at most
        return
    packed, unpacker, unpacked = dataset.id.read_direct_chunk(chunk.chunk_offset)[1], zlib.decompressobj(), 0
    with suppress(zlib.error):  # HDF5 stops there too, and says so
        for start in range(0, len(packed), _PIECE // 64):
            unpacked += len(unpacker.decompress(packed[start : start + _PIECE // 64]))
            if unpacked > chunk_bytes + _PIECE:
                raise InputError("it is damaged: a chunk unpacks to more than its size.")


def read_dataset(dataset: h5py.Dataset, most_bytes: Limit) -> Any:
    """The whole of a dataset, if that is within the limit."""
    most_bytes.check(math.prod(dataset.shape or ()) * dataset.dtype.itemsize)
    check_dataset(dataset)
    return dataset[()]
