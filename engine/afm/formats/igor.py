"""Asylum Research scans: Igor binary waves of version 5 (.ibw)."""

import struct
from pathlib import Path

from engine.afm.formats.recording import (
    Recording,
    choose_channel,
    numbered,
    packed_frames,
    pixel_size,
    refuse_force_data,
    require_bytes,
)
from engine.errors import InputError

_DATA_OFFSET = 384
_LABEL_BYTES = 32
_MOST_CHANNELS = 1024
_TYPES = {2: "f4", 4: "f8", 0x08: "i1", 0x10: "i2", 0x20: "i4", 0x48: "u1", 0x50: "u2", 0x60: "u4"}
# The wave's one data unit is that of its first channel; Asylum names the others after what they measure.
_UNITS = {
    "height": "m",
    "zsensor": "m",
    "amplitude": "m",
    "deflection": "m",
    "phase": "deg",
    "current": "amperes",
    "frequency": "Hz",
    "potential": "V",
}


def open_igor(path: Path, channel: str | None) -> Recording:
    with path.open("rb") as file:
        header = file.read(_DATA_OFFSET)
        order = "<" if header[0] else ">"
        version, *sections = struct.unpack_from(f"{order}h2x12I", header)
        kind, columns, rows, layers, chunks, step_x, step_y = struct.unpack_from(f"{order}h50x4i2d", header, 80)
        if version != 5 or kind not in _TYPES:
            raise InputError("it is not an Igor wave of version 5 that holds real numbers.")
        if chunks or not 0 <= layers <= _MOST_CHANNELS:
            raise InputError("it holds no images: the wave has too many layers or dimensions.")
        require_bytes(path, 64 + sum(sections))
        file.seek(64 + sum(sections[:9]))
        if not layers and b"Defl" in file.read(min(sections[9], _LABEL_BYTES * _MOST_CHANNELS)):
            refuse_force_data("an Asylum force curve")  # its columns are the channels
        if not rows:
            refuse_force_data("a single curve")
        file.seek(64 + sum(sections[:10]))
        labels = file.read(min(sections[10], _LABEL_BYTES * (layers + 1)))
    # The first label names the dimension itself.
    names = numbered([_text(labels, _LABEL_BYTES * at, _LABEL_BYTES) or f"layer {at}" for at in range(1, layers + 1)])
    names = names or ("layer 1",)
    index = choose_channel(names, channel)
    layer = packed_frames(path, _DATA_OFFSET, order + _TYPES[kind], (len(names), rows, columns))
    data_unit, x_unit = _text(header, 212, 4), _text(header, 216, 4)
    signal = names[index].casefold().removeprefix("nap")
    otherwise = "V" if len(names) > 1 and labels else data_unit or None
    return Recording(
        (1, rows, columns),
        # An axis may run backwards.
        lambda start, stop: layer(index, index + 1)[:, :: -1 if step_y < 0 else 1, :: -1 if step_x < 0 else 1],
        pixel_size(abs(step_y), abs(step_x), (1, 1), x_unit),
        next((unit for name, unit in _UNITS.items() if signal.startswith(name)), otherwise),
        names[index],
        names,
    )


def _text(stored: bytes, offset: int, length: int) -> str:
    return stored[offset : offset + length].partition(b"\0")[0].decode("latin-1")
