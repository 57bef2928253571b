"""Structures by PDB code, from a server on loopback that stands in for both archives."""

import functools
import gzip
import os
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import gemmi
import pytest

from engine.afm import read_stack
from engine.afm.structures import fetch_entry, fetch_structure, load_specimen
from engine.errors import InputError
from tests.afm.molecules import write_pdb

ATOM = ("CA", "ALA", (0, 0, 3), "C")


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.send_error(503) if self.path.startswith("/failing") else super().do_GET()


@pytest.fixture
def archives(tmp_path, monkeypatch):
    """A running server, in which OPM has 1abc, and RCSB has 1abc and 2abc."""
    for folder in ("opm", "rcsb"):
        (tmp_path / folder).mkdir()
    write_pdb(tmp_path / "opm/1abc.pdb", ATOM, ("N", "DUM", (0, 0, -1.5)), ("O", "DUM", (0, 0, 1.5)))
    text = gemmi.read_structure(str(write_pdb(tmp_path / "plain.pdb", ATOM))).make_mmcif_document().as_string()
    for code in ("1ABC", "2ABC"):
        (tmp_path / f"rcsb/{code}.cif.gz").write_bytes(gzip.compress(text.encode()))
    with HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("opm", "rcsb"):
            monkeypatch.setenv(f"NANOLOUPE_{name.upper()}_URL", f"http://127.0.0.1:{server.server_port}/{name}")
        monkeypatch.setenv("NANOLOUPE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_opm_is_preferred_and_rcsb_has_the_rest(archives):
    assert load_specimen(fetch_structure(" 1AbC ")).support == "markers"
    assert load_specimen(fetch_structure("2abc")).support == "flat"
    with pytest.raises(InputError, match="3ABC: neither OPM nor RCSB has an entry"):
        fetch_structure("3abc")
    with pytest.raises(InputError, match="is not a PDB code"):
        fetch_structure("SecY")


def test_offline_says_so_but_earlier_downloads_still_open(archives):
    fetched = fetch_structure("2abc")
    archives.shutdown()
    archives.server_close()
    assert fetch_structure("2abc") == fetched
    with pytest.raises(InputError, match="1ABC: OPM and RCSB cannot be reached"):
        fetch_structure("1abc")


def test_a_broken_opm_is_owned_up_to_and_tried_again(archives, nanoloupe, tmp_path):
    entry = tmp_path / "opm/1abc.pdb"
    good = entry.read_text()
    entry.write_text("<html>Please log in</html>")
    assert "It came from RCSB, not OPM" in nanoloupe("simulate", "1abc", "-o", tmp_path / "out.tif").err
    entry.write_text(good)
    assert load_specimen(fetch_structure("1abc")).support == "markers"


def test_a_long_code_names_the_same_entry(archives):
    assert fetch_structure("PDB_00001abc") == fetch_structure("1ABC")


def test_each_of_opms_addresses_is_tried_and_an_outage_is_told_from_an_absence(archives, monkeypatch):
    working = os.environ["NANOLOUPE_OPM_URL"]
    failing = working.replace("/opm", "/failing")
    assert not fetch_entry("2abc").provisional
    monkeypatch.setenv("NANOLOUPE_OPM_URL", failing)
    entry = fetch_entry("1abc")
    assert entry.provisional and entry.warning.startswith("OPM cannot be reached (HTTP error 503)")
    monkeypatch.setenv("NANOLOUPE_OPM_URL", f"{failing} {working}")
    entry = fetch_entry("1abc")
    assert not entry.warning and load_specimen(entry.path).support == "markers"


def test_an_unreadable_download_is_not_blamed_on_the_network(archives, tmp_path):
    (tmp_path / "rcsb/3ABC.cif.gz").write_bytes(gzip.compress(b"data_x\n_entry.id 3ABC\n"))
    with pytest.raises(InputError, match=r"RCSB sent a file that cannot be used \(there are no atoms in it"):
        fetch_structure("3abc")
    assert not list((tmp_path / "cache/structures").iterdir())


def test_the_command_takes_a_code(archives, nanoloupe, tmp_path):
    assert nanoloupe("simulate", "1abc", "-o", tmp_path / "out.tif", "--pixel", 0.05).status == 0
    assert read_stack(tmp_path / "out.tif").heights.max() == pytest.approx(3 - 1.95 + 0.17, abs=1e-3)
