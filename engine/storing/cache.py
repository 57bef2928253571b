"""Costly results, kept in the user's cache folder under a size cap. Losing the cache only costs time."""

import hashlib
import os
import pickle
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import diskcache
import platformdirs

from engine.storing.fingerprint import fingerprint

R = TypeVar("R")

SIZE_CAP_BYTES = 2 * 2**30
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    """The folder that `NANOLOUPE_CACHE` names, or the platform's usual one."""
    return Path(os.environ.get("NANOLOUPE_CACHE") or platformdirs.user_cache_path("nanoloupe"))


def cached(compute: Callable[[], R], *key_parts: object) -> R:
    """Return the stored result for `key_parts` (a name, the inputs and the settings), or compute and store it."""
    key = fingerprint(*key_parts)
    entry = None
    with _tolerating_a_broken_store(), _open_store() as store:
        entry = store.get(key)
    if isinstance(entry, bytes):
        payload = memoryview(entry)[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() == entry[:_CHECKSUM_BYTES]:
            with suppress(AttributeError, ImportError):  # written by code that has since changed
                return pickle.loads(payload)
    result = compute()
    stored = pickle.dumps(result, protocol=pickle.HIGHEST_PROTOCOL)
    with _tolerating_a_broken_store(), _open_store() as store:
        store.set(key, hashlib.sha256(stored).digest() + stored)
    return result


def _open_store() -> diskcache.Cache:
    folder = cache_folder() / "results"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return diskcache.Cache(folder, size_limit=SIZE_CAP_BYTES, eviction_policy="least-recently-used")


@contextmanager
def _tolerating_a_broken_store() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError, diskcache.Timeout):
        pass  # full, read-only or busy
    except sqlite3.DatabaseError:
        shutil.rmtree(cache_folder() / "results", ignore_errors=True)
