"""Costly results, kept in the user's cache folder under a size cap. Losing the cache only costs time."""

import functools
import hashlib
import os
import pickle
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import diskcache
import platformdirs

from engine.paths import can_write_in, spare_folder
from engine.storing.fingerprint import code_digest, fingerprint

R = TypeVar("R")

SIZE_CAP_BYTES = 2 * 2**30
_ROOM_BYTES = 2**28  # enough for an ordinary compressed structure or trajectory, which is unpacked there
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    """The folder that `NANOLOUPE_CACHE` names, or the platform's usual one; a temporary one where that will not do."""
    named = os.environ.get("NANOLOUPE_CACHE")
    folder = Path(named or platformdirs.user_cache_path("nanoloupe"))
    with suppress(OSError):  # there may be no temporary folder either
        full = _free_bytes(folder) < _ROOM_BYTES
        if (full and _free_bytes(Path(tempfile.gettempdir())) >= _ROOM_BYTES) or not (named or _is_writable(folder)):
            return spare_folder() / "cache"
    return folder


_is_writable = functools.cache(can_write_in)


def _free_bytes(folder: Path) -> int:
    """On the disk where `folder` is, or would be made; 0 if there is no such disk."""
    for place in (folder, *folder.parents):
        with suppress(OSError):
            return shutil.disk_usage(place).free
    return 0


def cached(compute: Callable[[], R], *key_parts: object) -> R:
    """Return the stored result for `key_parts` (a name, the inputs and the settings), or compute and store it."""
    key = fingerprint(code_digest(), *key_parts)
    entry = None
    with _tolerating_a_broken_store(), _store_in(cache_folder()) as store:
        entry = store.get(key)
    if isinstance(entry, bytes):
        payload = memoryview(entry)[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() == entry[:_CHECKSUM_BYTES]:
            with suppress(AttributeError, ImportError):  # written with a library that has since changed
                return pickle.loads(payload)
    result = compute()
    stored = pickle.dumps(result, protocol=pickle.HIGHEST_PROTOCOL)
    with _tolerating_a_broken_store(), _store_in(cache_folder()) as store:
        store.set(key, hashlib.sha256(stored).digest() + stored)
    return result


@functools.lru_cache(maxsize=1)
def _store_in(folder: Path) -> "_Store":
    """Setting one up takes several times as long as using it. It holds no file open between uses."""
    return _Store(folder / "results")


class _Store(diskcache.Cache):
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        try:
            # It does not wait for the disk: what a power cut damages is found out, and made again.
            super().__init__(
                folder, size_limit=SIZE_CAP_BYTES, eviction_policy="least-recently-used", sqlite_synchronous=0
            )
        except sqlite3.Error:
            self.close()  # Windows cannot delete a damaged database while it is open
            raise


@contextmanager
def _tolerating_a_broken_store() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError, diskcache.Timeout):
        _store_in.cache_clear()  # full, read-only, busy or deleted
    except sqlite3.DatabaseError:
        _store_in.cache_clear()
        shutil.rmtree(cache_folder() / "results", ignore_errors=True)
