import importlib.util
import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from engine.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

# Some platforms have no wheels for these, and tests that need them are skipped there.
ABSENT = {
    name for name in ("torch", "cellpose", "tensorflow", "keras", "pystackreg") if not importlib.util.find_spec(name)
}
_IMPORTED_BY = {
    "smlm/test_training.py": "torch",
    "smlm/test_cellpose.py": "cellpose",
    "afm/test_published_states.py": "keras",
}
collect_ignore = [path for path, library in _IMPORTED_BY.items() if library in ABSENT]


def skip_if_it_blames_an_absent_library(message):
    if (found := re.search(r"the module (\w+) is not installed", message)) and found[1] in ABSENT:
        pytest.skip(f"{found[1]} is not installed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        skip_if_it_blames_an_absent_library(str(error))
        raise


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keep tests out of the user's own cache and workspace."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NANOLOUPE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("NANOLOUPE_WORKSPACE", str(tmp_path_factory.mktemp("workspace")))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real files, which are not part of the repository."""
    if not (folder := os.environ.get("NANOLOUPE_TEST_DATA")):
        pytest.skip("NANOLOUPE_TEST_DATA does not name the folder of real test files")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """The folder that `tests.inputs` describes. Do not write into it."""
    from tests.inputs import write_inputs

    folder = tmp_path_factory.mktemp("inputs")
    with warnings.catch_warnings(action="ignore"):  # MDAnalysis lists every default that it fills in
        write_inputs(folder)
    return folder


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def nanoloupe(capsys):
    """Run a command in this process: `nanoloupe("info", path).status`."""

    def run(*words):
        capsys.readouterr()
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        finished = Finished(status, *capsys.readouterr())
        skip_if_it_blames_an_absent_library(finished.err)
        return finished

    return run
