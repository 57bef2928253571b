"""Compiled code is cached where that is possible, and nothing fails where it is not."""

import errno
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core import caching

import engine  # noqa: F401 - it adjusts Numba

KERNEL = "import numba\n\n@numba.njit(cache=True)\ndef answer():\n    return {}\n"


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(caching.config, "CACHE_DIR", "")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    path = tmp_path / "kernel.py"
    path.write_text(KERNEL.format(42))
    return path


def call(source):
    """The answer of a newly imported kernel, and whether its code came from the cache."""
    spec = importlib.util.spec_from_file_location("kernel", source)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "kernel", module)
        return module.answer(), bool(module.answer.stats.cache_hits)


def disk_is_full(*args):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_full_disk_costs_only_time_and_never_brings_back_old_code(source, monkeypatch):
    assert [call(source), call(source)] == [(42, False), (42, True)]
    source.write_text(KERNEL.format(1000))
    with monkeypatch.context() as patch:
        patch.setattr(caching.IndexDataCacheFile, "_save_data", disk_is_full)
        assert call(source) == (1000, False)
    assert [call(source), call(source)] == [(1000, False), (1000, True)]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_damaged_code_is_compiled_and_stored_again(source, pattern):
    call(source)
    (stored,) = source.parent.rglob(pattern)
    stored.write_bytes(stored.read_bytes()[:50])
    assert [call(source), call(source)] == [(42, False), (42, True)]


def test_code_compiled_at_installation_serves_where_nothing_can_be_written(source, monkeypatch):
    call(source)
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", disk_is_full)
    assert call(source) == (42, True)
    source.write_text(KERNEL.format(1000))
    assert call(source) == (1000, False)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not take the home folder from the environment")
@pytest.mark.parametrize("imports", ["engine, numba", "numba, engine"])
def test_unwritable_installation_and_home_cache_in_a_private_temporary_folder(source, tmp_path, imports):
    # Files where the folders should be, since permissions do not stop root.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "NANOLOUPE_"))}
    environment |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    script = f"import {imports}, kernel; print(kernel.answer())"
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[1])
    assert printed == b"42\n"
    (spare,) = tmp_path.glob("nanoloupe-*")
    assert spare.stat().st_mode & 0o077 == 0
    assert len(list(spare.rglob("*.nbc"))) == 1


def test_the_engines_stored_kernels_run_without_loading_the_compiler():
    script = (
        "import sys, numpy as np; from engine.afm import Grid, Tip, scan; "
        "print(scan(np.float32([[[0, 0, 1]]]), np.float32([0.5]), Tip(), Grid((3, 3), 1.0)).heights.max().round(3), "
        "'numba.np.linalg' in sys.modules)"
    )
    printed = [subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1]) for _ in range(2)]
    assert printed[1].split() == [b"1.5", b"False"]
