"""Reading HDF5 files that come from anywhere: nothing outside the file is opened, and sizes are checked first."""

import math
from typing import Any

import h5py

from engine.errors import InputError
from engine.limits import Limit

# HDF5 unpacks a whole chunk to give any one value of it.
_CHUNK_BYTES = Limit(2**30, "bytes in one HDF5 chunk (once unpacked)")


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
    _CHUNK_BYTES.check(math.prod(dataset.chunks or ()) * dataset.dtype.itemsize)
    if dataset.size and dataset.id.get_storage_size() == 0:
        raise InputError("it describes data that it does not hold.")


def read_dataset(dataset: h5py.Dataset, most_bytes: Limit) -> Any:
    """The whole of a dataset, if that is within the limit."""
    most_bytes.check(math.prod(dataset.shape or ()) * dataset.dtype.itemsize)
    check_dataset(dataset)
    return dataset[()]
