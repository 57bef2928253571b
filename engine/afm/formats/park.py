"""Park Systems scans: TIFFs whose picture is a thumbnail, with the heights and their header in tags."""

import struct
from pathlib import Path

import tifffile

from engine.afm.formats.recording import Recording, choose_channel, packed_frames, pixel_size, refuse_force_data
from engine.errors import InputError

MAGIC_TAG, _VERSION, _DATA, _HEADER = 50432, 50433, 50434, 50435
_FIRST_VERSION = 0x1000001  # it stores 16-bit counts, and does not say so
_HEADER_BYTES = 352
_IMAGE, _SPECTROSCOPY = 0, 2
_TYPES = {0: "<i2", 1: "<i4", 2: "<f4"}


def open_park(path: Path, channel: str | None) -> Recording:
    with tifffile.TiffFile(path) as tiff:
        tags = tiff.pages.first.tags
        tiff.filehandle.seek(tags[_HEADER].valueoffset)
        header, version, data = tiff.filehandle.read(_HEADER_BYTES), tags[_VERSION].value, tags[_DATA]
    kind, name, columns, rows, width, height = struct.unpack_from("<I64s32x2I32x2d", header)
    gain, scale, offset, unit, code = struct.unpack_from("<3d16s88xI", header, 220)
    if kind == _SPECTROSCOPY:
        refuse_force_data("Park spectroscopy curves")
    if kind != _IMAGE:
        raise InputError("it holds a Park line profile, not an image.")
    dtype, shape, names = _TYPES[0 if version == _FIRST_VERSION else code], (1, rows, columns), (_text(name),)
    choose_channel(names, channel)
    counts = packed_frames(path, data.valueoffset, dtype, shape)
    if data.valuebytecount != rows * columns * int(dtype[2]):
        raise InputError(f"its header is damaged: {data.valuebytecount:,} bytes do not make {rows} x {columns}.")
    return Recording(
        shape,
        lambda start, stop: gain * (counts(start, stop).astype(float) * (scale or 1.0) + offset),
        pixel_size(height, width, shape, "um"),
        _text(unit) or None,
        names[0],
        names,
    )


def _text(stored: bytes) -> str:
    return stored.decode("utf-16-le", "replace").partition("\0")[0]
