"""Opening every page once without a browser, so that its kernels and its example are on disk before anyone waits."""

import logging
import os
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

import engine
from engine.running.jobs import Job
from engine.running.parallel import CORES
from engine.running.progress import Progress
from engine.storing.cache import cache_folder
from engine.storing.fingerprint import code_digest
from pages.navigation import PAGES
from pages.widgets.session import in_classroom

_MOST_PROCESSES = 4  # of about 0.6 GB each
_LONGEST_PAGE_S = 600


def precompile(most_processes: int = _MOST_PROCESSES) -> bool:
    """Open the pages in processes of low priority, which end with this one. Says whether all of them finished."""
    modules = [entry.module for entry in PAGES.values() if entry.section]
    share = -(-len(modules) // min(CORES, most_processes))  # neighbours in the menu have kernels in common
    calls = [partial(_open_pages, modules[start : start + share]) for start in range(0, len(modules), share)]
    jobs = [Job() for _ in calls]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as workspace:
        # Not a pool, whose threads the server would wait for when it stops.
        threads = [
            threading.Thread(target=job.run, args=(partial(call, workspace),), daemon=True)
            for job, call in zip(jobs, calls, strict=True)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    if finished := all(job.state == "done" for job in jobs):
        _note_done()
    return finished


def precompile_if_new() -> None:
    """For the first start after `pip install` or an update."""
    if os.environ.get("NANOLOUPE_PRECOMPILE") != "0" and not _is_done():
        precompile(1 if in_classroom() else _MOST_PROCESSES)  # a class has other uses for the memory


def _open_pages(modules: Sequence[str], workspace: str, progress: Progress) -> None:
    psutil.Process().nice(psutil.IDLE_PRIORITY_CLASS if sys.platform == "win32" else 19)
    logging.disable(logging.WARNING)  # Streamlit remarks on the missing browser
    os.environ.update(NANOLOUPE_WORKSPACE=workspace, NANOLOUPE_CLASSROOM="0")
    from streamlit.testing.v1 import AppTest

    for module in modules:
        AppTest.from_string(f"from {module} import show; show()").run(timeout=_LONGEST_PAGE_S)


def _notes() -> list[Path]:
    """Beside the compiled code, or where the installation cannot be written, in the cache."""
    beside = os.environ.get("NUMBA_CACHE_DIR") or Path(engine.__file__).with_name("__pycache__")
    return [Path(folder, f"precompiled.{sys.implementation.cache_tag}") for folder in (beside, cache_folder())]


def _installation() -> str:
    return f"{code_digest()} {Path(engine.__file__).stat().st_mtime_ns}"


def _is_done() -> bool:
    for note in _notes():
        with suppress(OSError):
            if note.read_bytes() == _installation().encode():
                return True
    return False


def _note_done() -> None:
    for note in _notes():
        with suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_bytes(_installation().encode())
            return
