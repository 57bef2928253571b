import errno
import io
import json
import os

import numpy as np
import pandas as pd
import pytest

from engine.errors import InputError, describe, reading
from engine.storing.files import as_bytes, from_record, sweep_partial_files, to_record, writing
from engine.storing.tables import write_csv
from engine.workspace.folder import Workspace


def test_failed_write_keeps_the_old_file_and_names_it(tmp_path):
    saved = tmp_path / "map.tif"
    saved.write_bytes(b"old")
    with pytest.raises(OSError) as failure, writing(saved) as file:
        file.write(b"new")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert describe(failure.value) == "map.tif: No space left on device."
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("map.tif", b"old")]


def test_sweep_takes_only_abandoned_partial_files(tmp_path):
    abandoned, users_own = tmp_path / ".map.tif.0123abcd.partial", tmp_path / "notes.partial"
    for path in (abandoned, users_own):
        path.touch()
        os.utime(path, (0, 0))
    with writing(tmp_path / "map.tif"):
        sweep_partial_files(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"map.tif", "notes.partial"}


def test_record_keeps_values_hides_folders_and_refuses_a_later_format(tmp_path):
    record = from_record(to_record({"input": tmp_path / "a.csv", "sizes": np.arange(2)}))
    assert (record["input"], record["sizes"]) == ("a.csv", [0, 1])
    with pytest.raises(InputError, match="upgrade"):
        from_record(json.dumps({**record, "format_version": 99}))


def test_typed_names_stay_text_in_a_spreadsheet_and_numbers_stay_numbers():
    table = pd.DataFrame({"=name": ["=1+1", "@cell", "plain"], "dx": [-1.5, 0.0, 2.0]})
    saved = pd.read_csv(io.BytesIO(as_bytes(write_csv, table)))
    assert saved.to_dict("list") == {"'=name": ["'=1+1", "'@cell", "plain"], "dx": [-1.5, 0.0, 2.0]}


def test_uploads_stay_inside_the_workspace_and_apart(tmp_path):
    uploads = [("../up.csv", b"1"), ("a.csv", b"2"), ("A.csv", b"3")]
    paths = Workspace(tmp_path / "own").store_uploads(uploads)
    assert all(path.resolve().is_relative_to(tmp_path / "own") for path in paths)
    assert [path.read_bytes() for path in paths] == [b"1", b"2", b"3"]


def test_parser_failure_names_the_file_without_its_folder(tmp_path):
    path = tmp_path / "cut.tif"
    path.write_bytes(b"II")
    with pytest.raises(InputError) as failure, reading(path, "a TIFF stack"):
        raise IndexError(f"no page in {path}\nsecond line")
    assert str(failure.value).startswith("cut.tif: cannot be read as a TIFF stack")
    assert str(tmp_path) not in str(failure.value)
    assert "second line" not in str(failure.value)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (OSError(errno.ENOSPC, "", "copy"), "no room"),
        (OSError(errno.EACCES, "", "a.gz"), f"it cannot be opened ({os.strerror(errno.EACCES)})"),
        (OSError(errno.EROFS, "", "unpacked"), "unpacked, which reading it needs"),
        (UnicodeEncodeError("utf-8", "caf\udce9/a.gz", 3, 4, "surrogates not allowed"), "rename it"),
        (ModuleNotFoundError(name="h5py"), "needs h5py"),
        (OSError(errno.EINVAL, "Invalid argument"), "damaged"),
    ],
)
def test_a_fault_of_the_machine_is_not_called_damage_even_if_a_library_wraps_it(tmp_path, fault, cause):
    (path := tmp_path / "a.gz").write_bytes(b"whole")
    with pytest.raises(InputError) as failure, reading(path, "a table"):
        raise ValueError("failed to load") from fault
    assert cause in str(failure.value) and ("damaged" in str(failure.value)) == (cause == "damaged")
