"""One dataset of the workspace: how it was read, what was decided about it, and its results.

A dataset is a folder. `dataset.json` says which result files count, and which version of each input they were made
from. A result is current for as long as all of those are still the latest; nothing else marks it out of date.
"""

import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from engine.errors import InputError, naming, reading
from engine.history import History
from engine.running.progress import Progress
from engine.storing.files import from_record, write_record
from engine.storing.fingerprint import file_digest, fingerprint
from engine.storing.records import as_plain, from_plain
from engine.workspace.decisions import Decision, decision_version, locked

T = TypeVar("T")

RECORD = "dataset.json"
READING = "reading"


@dataclass(frozen=True)
class Slot(Generic[T]):
    """A kind of result, of which a dataset keeps the latest.

    Attributes
    ----------
    write, read
        Between a value, which has a `history`, and a file that ends in `suffix`.
    redo
        Makes and saves it again from today's inputs, with the settings that the old result had.
    page : str
        The address of the page that shows it.
    variant : str
        Tells apart several of one kind, such as the fits of two states.
    """

    name: str
    title: str
    suffix: str
    write: Callable[[T, Path], object]
    read: Callable[[Path], T]
    redo: Callable[["Dataset", "Result", Progress], object] | None = None
    page: str = ""
    variant: str = ""

    @property
    def id(self) -> str:
        return f"{self.name}.{self.variant}" if self.variant else self.name

    def for_(self, variant: object, title: str) -> "Slot[T]":
        return replace(self, variant=fingerprint(variant)[:8], title=title)


@dataclass(frozen=True)
class Need:
    """One input of a result, as it stood: the reading, a result or a decision's file, of the dataset at `place`."""

    place: str
    part: str
    version: str


@dataclass(frozen=True)
class Result:
    """`settings` is what was asked for, as plain values; `version` is a digest of the file."""

    id: str
    title: str
    file: str
    version: str
    history: History
    settings: Any = None
    needs: tuple[Need, ...] = ()
    saved: float = 0.0


@dataclass(frozen=True)
class SourceFile:
    """An upload, by its path within the workspace, or a user's own file, by its absolute path."""

    path: str
    digest: str = ""  # empty for a file that is not read again, so that it may change
    stamp: tuple[int, int] = (0, 0)  # size and time, to spare taking the digest


@dataclass(frozen=True)
class DatasetRecord:
    """`history` is that of the reading; `options` are the user's answers; `facts` is what reading found."""

    name: str
    history: History
    files: tuple[SourceFile, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)
    results: Mapping[str, Result] = field(default_factory=dict)
    added: float = 0.0
    example: bool = False


@dataclass(frozen=True)
class Dataset:
    """A dataset as it stood when it was opened. It is small and pickles, so a job can take it."""

    folder: Path
    record: DatasetRecord

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def kind(self) -> str:
        return self.folder.parent.name

    @property
    def place(self) -> str:
        return f"{self.kind}/{self.id}"

    @property
    def root(self) -> Path:
        """The workspace's folder."""
        return self.folder.parents[1]

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def simulated(self) -> bool:
        return self.record.history.simulated

    @property
    def files(self) -> list[Path]:
        return [self.root / file.path for file in self.record.files]

    @property
    def changed_files(self) -> list[Path]:
        """Those that hold something else than when they were read."""
        return [path for path, file in zip(self.files, self.record.files, strict=True) if _has_changed(path, file)]

    def refreshed(self) -> "Dataset":
        """The dataset as it stands now. It is an error if it has been deleted."""
        now = open_dataset(self.folder)
        if self.record.example and (now is None or now.record.history.key != self.record.history.key):
            return replace(self, record=replace(self.record, results={}))
        if now is None or now.record.added != self.record.added:
            raise InputError(f"{self.name}: it has been deleted from the workspace.")
        return now

    def decision(self, decision: Decision[T]) -> T:
        """As it is saved now."""
        with naming(self.name):
            return decision.read(self.folder)

    def decide(self, decision: Decision[T], change: Callable[[T], T]) -> T:
        """Save and return `change(the saved decision)`, whole or not at all."""
        with self.changing():
            decision.write(self.folder, value := change(self.decision(decision)))
        return value

    def needs(self, *parts: Slot[Any] | Decision[Any]) -> tuple[Need, ...]:
        """The reading and these parts, as they stand. Take it before reading them, and give it to `save`."""
        names = [part.id if isinstance(part, Slot) else part.path(Path()).name for part in parts]
        return tuple(Need(self.place, name, self._version(name)) for name in (READING, *names))

    def key(self, *parts: Slot[Any] | Decision[Any]) -> str:
        """For caches and jobs: it changes with the visitor, the dataset's name, its reading and these parts."""
        return fingerprint(str(self.root), self.name, self.needs(*parts))

    def result(self, slot: Slot[Any]) -> Result | None:
        """The saved result, if there is one and it is current."""
        result = self.record.results.get(slot.id)
        return result if result and not self.why_out_of_date(result) else None

    def is_out_of_date(self, slot: Slot[Any]) -> bool:
        return slot.id in self.record.results and self.result(slot) is None

    def is_done(self, slot: Slot[Any], settings: Any) -> bool:
        """Whether doing it with these settings would only give the saved result again."""
        result = self.result(slot)
        return bool(result and result.settings == as_plain(settings) and result.history.by_this_code)

    def why_out_of_date(self, result: Result) -> str:
        """Empty for a current result. One whose input was another dataset stays current when that is deleted."""
        for need in result.needs:
            owner = self if need.place == self.place else _open_if_readable(self.root / need.place)
            if owner is not None and owner._version(need.part) != need.version:
                whose = "its" if owner is self else f"{owner.name}'s"
                return f"{whose} {owner._title(need.part)} changed"
        return ""

    def load(self, slot: Slot[T]) -> T:
        """The current result. One that is out of date is never given out."""
        if (result := self.result(slot)) is None or not (self.folder / result.file).exists():
            raise InputError(f"{self.name}: its {slot.title} is out of date or was removed meanwhile; make it again.")
        with naming(self.name):
            value = slot.read(self.folder / result.file)
        # A file that an earlier version wrote holds no history, but its record does.
        return value.with_history(result.history) if hasattr(value, "with_history") else value

    def save(self, slot: Slot[T], value: T, settings: Any, needs: Sequence[Need]) -> "Dataset":
        """Keep a result. It is refused if what it was made from has changed meanwhile."""
        with self.changing() as now:
            result = now.store(slot, value, settings, needs)
            if why := now.why_out_of_date(result):
                now.rewritten()
                raise InputError(f"{self.name}: {why} meanwhile, so this result was not kept.")
            return now.rewritten(results={**now.record.results, slot.id: result})

    def produce(self, slot: Slot[T], settings: Any, needs: Sequence[Need], make: Callable[[], T]) -> T:
        """The saved result if it `is_done` from these very inputs; else `make()`, which is saved if it can be."""
        now = self.refreshed()
        if now.is_done(slot, settings) and now.record.results[slot.id].needs == tuple(needs):
            with suppress(InputError):  # its file is damaged
                return now.load(slot)
        value = make()
        with suppress(OSError):  # on a full or read-only disk it is still shown, and made again next time
            now.save(slot, value, settings, needs)
        return value

    def discard(self, result_id: str) -> "Dataset":
        """Delete one result. Those made from it are then out of date."""
        with self.changing() as now:
            return now.rewritten(results={id_: kept for id_, kept in now.record.results.items() if id_ != result_id})

    @contextmanager
    def changing(self) -> Iterator["Dataset"]:
        """Lock the dataset, and yield it as it stands now."""
        with locked(self.folder):
            yield (now := self.refreshed())
            if now.record.example and not (self.folder / RECORD).exists():  # so that others' results can follow it
                now.rewritten()

    def store(self, slot: Slot[T], value: T, settings: Any, needs: Sequence[Need]) -> Result:
        """Write a result under a name of its own, so that a crash leaves the old one. The record makes it count."""
        scratch = self.folder / f".{secrets.token_hex(4)}.partial"
        try:
            scratch.mkdir(parents=True)
            slot.write(value, written := scratch / f"{self.id}{slot.suffix}")  # some formats hold their file's name
            version = file_digest(written)[:16]
            written.replace(self.folder / (file := f"{slot.id}-{version}{slot.suffix}"))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        history = value.history  # type: ignore[attr-defined]
        return Result(slot.id, slot.title, file, version, history, as_plain(settings), tuple(needs), time.time())

    def rewritten(self, **changes: Any) -> "Dataset":
        """Save the record with these changes, and delete the result files that it no longer names. Lock it first."""
        record = replace(self.record, **changes)
        write_record(vars(record), self.folder / RECORD)
        named = {result.file for result in record.results.values()}
        for path in self.folder.glob(f"*-{'[0-9a-f]' * 16}.*"):
            if path.name not in named:
                with suppress(OSError):  # Windows keeps a file that is being read; it goes next time
                    path.unlink()
        for left_by_a_crash in self.folder.glob(".????????.partial"):
            shutil.rmtree(left_by_a_crash, ignore_errors=True)
        return replace(self, record=record)

    def _version(self, part: str) -> str:
        if part == READING:
            digests = [file.digest for file in self.record.files if file.digest]
            return fingerprint(self.record.history.key, self.record.options, digests, bool(self.changed_files))[:16]
        if part.endswith(".json"):
            try:
                return decision_version(self.folder / part)
            except InputError:
                return "unreadable"
        if (result := self.record.results.get(part)) is None:
            return ""
        return "out of date" if self.why_out_of_date(result) else result.version

    def _title(self, part: str) -> str:
        return result.title if (result := self.record.results.get(part)) else part.removesuffix(".json")


def open_dataset(folder: Path) -> Dataset | None:
    """None if the folder holds no dataset."""
    if not (path := folder / RECORD).exists():
        return None
    with reading(path, "a dataset's record"):
        return Dataset(folder, from_plain(from_record(path.read_bytes()), DatasetRecord))


def _open_if_readable(folder: Path) -> Dataset | None:
    with suppress(InputError):
        return open_dataset(folder)
    return None


def file_stamp(path: Path) -> tuple[int, int]:
    return (stat := path.stat()).st_size, stat.st_mtime_ns


def _has_changed(path: Path, file: SourceFile) -> bool:
    return bool(file.digest) and path.is_file() and file_stamp(path) != file.stamp and file_digest(path) != file.digest
