"""Small files in the instruments' layouts, written from the formats' descriptions."""

import struct

import h5py
import numpy as np
import tifffile

NM_PER_COUNT = 5 / 4096 * 10  # range code 4, with a piezo constant of 5 nm/V and a gain of 2


def write_asd(path, counts, *, size_nm, version=1, second_channel=None):
    """`counts` is (frame, y, x), and `size_nm` is (x, y)."""
    frames, rows, columns = counts.shape
    other = b"\0\0" if second_channel is None else b"PH"
    if version == 0:
        header = struct.pack(
            "<i2s2s5i4h3f2i", 0, b"TP", other, 0, 32, 2, 1, 3, columns, rows, *size_nm, 250, 5, 2, 4, 12
        )
        header += struct.pack("<Bi2xh6B2f12x3ih", 0, 0, 2020, *[1] * 6, 0, 0, frames, frames, 0, 0)
        header += b"me" + struct.pack("<2fi", 0, 0, 0) + b"\0" + b"abc"
    else:
        header = struct.pack(
            "<6i4s4s8i", version, 0, 32, 932, 2, 3, b"TP", other, frames, frames, 0, 0, columns, rows, *size_nm
        )
        header += struct.pack("<Bi8i3fi12x3i6f", *[0] * 10, 250, 0, 0, 0, 0, 4, 12, 0, 0, 0, 0, 5, 2) + b"meabc"
        if version == 2:
            header += struct.pack("<iid2i3i8i", frames, 0, 0, 255, 0, 2, 1, 1, *[0] * 8)
    images = [*counts, *([] if second_channel is None else second_channel)]
    path.write_bytes(header + b"".join(bytes(32) + image.astype("<u2").tobytes() for image in images))
    return path


def write_stack_as_asd(path, stack):
    counts = np.clip(2000 - (stack.heights - np.median(stack.heights)) / NM_PER_COUNT, 0, 4095).round()
    return write_asd(path, counts, size_nm=[round(side * stack.pixel_nm) for side in stack.heights.shape[:0:-1]])


def write_bruker(path, counts, width_nm, scan, image):
    """`scan` and `image` are further entries of those sections."""
    rows, columns = counts.shape
    stored = {"Data offset": 4096, "Data length": 2 * counts.size, "Bytes/pixel": 2}
    sizes = {"Samps/line": columns, "Number of lines": rows, "Scan Size": f"{width_nm} {width_nm} nm"}
    channel = {"@2:Image Data": 'S [Height] "Height"', "@2:Z scale": "V [Sens. Zsens] (0.005 V/LSB) 20 V"}
    sections = {
        "File list": {},
        "Ciao scan list": {"@Sens. Zsens": "V 10 nm/V", "Scan Size": f"{width_nm} nm", **scan},
        "Ciao image list": {**stored, **sizes, **channel, **image},
        "File list end": {},
    }
    header = "".join(
        f"\\*{title}\r\n" + "".join(f"\\{key}: {value}\r\n" for key, value in entries.items())
        for title, entries in sections.items()
    )
    path.write_bytes(header.encode().ljust(4096, b"\0") + counts.astype("<i2").tobytes())
    return path


def write_jpk(path, counts, *, reflect=False, unit="m", **options):
    """A count is 1e-9 of `unit`, and a pixel 1 nm."""
    grid = {0x8042: counts.shape[1] * 1e-9, 0x8043: len(counts) * 1e-9, 0x8045: int(reflect)}
    channel = {0x8050: "height", 0x8081: "nominal", 0x8090: "nominal", 0x80A2: unit, 0x80A4: 1e-9}
    with tifffile.TiffWriter(path) as tiff:
        for image, tags in ((np.zeros((4, 4), np.uint8), grid), (counts.astype(np.int32), channel)):
            extra = [(code, {float: "d", int: "i", str: "s"}[type(value)], 1, value) for code, value in tags.items()]
            tiff.write(image, extratags=extra, metadata=None, **options)
    return path


def write_jpk_movie(path, counts, *, reflect=False):
    """One frame, in which a count and a pixel are 1 nm."""
    rows, columns = counts.shape
    grid = {"jlength": rows, "ilength": columns, "vlength": rows * 1e-9, "ulength": columns * 1e-9}
    scaling = {"multiplier": 1e-9, "offset": 0.0, "unit.unit": "m"}
    with h5py.File(path, "w") as file:
        channel = file.create_group("Measurement_000/Channel_000")
        for name, value in {**grid, "reflect": str(reflect).lower()}.items():
            channel.parent.attrs[f"position-pattern.grid.{name}"] = value
        channel.attrs.update({f"net-encoder.scaling.{name}": value for name, value in scaling.items()})
        channel.attrs.update({"channel.name": "height", "retrace": "false"})
        channel["Height"] = counts.reshape(-1, 1).astype(np.int32)
    return path


def write_park(path, values, *, kind=0):
    """Heights are -2 (value + 1) nm, on pixels of 1 nm."""
    rows, columns = values.shape
    header = bytearray(580)
    name = "Z Height".encode("utf-16-le")
    struct.pack_into("<I64s32x2I32x2d", header, 0, kind, name, columns, rows, columns / 1000, rows / 1000)
    struct.pack_into("<3d16s88xI", header, 220, -0.002, 1, 1, "um".encode("utf-16-le"), 2)
    stored = values.astype("<f4").tobytes()
    tags = [(50432, "I", 1, 0x0E031301), (50433, "I", 1, 0x1000002), (50434, "B", len(stored), stored)]
    tifffile.imwrite(path, np.zeros((4, 4), np.uint8), extratags=[*tags, (50435, 7, 580, bytes(header))])
    return path
