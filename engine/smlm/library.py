"""The workspace's fields, and what each step has made of them.

A field is a folder: a copy of the table as it was read, one Parquet file per step, and `field.json`, which says
which files are current. Each step is made from the one before, so saving a step drops those after it.
"""

import hashlib
import re
import secrets
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from engine import __version__
from engine.errors import InputError, reading, require_file
from engine.running.progress import Progress, silent
from engine.smlm.field import Field
from engine.smlm.formats import read_field, write_field
from engine.smlm.simulation import simulate_field
from engine.storing.files import from_record, safe_name, write_record
from engine.storing.fingerprint import file_digest
from engine.workspace.folder import Workspace

Step = Literal["original", "prepared", "segmented"]
STEPS: tuple[Step, ...] = ("original", "prepared", "segmented")

RAW_EXAMPLE = "simulated-raw"
_EXAMPLES: dict[str, tuple[str, dict[str, Any]]] = {
    **{f"simulated-{seed + 1}": (f"Simulated field {seed + 1}", {"seed": seed}) for seed in range(4)},
    RAW_EXAMPLE: ("Simulated raw field", {"seed": 4, "raw": True}),
}
_RECORD = "field.json"


@dataclass(frozen=True)
class LibraryField:
    """One field as it stood when it was listed. It is small and pickles, so a job can take it.

    Attributes
    ----------
    name : str
        For people; no two fields of a library share one.
    versions : mapping
        For each step that is done, a key that changes whenever its table does.
    record : mapping
        What is known without opening the table: `source`, `options`, `notes`, `rows`, `added`, and `outdated`,
        the steps that were dropped because an earlier one was done again.
    """

    folder: Path
    name: str
    versions: Mapping[str, str]
    record: Mapping[str, Any]

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def simulated(self) -> bool:
        return self.id in _EXAMPLES

    def has(self, step: Step) -> bool:
        """Whether the step is done, and made from the current result of the steps before it."""
        return step in self.versions

    def is_outdated(self, step: Step) -> bool:
        """Whether the step was done once, but an earlier step has been done again since."""
        return step in self.record.get("outdated", ())

    def latest(self, upto: Step = "segmented") -> Step:
        """The last step that is done, going no further than `upto`."""
        return next(step for step in STEPS[STEPS.index(upto) :: -1] if self.has(step))

    def version(self, upto: Step = "segmented") -> str:
        """What tells the table that `read(upto)` gives from any other."""
        return self.versions[self.latest(upto)]

    def key(self, upto: Step = "segmented") -> str:
        """A key for caches and jobs that stands for exactly what `read(upto)` gives."""
        return f"{self.folder}/{self.name}/{self.version(upto)}"

    def read(self, upto: Step = "segmented") -> Field:
        """The table after the last step that is done, going no further than `upto`."""
        step = self.latest(upto)
        if self.simulated and step == "original":
            return replace(simulate_field(**_EXAMPLES[self.id][1]).field, source=self.name)
        path = _table_path(self.folder, step, self.versions[step])
        if not path.exists():
            raise InputError(f"{self.name}: it was changed or removed meanwhile; open it again, or add it again.")
        return replace(read_field(path), source=self.name)

    def refreshed(self) -> "LibraryField":
        """The field as it stands now, or as it was if it has been removed."""
        return replace(_open(self.folder) or self, name=self.name)

    def save(self, step: Literal["prepared", "segmented"], field: Field) -> "LibraryField":
        """Keep `field` as the result of `step`. It is refused if what it was made from has changed meanwhile."""
        earlier = STEPS[: STEPS.index(step)]
        with locked(self.folder):
            now = _open(self.folder)
            if now is None or any(now.versions.get(before) != self.versions.get(before) for before in earlier):
                raise InputError(f"{self.name}: it was changed or removed meanwhile, so this result was not kept.")
            return replace(_store(now, step, field), name=self.name)


@dataclass(frozen=True)
class Library:
    workspace: Workspace

    @property
    def folder(self) -> Path:
        return self.workspace.folder("fields")

    def fields(self) -> list[LibraryField]:
        """The user's fields, in the order in which they were added."""
        folders = (path.parent for path in self.folder.glob(f"*/{_RECORD}") if path.parent.name not in _EXAMPLES)
        found = sorted(filter(None, map(_open, folders)), key=lambda entry: entry.record["added"])
        seen: Counter[str] = Counter()
        for index, entry in enumerate(found):
            while seen[found[index].name]:
                seen[entry.name] += 1
                found[index] = replace(entry, name=f"{entry.name} ({seen[entry.name]})")
            seen[found[index].name] += 1
        return found

    def examples(self) -> list[LibraryField]:
        """The simulated fields. They take no room until a step or a stroke is saved."""
        return list(filter(None, (_open(self.folder / name) for name in _EXAMPLES)))

    def find(self, id_: str) -> LibraryField | None:
        """The field or example with this id, if there is one."""
        return _open(self.folder / safe_name(id_))

    def add(self, path: Path, *, progress: Progress = silent, **options: Any) -> LibraryField:
        """Copy a table in, with `read_field`'s options. Adding it again changes nothing, unless the options do."""
        require_file(path)
        name = Path(path.name.removesuffix(".gz")).stem
        identity = hashlib.sha256(f"{name!a}/{file_digest(path)}".encode()).hexdigest()[:12]
        folder = self.folder / f"{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:60]}-{identity}"
        known = _open(folder)
        if known and options in ({}, known.record["options"]) and _is_readable(known):
            return known
        field = read_field(path, progress=progress, **options)
        record = {"name": name, "source": str(path), "options": options, "notes": field.notes, "rows": len(field)}
        with locked(folder):
            known = _open(folder) or LibraryField(folder, name, {}, {"added": time.time()})
            return _store(replace(known, record={**known.record, **record}), "original", field)

    def remove(self, entry: LibraryField) -> None:
        """Delete the copy and its results. Tracing is kept, and comes back if the same file is added again."""
        with locked(entry.folder):
            (entry.folder / _RECORD).unlink(missing_ok=True)
            _delete_tables(entry.folder, keep={})


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other tabs and processes from changing what is in `folder`. A killed process leaves no lock behind."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        yield


def _open(folder: Path) -> LibraryField | None:
    record: dict[str, Any] = {}
    if (path := folder / _RECORD).exists():
        with reading(path, f"the record of {folder.name}"):
            record = from_record(path.read_bytes())
    if folder.name in _EXAMPLES:
        original = f"simulated-{__version__}"
        if record.get("versions", {}).get("original") != original:
            record = {"name": _EXAMPLES[folder.name][0], "versions": {"original": original}}
    return LibraryField(folder, record["name"], record["versions"], record) if record else None


def _is_readable(entry: LibraryField) -> bool:
    path = _table_path(entry.folder, "original", entry.versions["original"])
    return path.is_file() and file_digest(path).startswith(entry.versions["original"])


def _store(entry: LibraryField, step: Step, field: Field) -> LibraryField:
    """Write the table under a new name and then the record, so that a crash leaves the old state or the new."""
    earlier = STEPS[: STEPS.index(step)]
    versions: dict[str, str] = {before: entry.versions[before] for before in earlier if entry.has(before)}
    # The file's name is part of its content, so it is written under one name and then moved.
    scratch = entry.folder / f".{secrets.token_hex(4)}.partial"
    try:
        write_field(field, written := scratch / f"{entry.id}.parquet")
        versions[step] = file_digest(written)[:16]
        written.replace(_table_path(entry.folder, step, versions[step]))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    later = STEPS[STEPS.index(step) + 1 :]
    outdated = [after for after in later if entry.has(after) or entry.is_outdated(after)]
    if versions.get(step) == entry.versions.get(step):
        versions = dict(entry.versions)
        outdated = [after for after in later if entry.is_outdated(after)]
    record = {**entry.record, "versions": versions, "outdated": outdated}
    write_record(record, entry.folder / _RECORD)
    _delete_tables(entry.folder, keep=versions)
    return replace(entry, versions=versions, record=record)


def _table_path(folder: Path, step: str, version: str) -> Path:
    return folder / f"{step}-{version}.parquet"


def _delete_tables(folder: Path, keep: Mapping[str, str]) -> None:
    current = {_table_path(folder, step, version) for step, version in keep.items()}
    for path in {path for step in STEPS for path in folder.glob(f"{step}-*.parquet")} - current:
        path.unlink()
    for left_by_a_crash in folder.glob(".????????.partial"):
        shutil.rmtree(left_by_a_crash, ignore_errors=True)
