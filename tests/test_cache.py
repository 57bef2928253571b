import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from engine.paths import spare_folder
from engine.storing import cache
from engine.storing.cache import cache_folder, cached
from engine.storing.files import safe_name
from engine.storing.fingerprint import fingerprint


@pytest.fixture
def calls(tmp_path, monkeypatch):
    monkeypatch.setenv("NANOLOUPE_CACHE", str(tmp_path))
    return []


def ramp(calls, size=100_000):
    return cached(lambda: calls.append(size) or np.arange(size), "ramp", size)


def test_repeat_comes_from_the_cache_and_other_settings_do_not(calls):
    for size in (10, 10, 11):
        np.testing.assert_array_equal(ramp(calls, size), np.arange(size))
    assert calls == [10, 11]


@pytest.mark.parametrize("pattern", ["*.val", "cache.db"])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:9] + b"x" * 900 + b[909:]])
def test_damaged_entry_is_recomputed_and_stored_again(calls, tmp_path, pattern, damage):
    ramp(calls)
    (stored,) = tmp_path.rglob(pattern)
    stored.write_bytes(damage(stored.read_bytes()))
    for _ in range(2):
        np.testing.assert_array_equal(ramp(calls), np.arange(100_000))
    assert len(calls) == 2


def test_a_cache_that_is_deleted_in_use_fills_again(calls, tmp_path):
    ramp(calls)
    shutil.rmtree(tmp_path)
    for _ in range(2):
        ramp(calls)
    assert len(calls) == 2


def test_unusable_cache_folder_only_costs_time(calls, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NANOLOUPE_CACHE", str(tmp_path / "file"))
    assert list(ramp(calls, 3)) == [0, 1, 2]


@pytest.mark.parametrize(("free_elsewhere", "expected"), [(2**40, "spare/cache"), (0, "full")])
def test_full_cache_folder_gives_way_to_one_with_room(tmp_path, monkeypatch, free_elsewhere, expected):
    full = tmp_path / "full"
    monkeypatch.setenv("NANOLOUPE_CACHE", str(full))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0 if path == full else free_elsewhere))
    monkeypatch.setattr(cache, "spare_folder", lambda: tmp_path / "spare")
    assert cache_folder() == tmp_path / expected


@pytest.mark.skipif(sys.platform == "win32", reason="each user has a temporary folder there")
def test_spare_folder_is_never_one_that_others_can_write(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    usual = spare_folder.__wrapped__()
    assert usual == spare_folder.__wrapped__() == tmp_path / f"nanoloupe-{os.getuid()}"
    usual.chmod(0o777)
    other = spare_folder.__wrapped__()
    assert other != usual
    assert other.stat().st_mode & 0o077 == 0


def test_windows_gets_no_file_named_like_a_device(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    names = ["con.csv", "NUL", "Aux .tar.gz", "COM1.tif", "control.csv", "com10"]
    assert [safe_name(name) for name in names] == ["_con.csv", "_NUL", "_Aux .tar.gz", "_COM1.tif", *names[4:]]


def test_fingerprint_follows_content_not_names(tmp_path):
    @dataclass
    class Settings:
        size: float

    first, second = tmp_path / "first", tmp_path / "second"
    first.write_text("same")
    second.write_text("same")
    assert fingerprint(first) == fingerprint(second)
    second.write_text("else")
    zeros = np.zeros((2, 3))
    values = [first, second, zeros, zeros.T, zeros.astype(int), Settings(1), Settings(2), ("a", "b"), ("ab",), None]
    values += [pd.DataFrame({"x": [1.0], "name": [name]}) for name in "ab"]
    assert len({fingerprint(value) for value in values}) == len(values)
