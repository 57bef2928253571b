"""Compiling in the background, once for each installation."""

import pytest

from pages.navigation import Entry
from pages.serving import precompiling

PAGE = """
import numba

@numba.njit(cache=True)
def answer():
    return 42

def show():
    with open({visits!r}, "a") as file:
        print(answer(), file=file)
"""


@pytest.fixture
def visits(tmp_path, monkeypatch):
    """The file to which the only page adds a line whenever it is opened."""
    (path := tmp_path / "visits.txt").touch()
    (tmp_path / "only_page.py").write_text(PAGE.format(visits=str(path)))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(precompiling, "PAGES", {"only": Entry("AFM", "Only", "", "only_page")})
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "compiled"))
    monkeypatch.delenv("NANOLOUPE_PRECOMPILE", raising=False)
    return path


def test_kernels_are_compiled_at_the_first_start_and_after_an_update(visits, tmp_path, monkeypatch):
    precompiling.precompile_if_new()
    assert len(list(tmp_path.glob("compiled/**/*.nbc"))) == 1
    precompiling.precompile_if_new()
    assert visits.read_text().split() == ["42"]

    monkeypatch.setattr(precompiling, "code_digest", lambda: "updated")
    monkeypatch.setenv("NANOLOUPE_PRECOMPILE", "0")
    precompiling.precompile_if_new()
    assert visits.read_text().split() == ["42"]
    monkeypatch.delenv("NANOLOUPE_PRECOMPILE")
    precompiling.precompile_if_new()
    assert visits.read_text().split() == ["42", "42"]
