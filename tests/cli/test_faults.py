"""A full disk or a kill in the middle of a write never leaves a partial file under a real name."""

import json
import signal
import subprocess
import sys

import pytest

resource = pytest.importorskip("resource")

FIELDS = [f"fields/field{number}.parquet" for number in (1, 2)]
# One command for each kind of file: TIFF, CSV, JSON, Parquet, HTML and model weights.
COMMANDS = {
    "simulate": (["system.gro", "run.xtc"], "stack.tif"),
    "cluster": (["stack.tif", "--aligned", "--stacks"], ""),
    "prepare": (["raw.csv"], ""),
    "analyse": (FIELDS[:1], ""),
    "train": ([*FIELDS, "--method", "forest"], "model.safetensors"),
}
ROOM_BYTES = 3000
# With SIGXFSZ at its default, the system kills the process inside the write that passes the limit.
KILLED_WHILE_WRITING = f"""
import json, resource, signal, sys
from engine.cli import main
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({ROOM_BYTES}, {ROOM_BYTES}))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
main(json.loads(sys.argv[1]))
"""


def visible_files(folder):
    shown = (path for path in folder.rglob("*") if not any(part[0] == "." for part in path.relative_to(folder).parts))
    return {path: path.read_bytes() for path in shown if path.is_file()}


@pytest.fixture(params=COMMANDS)
def rerun(request, nanoloupe, inputs, tmp_path, monkeypatch):
    """The words of a command that has run once into `tmp_path`, and will write everything again."""
    arguments, output = COMMANDS[request.param]
    words = [request.param, *arguments, "-o", str(tmp_path / output)]
    monkeypatch.chdir(inputs)
    assert nanoloupe(*words).status == 0
    return [*words, *(["--group-frames", "3"] if request.param == "prepare" else [])]


def test_saved_work_outlives_a_full_disk_and_a_kill(nanoloupe, rerun, tmp_path):
    saved = visible_files(tmp_path)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM_BYTES, usual[1]))
    try:
        finished = nanoloupe(*rerun)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert finished.status == 2 and finished.err.endswith("File too large.\n")
    assert visible_files(tmp_path) == saved and not list(tmp_path.rglob("*.partial"))

    killed = subprocess.run([sys.executable, "-B", "-c", KILLED_WHILE_WRITING, json.dumps(rerun)], capture_output=True)
    assert killed.returncode == -signal.SIGXFSZ and list(tmp_path.rglob("*.partial"))
    assert visible_files(tmp_path) == saved
    assert nanoloupe(*rerun).status == 0
