"""Structures by PDB code: OPM's file, which is oriented in its membrane, or else RCSB's."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from engine import limits
from engine.afm.structures.formats import read_structure
from engine.errors import InputError, naming
from engine.storing.cache import cache_folder
from engine.storing.download import AbsentError, UnreachableError, UnreadableError, download

OPM_URLS = ("https://biomembhub.org/shared/opm-assets/pdb", "https://opm-assets.storage.googleapis.com/pdb")
RCSB_URLS = ("https://files.rcsb.org/download",)

# The long form of a code has four zeros before the short one. Entries with no short form will have other digits.
_CODE = re.compile(r"(?:pdb_0000)?([1-9][a-z0-9]{3})|(pdb_[a-z0-9]{8})", re.IGNORECASE | re.ASCII)
_NOT_ORIENTED = "It came from RCSB, not OPM, so a membrane protein is not oriented in its membrane."


class Entry(NamedTuple):
    path: Path
    warning: str = ""  # for a file that did not come from OPM
    provisional: bool = False  # OPM may have the entry, but failed to give it


def is_pdb_code(text: str) -> bool:
    return _CODE.fullmatch(text.strip()) is not None


def usual_code(code: str) -> str:
    """A PDB code as it is usually written: 5AWW, also for pdb_00005aww."""
    if (match := _CODE.fullmatch(code.strip())) is None:
        raise InputError(f"“{code}” is not a PDB code, such as 5AWW or pdb_00005aww.")
    return match[1].upper() if match[1] else match[2].lower()


def fetch_structure(code: str) -> Path:
    """The file of `fetch_entry`."""
    return fetch_entry(code).path


def fetch_entry(code: str) -> Entry:
    """The entry, downloaded once into the cache folder. OPM is asked again for as long as it has not given a file.

    `NANOLOUPE_OPM_URL` and `NANOLOUPE_RCSB_URL` name mirrors, with spaces between several.
    """
    shown = usual_code(code)
    code = shown.lower()
    with naming(shown):
        opm = _fetch("OPM", OPM_URLS, {f"{code}.pdb": f"{code}-opm.pdb"})
        if isinstance(opm, Path):
            return Entry(opm)
        names = {
            f"{shown}-assembly1.cif.gz": f"{code}-rcsb-assembly.cif.gz",  # what a tip would meet
            f"{shown}.cif.gz": f"{code}-rcsb.cif.gz",
        }
        rcsb = _fetch("RCSB", RCSB_URLS, names)
        if isinstance(rcsb, Path):
            return Entry(rcsb, f"{_cause('OPM', opm)}. {_NOT_ORIENTED}", provisional=not isinstance(opm, AbsentError))
        if isinstance(opm, AbsentError) and isinstance(rcsb, AbsentError):
            raise InputError("neither OPM nor RCSB has an entry with this code.")
        if isinstance(opm, UnreachableError) and isinstance(rcsb, UnreachableError):
            raise InputError(
                f"OPM and RCSB cannot be reached ({rcsb}); check the connection, or open a downloaded file."
            )
        raise InputError(f"{_cause('OPM', opm)}, and {_cause('RCSB', rcsb)}.")


def _fetch(archive: str, usual_urls: Sequence[str], names: dict[str, str]) -> Path | InputError:
    """The first of the archive's files that can be had, under its name in the cache; or else the reason for none."""
    paths = {name: cache_folder() / "structures" / cached for name, cached in names.items()}
    if found := next(filter(Path.exists, paths.values()), None):
        return found
    faults: list[InputError] = []
    for url in os.environ.get(f"NANOLOUPE_{archive}_URL", "").split() or usual_urls:
        own: list[InputError] = []
        for name, path in paths.items():
            try:
                download(f"{url.rstrip('/')}/{name}", path, limits.STRUCTURE_BYTES, read_structure)
                return path
            except (AbsentError, UnreadableError) as error:
                own.append(error)
            except UnreachableError as error:
                own.append(error)
                break
        faults.append(next((fault for fault in own if not isinstance(fault, AbsentError)), own[0]))
    # A file that came says most. Otherwise the first address speaks for the archive, since a later one may be stale.
    return next((fault for fault in faults if isinstance(fault, UnreadableError)), faults[0])


def _cause(archive: str, fault: InputError) -> str:
    if isinstance(fault, AbsentError):
        return f"{archive} has no such entry"
    if isinstance(fault, UnreadableError):
        return f"{archive} sent a file that cannot be used ({fault})"
    return f"{archive} cannot be reached ({fault})"
