"""What only Windows does to files."""

import sys
import time

import pytest

from engine.storing.files import writing

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="other systems replace a file that is open")


def test_a_file_that_is_being_read_is_replaced_once_it_is_closed(tmp_path, monkeypatch):
    (path := tmp_path / "result").write_bytes(b"old")
    with path.open("rb") as reader:
        monkeypatch.setattr(time, "sleep", lambda seconds: reader.close())
        with writing(path) as file:
            file.write(b"new")
        assert reader.closed
    assert path.read_bytes() == b"new"


def test_a_file_that_stays_open_is_kept_and_named(tmp_path):
    (path := tmp_path / "result").write_bytes(b"old")
    with path.open("rb"), pytest.raises(PermissionError) as refusal, writing(path) as file:
        file.write(b"new")
    assert refusal.value.filename == str(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
