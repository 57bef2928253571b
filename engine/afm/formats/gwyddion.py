"""Gwyddion's own files (.gwy). The gwyfile library is not used, because it never returns from some damaged ones."""

import mmap
import re
import struct
from pathlib import Path
from typing import Any

from engine.afm.formats.recording import (
    Recording,
    choose_channel,
    numbered,
    packed_frames,
    pixel_size,
    require_bytes,
)
from engine.errors import InputError

_NUMBERS = {"b": "<?", "c": "<B", "i": "<i", "q": "<q", "d": "<d"}  # in capitals, arrays of them


def open_gwyddion(path: Path, channel: str | None) -> Recording:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as stored:
        stored.seek(len(b"GWYP"))
        container = _object(stored, path)
    keys = sorted((key for key in container if re.fullmatch(r"/\d+/data", key)), key=lambda key: (len(key), key))
    names = numbered([str(container.get(f"{key}/title", f"channel {key.split('/')[1]}")) for key in keys])
    index = choose_channel(names, channel)
    image = container[keys[index]]
    shape, (offset, count) = (1, image["yres"], image["xres"]), image["data"]
    if count != shape[1] * shape[2]:
        raise InputError(f"its header is damaged: {count:,} pixels do not make {shape[1]} x {shape[2]}.")
    values = packed_frames(path, offset, "<f8", shape)
    xy_unit, z_unit = (image.get(key, {}).get("unitstr") or None for key in ("si_unit_xy", "si_unit_z"))
    return Recording(
        shape,
        lambda start, stop: values(start, stop)[:, ::-1],  # Gwyddion's first row is the top
        pixel_size(image.get("yreal", 0), image.get("xreal", 0), shape, xy_unit),
        z_unit,
        names[index],
        names,
    )


def _object(stored: mmap.mmap, path: Path) -> dict[str, Any]:
    """The components of the object that comes next. An array of numbers is given as its offset and length."""
    _text(stored)
    end = _number(stored, "<I") + stored.tell()
    require_bytes(path, end)
    components: dict[str, Any] = {}
    while stored.tell() < end:
        name, kind = _text(stored), chr(stored.read_byte())
        count = _number(stored, "<I") if kind.isupper() else 1
        if kind in _NUMBERS:
            components[name] = _number(stored, _NUMBERS[kind])
        elif kind.lower() in _NUMBERS:
            components[name] = stored.tell(), count
            stored.seek(count * struct.calcsize(_NUMBERS[kind.lower()]), 1)
        elif kind in "sSoO":
            for _ in range(count):  # of a list, which no image needs, only the last is kept
                components[name] = _text(stored) if kind in "sS" else _object(stored, path)
        else:
            raise InputError("it is damaged: it holds a value of no known type.")
    return components


def _number(stored: mmap.mmap, layout: str) -> Any:
    return struct.unpack(layout, stored.read(struct.calcsize(layout)))[0]


def _text(stored: mmap.mmap) -> str:
    if (end := stored.find(b"\0")) < 0:
        raise InputError("it is cut short or damaged: a name has no end.")
    return stored.read(end + 1 - stored.tell())[:-1].decode(errors="replace")
