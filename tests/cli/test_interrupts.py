"""Ctrl-C ends a command whose work would never end, and leaves the folder as it was."""

import signal
import subprocess
import sys

import pytest

from tests.tasks import wait_until

FIELDS = [f"fields/field{number}.parquet" for number in (1, 2, 3)]
# The command's first write stays in C for ever, as in a kernel, where Python runs no signal handler.
STUCK_WHILE_WRITING = """
import ctypes, os, pathlib, sys
from engine.cli import main

def stuck(descriptor):
    pathlib.Path(flag).touch()
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(128)
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)

flag = sys.argv.pop()
os.fsync = stuck
sys.exit(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the endless task is made of glibc's mutexes")
@pytest.mark.parametrize(
    ("words", "output"),
    [
        (["prepare", *FIELDS], ""),
        (["cluster", "stack.tif", "--aligned"], ""),
        (["lafm", "stack.tif", "--aligned"], "map.tif"),
    ],
)
def test_ctrl_c_ends_endless_work_and_leaves_nothing(inputs, tmp_path, words, output):
    flag, folder = tmp_path / "stuck", tmp_path / "out"
    command = [sys.executable, "-c", STUCK_WHILE_WRITING, *words, "-o", folder / output, flag]

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, cwd=inputs, stderr=subprocess.PIPE, preexec_fn=as_in_a_terminal) as process:
        try:
            wait_until(lambda: flag.exists() or process.poll() is not None)
            assert list(folder.rglob("*.partial"))
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=120)[1] == b"" and process.returncode == 130
        finally:
            process.kill()
    assert not folder.exists()
