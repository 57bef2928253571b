"""Small tables that unpack to far more than the limits are refused under a cap on memory and processor time."""

import gzip
import json
import struct
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import savemat

from engine import limits
from engine.smlm import read_field

CAP_BYTES, CAP_CPU_S = 1500 * 2**20, 60
UNDER_A_CAP = f"""
import resource, sys
from engine.cli import main
from engine.smlm.formats.stored import TEXT_BYTES
object.__setattr__(TEXT_BYTES, "most", 2**28)  # spares unpacking gigabytes to reach it
resource.setrlimit(resource.RLIMIT_DATA, ({CAP_BYTES}, {CAP_BYTES}))
resource.setrlimit(resource.RLIMIT_CPU, ({CAP_CPU_S}, {CAP_CPU_S}))
for path in sys.argv[1:]:
    print(main(["info", path, "--pixel", "100"]))
"""
XY = [("x", "f4"), ("y", "f4")]


def write_parquet(path, note, **options):
    table = pa.table({"x [nm]": np.zeros(len(note)), "y [nm]": np.zeros(len(note)), "note": note})
    pq.write_table(table, path, **{"compression": "zstd", "store_schema": False, **options})


def write_parquets(folder):
    repeats = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["a" * 10**6])
    write_parquet(folder / "dictionary.parquet", repeats)
    write_parquet(folder / "categories.parquet", repeats, store_schema=True)
    write_parquet(folder / "one_list.parquet", pa.ListArray.from_arrays([0, len(repeats)], repeats))
    write_parquet(folder / "struct.parquet", pa.StructArray.from_arrays([repeats], ["text"]))
    fixed = pa.chunked_array([pa.nulls(10, pa.binary(10**6))] * 300)
    write_parquet(folder / "fixed.parquet", fixed)
    prefixes = pa.chunked_array([pa.array(["a" * 2**20] * 16)] * 130)
    delta = {"use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}, "write_statistics": False}
    write_parquet(folder / "prefixes.parquet", prefixes, data_page_size=2**30, **delta)
    lists = pa.chunked_array([pa.ListArray.from_arrays([0, 10**6], pa.nulls(10**6, pa.int8()))] * 101)
    write_parquet(folder / "lists.parquet", lists)


def write_hdf5(folder):
    with h5py.File(folder / "wide.hdf5", "w") as file:
        file.create_dataset("locs", (1,), [*XY, ("more", "u1", (10**8,))])
    with h5py.File(folder / "chunk.hdf5", "w") as file:
        file.create_dataset("locs", (2,), XY, chunks=(2**28,), maxshape=(None,))
    with h5py.File(folder / "decode.h5", "w") as file:
        file.create_dataset("data/xyz", (10**7, 10**4), "f4", chunks=(64, 64))
    with h5py.File(folder / "new_sml.mat", "w", userblock_size=512) as file:
        file.create_dataset("saveloc/loc/xnm", (1, 10**10), "f4", chunks=(1, 64))
    with h5py.File(folder / "sidecar.hdf5", "w") as file:
        file["locs"] = np.zeros(2, XY)
    with (folder / "sidecar.yaml").open("wb") as file:
        file.truncate(2**32)


def write_old_matlab(path):
    savemat(path, {"saveloc": {"loc": {"xnm": np.zeros((1, 77))}}})
    content = path.read_bytes().replace(struct.pack("<2i", 1, 77), struct.pack("<2i", 1, 2 * 10**9))
    packed = zlib.compress(content[128:])
    path.write_bytes(content[:128] + struct.pack("<2I", 15, len(packed)) + packed)


def write_smlm(path, copies=1, shape=1, rows=1):
    form = {"headers": ["x", "y", "more"], "dtype": ["uint8"] * 3, "shape": [1, 1, shape]}
    files = [{"name": "table", "format": "form"}] * copies
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", json.dumps({"formats": {"form": form}, "files": files}))
        archive.writestr("table", bytes(3 * rows))


def write_texts(folder):
    header, long_rows = gzip.compress(b"x,y,note\n" + b"1,2,a\n" * 500), (b"1,2," + b"a" * 4091 + b"\n") * 4096
    (folder / "long.csv.gz").write_bytes(header + gzip.compress(long_rows) * 140)
    (folder / "comments.csv.gz").write_bytes(header + gzip.compress(b"#\n" * 10**7))
    (folder / "wide.csv.gz").write_bytes(gzip.compress((b"1," * 5000 + b"1\n") * 3))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_oversized_tables_are_refused_under_a_cap(tmp_path):
    for write in (write_parquets, write_hdf5, write_texts):
        write(tmp_path)
    write_old_matlab(tmp_path / "old_sml.mat")
    write_smlm(tmp_path / "wide.smlm", shape=10**8, rows=0)
    write_smlm(tmp_path / "many.smlm", copies=10**5)
    write_smlm(tmp_path / "long.smlm", copies=limits.ROWS.most // 10**6 + 1, rows=10**6)
    files = sorted(path for path in tmp_path.iterdir() if path.suffix != ".yaml")
    finished = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *files], capture_output=True, text=True)
    assert finished.stdout.split() == ["2"] * len(files), finished.stderr
    for path, message in zip(files, finished.stderr.splitlines(), strict=True):
        assert path.name in message and "over the limit" in message


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary()])
def test_text_that_is_measured_first_is_still_read_whole(tmp_path, kind):
    names = [f"molecule {number % 20_000}" for number in range(40_000)]
    write_parquet(tmp_path / "a.parquet", pa.array(names, kind), store_schema=True)
    assert read_field(tmp_path / "a.parquet").table["note"].tolist() == names
