"""Small AFM files that claim or unpack to gigabytes are refused under a cap on memory and on time."""

import io
import json
import re
import struct
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import pytest
import tifffile

from tests.afm.instruments import write_asd, write_bruker, write_jpk, write_jpk_movie, write_park

CAP_BYTES, CAP_CPU_S = 900 * 2**20, 60
UNDER_A_CAP = f"""
import json, resource, sys
from engine.cli import main
resource.setrlimit(resource.RLIMIT_DATA, ({CAP_BYTES}, {CAP_BYTES}))
resource.setrlimit(resource.RLIMIT_CPU, ({CAP_CPU_S}, {CAP_CPU_S}))
for path in json.loads(sys.argv[1]):
    print(main(["info", path, "--pixel", "1", "--height-unit", "nm"]))
"""
IMAGE = np.arange(96).reshape(8, 12)
HUGE = (2000, 8000, 8000)


def deflated(start=b"", gigabytes=2):
    """A zlib stream of `start` and then zeros, which lacks its end."""
    packer = zlib.compressobj()
    head = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    return head + (packer.compress(bytes(2**24)) + packer.flush(zlib.Z_FULL_FLUSH)) * 64 * gigabytes


def patch(path, offset, layout, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, offset, *values)
    path.write_bytes(content)


def set_tags(path, **values):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in values.items():
            tiff.pages[-1].aspage().tags[name].overwrite(value, dtype="I")


def write_tiffs(folder):
    strip = {"shape": IMAGE.shape, "dtype": "f4", "compression": "zlib"}
    tifffile.imwrite(folder / "strip.tif", iter([deflated()]), **strip)
    tifffile.imwrite(folder / "sparse.tif", IMAGE.astype("f4"), metadata=None)
    set_tags(folder / "sparse.tif", ImageWidth=8000, ImageLength=8000, RowsPerStrip=8000, StripByteCounts=0)
    for name, about in (("shaped", json.dumps({"shape": [10**6, 8, 12]})), ("imagej", "ImageJ=1\nimages=999999999")):
        tifffile.imwrite(folder / f"{name}.tif", IMAGE.astype("f4"), description=about, metadata=None)
    tifffile.imwrite(folder / "codec.tif", IMAGE.astype("u1"), compression="png")
    set_tags(write_jpk(folder / "wide.jpk", IMAGE), ImageWidth=10**5, ImageLength=10**5)
    with tifffile.TiffFile(write_park(folder / "park.tiff", IMAGE)) as tiff:
        header = tiff.pages.first.tags[50435].valueoffset
    patch(folder / "park.tiff", header + 100, "<2I", 8000, 8000)


def write_zip(path, content, claimed, method=zipfile.ZIP_DEFLATED):
    """An archive of one array whose packed bytes are `content`."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("heights.npy", content)
        archive.filelist[0].compress_type, archive.filelist[0].file_size = method, claimed


def write_arrays(folder):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (32, 8000, 8000)})
    (folder / "short.npy").write_bytes(header.getvalue())
    write_zip(folder / "pixels.npz", deflated(header.getvalue())[2:], 2**31)
    write_zip(folder / "header.npz", deflated(b"\x93NUMPY\2\0" + struct.pack("<I", 2**31))[2:], 2**31)
    write_zip(folder / "bzip2.npz", b"BZh9", 2**31, zipfile.ZIP_BZIP2)
    for name, shape, length in (("pixels", HUGE, 2**31), ("longer", (8, 8, 1), 512)):
        array = struct.pack("<2I4I2I3I4x2H4s2I", 14, 2**31, 6, 8, 6, 0, 5, 12, *shape, 1, 1, b"a", 9, length)
        packed = deflated(array[:4] + struct.pack("<I", 56 + length) + array[8:])
        start = b"MATLAB 5.0".ljust(124) + b"\0\1IM" + struct.pack("<2I", 15, len(packed))
        (folder / f"{name}.mat").write_bytes(start + packed)


def write_hdf5(folder):
    for name, shape in (("pixels", HUGE), ("unwritten", (16, 8000, 8000)), ("chunk", (9, 8, 8))):
        with h5py.File(path := folder / f"{name}-7.3.mat", "w", userblock_size=512) as file:
            dataset = file.create_dataset("a", shape, "f8", chunks=(8, 8, 8), compression="gzip")
            dataset.id.write_direct_chunk((0, 0, 0), deflated() if name == "chunk" else zlib.compress(bytes(4096)))
        patch(path, 0, "10s", b"MATLAB 7.3")
    for name, frames in (("unwritten", 10**6), ("frames", 10**9)):
        with h5py.File(write_jpk_movie(folder / f"{name}.h5-jpk", IMAGE), "r+") as file:
            del (channel := file["Measurement_000/Channel_000"])["Height"]
            channel.create_dataset("Height", (96, frames), "i4", chunks=(96, 1))[:, 0] = 1
            file.create_dataset("Measurement_000/meta-data/start-times", (frames,), "f8", chunks=(8,))[0] = 1


def write_others(folder):
    patch(write_asd(folder / "frames.asd", IMAGE[None], size_nm=(12, 8)), 36, "<i8x2i", *HUGE)
    write_bruker(folder / "lines.spm", IMAGE, 12, {}, {"Number of lines": 10**9})
    (folder / "layers.ibw").write_bytes(struct.pack("<h78xh50x4i", 5, 2, 8000, 8000, 1, 0).ljust(400, b"\0"))
    (folder / "list.gwy").write_bytes(b"GWYPGwyContainer\0" + struct.pack("<I2scI", 7, b"a", b"O", 2**32 - 1))
    (folder / "line.txt").write_text("1 " * 2**20)
    (folder / "lines.txt").write_text("\n" * 2**20)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_oversized_afm_files_are_refused_under_a_cap(tmp_path):
    for write in (write_tiffs, write_arrays, write_hdf5, write_others):
        write(tmp_path)
    files = sorted(tmp_path.iterdir())
    command = [sys.executable, "-c", UNDER_A_CAP, json.dumps(list(map(str, files)))]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.stdout.split() == ["2"] * len(files), finished.stderr
    for path, message in zip(files, finished.stderr.splitlines(), strict=True):
        assert message.startswith(f"nanoloupe: {path.name}: ")
        assert re.search("limit|damaged|does not hold|compress", message) and "alloc" not in message.lower()
