"""Tables in HDF5 and MATLAB files: Picasso, DECODE and SMAP."""

import math
import re
from pathlib import Path

import h5py
import numpy as np

from engine import limits
from engine.errors import InputError, naming
from engine.smlm.formats.layouts import DECODE, PICASSO, SMAP
from engine.smlm.formats.stored import METADATA_BYTES, StoredTable, array_columns, check_size, count_columns
from engine.storing import matlab
from engine.storing.hdf5 import member, members, read_dataset

_PIXELSIZE = re.compile(rb"""(?m)(?:^|[{,\s]")Pixelsize"?: *['"]?(\d+\.?\d*(?:[eE][-+]?\d+)?)""")
_NOT_A_TABLE = "this is not a localisation table from Picasso, DECODE or SMAP."


def read_hdf5(path: Path, sidecar: Path | None = None) -> StoredTable:
    with h5py.File(path, "r") as file:
        if isinstance(locs := member(file, "locs"), h5py.Dataset) and locs.dtype.names:
            return _picasso(file, locs, sidecar or path.with_suffix(".yaml"))
        if isinstance(data := member(file, "data"), h5py.Group) and "xyz" in data:
            return _decode(file, data)
    return read_smap(path)


def read_smap(path: Path) -> StoredTable:
    arrays = matlab.read_struct(path, ("saveloc", "loc"), _check_shapes)
    if "xnm" not in arrays:
        raise InputError(_NOT_A_TABLE)
    rows = arrays["xnm"].size
    check_size(rows, len(arrays))
    columns = array_columns({name: values.ravel() for name, values in arrays.items() if values.size == rows})
    return StoredTable(columns, SMAP)


def _check_shapes(shapes: list[matlab.Shape]) -> None:
    check_size(max((max(shape, default=0) for shape in shapes), default=0), len(shapes))
    limits.TABLE_BYTES.check(8 * sum(map(math.prod, shapes)))


def _picasso(file: h5py.File, locs: h5py.Dataset, sidecar: Path) -> StoredTable:
    check_size(locs.size, count_columns(locs.dtype))
    if locs.dtype.hasobject:  # their size is known only once they are read
        raise InputError("its table has columns of varying length, which Picasso does not write.")
    metadata = b""
    if sidecar.is_file():
        with naming(sidecar.name):
            METADATA_BYTES.check(sidecar.stat().st_size)
        metadata = sidecar.read_bytes()
    elif isinstance(inside := member(file, "metadata"), h5py.Dataset) and inside.shape == ():
        metadata = bytes(read_dataset(inside, METADATA_BYTES)) if h5py.check_string_dtype(inside.dtype) else b""
    # Only this one key is needed, so the YAML is searched and never loaded.
    sizes = [float(size) for size in _PIXELSIZE.findall(metadata) if 0 < float(size) < math.inf]
    records = read_dataset(locs, limits.TABLE_BYTES).ravel()
    columns = array_columns({name: records[name] for name in records.dtype.names})
    return StoredTable(columns, PICASSO, (sizes[-1], sizes[-1]) if sizes else None)


def _decode(file: h5py.File, data: h5py.Group) -> StoredTable:
    meta = getattr(member(file, "meta"), "attrs", {})
    unit = meta.get("xy_unit", "")
    unit = unit.decode() if isinstance(unit, bytes) else str(unit)
    datasets = {
        name: found
        for name, found in members(data).items()
        if isinstance(found, h5py.Dataset) and found.shape and found.dtype.kind in "biuf"
    }
    _check_shapes([dataset.shape for dataset in datasets.values()])
    arrays = {name: read_dataset(dataset, limits.TABLE_BYTES) for name, dataset in datasets.items()}
    rows = len(arrays["xyz"])
    for name in [name for name in arrays if name.startswith("xyz")]:
        for axis, values in zip("xyz", arrays.pop(name).T, strict=False):
            stated = "nm" if axis == "z" else unit
            arrays[axis + name[3:] + (f" [{stated}]" if stated else "")] = values
    size = np.ravel(meta.get("px_size", ()))
    known = size.dtype.kind in "iuf" and size.size and bool(np.all(np.isfinite(size) & (size > 0)))
    columns = array_columns({name: values for name, values in arrays.items() if values.shape == (rows,)})
    return StoredTable(columns, DECODE, (float(size[0]), float(size[:2][-1])) if known else None)
