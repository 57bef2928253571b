"""Structures by PDB code: OPM's file, which is oriented in its membrane, or else RCSB's."""

import http.client
import os
import re
import urllib.error
import urllib.request
from pathlib import Path

from engine import __version__, limits
from engine.afm.structures.formats import read_structure
from engine.errors import InputError, naming
from engine.storing.cache import cache_folder
from engine.storing.files import writing

OPM_URL = "https://opm-assets.storage.googleapis.com/pdb"
RCSB_URL = "https://files.rcsb.org/download"
_TIMEOUT_S = 20


def is_pdb_code(text: str) -> bool:
    return re.fullmatch(r"[1-9][A-Za-z0-9]{3}", text.strip()) is not None


def fetch_structure(code: str) -> Path:
    """The entry's file, downloaded once into the cache folder.

    `NANOLOUPE_OPM_URL` and `NANOLOUPE_RCSB_URL` name mirrors.
    """
    if not is_pdb_code(code):
        raise InputError(f"“{code}” is not a PDB code, which is a digit and three letters or digits, such as 5AWW.")
    code = code.strip().lower()
    opm = os.environ.get("NANOLOUPE_OPM_URL", OPM_URL).rstrip("/")
    rcsb = os.environ.get("NANOLOUPE_RCSB_URL", RCSB_URL).rstrip("/")
    sources = {
        f"{code}-opm.pdb": f"{opm}/{code}.pdb",
        f"{code}-rcsb-assembly.cif.gz": f"{rcsb}/{code.upper()}-assembly1.cif.gz",  # what a tip would meet
        f"{code}-rcsb.cif.gz": f"{rcsb}/{code.upper()}.cif.gz",
    }
    folder = cache_folder() / "structures"
    unreachable: list[str] = []
    for name, url in sources.items():
        host = url.rpartition("/")[0]
        if not (folder / name).exists() and host not in unreachable:
            try:
                with naming(code.upper()):
                    _download(url, folder / name)
            except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
                if getattr(error, "code", None) not in (403, 404):  # OPM's store answers either for no such entry
                    unreachable.append(host)
        if (folder / name).exists():
            return folder / name
    if unreachable:
        names = " and ".join(name for name, host in (("OPM", opm), ("RCSB", rcsb)) if host in unreachable)
        raise InputError(f"{code.upper()}: {names} cannot be reached; check the connection, or open a downloaded file.")
    raise InputError(f"{code.upper()}: neither OPM nor RCSB has an entry with this code.")


def on_origin(fetched: Path) -> str:
    """A warning for a file that did not come from OPM, or else nothing."""
    from_rcsb = "It came from RCSB, not OPM, so a membrane protein is not oriented in its membrane."
    return "" if fetched.stem.endswith("-opm") else from_rcsb


def _download(url: str, path: Path) -> None:
    request = urllib.request.Request(url, headers={"User-Agent": f"nanoloupe/{__version__}"})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as response, writing(path) as file:
        while block := response.read(2**20):
            file.write(block)
            limits.STRUCTURE_BYTES.check(file.tell())
        if response.length:  # promised, but never sent
            raise http.client.IncompleteRead(b"", response.length)
    try:
        read_structure(path)
    except InputError as error:  # a hotel's login page, say
        path.unlink(missing_ok=True)
        raise ConnectionError from error
