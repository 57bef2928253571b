"""What a user has decided, as typed data in a file of its own. A change reads it afresh, so two tabs merge."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from filelock import FileLock

from engine.errors import reading
from engine.storing.files import from_record, to_record, writing
from engine.storing.fingerprint import fingerprint
from engine.storing.records import as_plain, from_plain

T = TypeVar("T")


@dataclass(frozen=True)
class Decision(Generic[T]):
    """A kind of decision, such as a tracing or a page's settings.

    Attributes
    ----------
    name : str
        It is kept in `NAME.json`.
    type : dataclass
        Called without arguments, it gives what holds until the user decides. If it has a `key`, results depend on
        that alone, and not on such things as the list of steps to redo.
    handwork : str
        What to call it, if it takes so long to make that deleting the dataset leaves it unless asked.
    """

    name: str
    type: type[T]
    handwork: str = ""

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}.json"

    def read(self, folder: Path) -> T:
        if not (path := self.path(folder)).exists():
            return self.type()
        with reading(path, "saved decisions"):
            return from_plain(from_record(path.read_bytes())["value"], self.type)

    def write(self, folder: Path, value: T) -> None:
        """Call it with the folder `locked`."""
        version = _version_of(value)
        record = {"version": "" if version == _version_of(self.type()) else version, "value": as_plain(value)}
        with writing(self.path(folder)) as file:
            file.write(to_record(record).encode())


def decision_version(path: Path) -> str:
    """It changes with the decision, and is empty while that is the default."""
    if not path.exists():
        return ""
    with reading(path, "saved decisions"):
        return _stored_version(path.read_bytes())


@functools.lru_cache(maxsize=256)
def _stored_version(content: bytes) -> str:
    return str(from_record(content)["version"])


def _version_of(value: object) -> str:
    return str(value.key) if hasattr(value, "key") else fingerprint(as_plain(value))[:16]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other tabs and processes from changing what is in `folder`. A killed process leaves no lock behind."""
    locks = folder.parent / ".locks"  # outside it, since Windows cannot delete a folder that holds an open file
    locks.mkdir(parents=True, exist_ok=True)
    with FileLock(locks / folder.name, is_singleton=True):
        yield
