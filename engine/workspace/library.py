"""The workspace's datasets of one kind: listing, adding, reading again, renaming and deleting them."""

import hashlib
import itertools
import re
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from engine.errors import InputError, describe, require_file
from engine.history import History
from engine.running.progress import Progress, part, silent
from engine.storing.files import safe_name
from engine.storing.fingerprint import file_digest
from engine.storing.records import as_plain
from engine.workspace.datasets import RECORD, Dataset, DatasetRecord, Slot, SourceFile, file_stamp, open_dataset
from engine.workspace.decisions import Decision, locked
from engine.workspace.folder import Workspace
from engine.workspace.uploads import delete_unused_uploads

LONGEST_NAME = 120


@dataclass(frozen=True)
class Reading:
    """What reading a dataset's files gave. `copy` is kept in the kind's `copy` slot, if it has one."""

    history: History
    facts: Mapping[str, Any] = field(default_factory=dict)
    copy: Any = None


@dataclass(frozen=True)
class Kind:
    """What the workspace needs to know about movies, stacks, structures or fields.

    Attributes
    ----------
    folder, noun : str
        Such as "fields" and "field".
    read
        Opens files with the user's options. It raises `MissingSettingError` for one that it needs.
    slots, decisions
        Each slot comes after those that it is made from.
    copy
        Where the data are kept as they were read. Without one, the files are read whenever they are wanted.
    examples
        The built-in datasets' records, by id. They take no room until something is saved with them.
    migrate
        Is called with each folder that has no `dataset.json`. It converts what an earlier version left there, if
        anything, and locks the folder for that.
    """

    folder: str
    noun: str
    read: Callable[[Sequence[Path], Mapping[str, Any], Progress], Reading]
    slots: tuple[Slot[Any], ...] = ()
    decisions: tuple[Decision[Any], ...] = ()
    copy: Slot[Any] | None = None
    examples: Callable[[], Mapping[str, DatasetRecord]] = dict
    migrate: Callable[[Path], None] | None = None


@dataclass(frozen=True)
class Library:
    workspace: Workspace
    kind: Kind

    @property
    def folder(self) -> Path:
        return self.workspace.folder(self.kind.folder)

    def datasets(self) -> list[Dataset]:
        """The user's own, in the order in which they were added. One that cannot be read is skipped."""
        return self._listed()[0]

    def unreadable(self) -> dict[str, str]:
        """Why each skipped dataset cannot be read, by its id."""
        return self._listed()[1]

    def examples(self) -> list[Dataset]:
        """One whose saved work cannot be read is skipped too."""
        found = []
        for id_, record in self.kind.examples().items():
            with suppress(InputError):
                found.append(self._example(id_, record))
        return found

    def find(self, id_: str) -> Dataset | None:
        """The dataset or example with this id, if there is one."""
        if record := self.kind.examples().get(id_):
            return self._example(id_, record)
        return self._open(self.folder / safe_name(id_))

    def add(
        self, paths: Sequence[Path], options: Mapping[str, Any] | None = None, *, progress: Progress = silent
    ) -> Dataset:
        """Read files as one dataset. Adding them again gives the same one, read anew if the options differ."""
        name, id_ = name_and_id(paths[:1] if self.kind.copy else paths)  # a table is the same without its sidecar
        folder, known = self.folder / id_, None
        with suppress(InputError):  # adding it again mends it
            known = self._open(folder)
        if known is None:
            return self._create(folder, name, paths, options or {}, progress)
        if self.kind.copy and paths[1:] and _digests(paths[1:]) != _digests(known.files[1:]):
            return self.read_again(known, options or {}, paths, progress=progress)  # a sidecar beats earlier answers
        if options or not self._is_whole(known):
            return self.read_again(known, options or known.record.options, paths, progress=progress)
        return known

    def read_again(
        self,
        dataset: Dataset,
        options: Mapping[str, Any],
        paths: Sequence[Path] | None = None,
        *,
        progress: Progress = silent,
    ) -> Dataset:
        """Correct how it was read, or from which files. Decisions stay; results go out of date if anything changed."""
        if paths is None and self.kind.copy and name_and_id(dataset.files[:1])[1] != dataset.id:
            raise InputError(f"{dataset.files[0].name}: it has changed since it was added; add it as a new one.")
        paths = paths or dataset.files
        reading = self.kind.read(paths, options, progress)
        with dataset.changing() as now:
            dataset = self._record(now, paths, options, reading)
        delete_unused_uploads(self.workspace, among=now.files)
        return dataset

    def rename(self, dataset: Dataset, name: str) -> Dataset:
        name = " ".join(name.split())
        if not 0 < len(name) <= LONGEST_NAME:
            raise InputError(f"A name has 1 to {LONGEST_NAME} characters.")
        with locked(self.folder), dataset.changing() as now:
            if self.free_name(name, dataset.id) != name:
                raise InputError(f"There is a {self.kind.noun} called {name} already.")
            return now.rewritten(name=name)

    def free_name(self, name: str, id_: str = "") -> str:
        """`name`, with a number if another dataset than `id_` has it."""
        taken = {other.name.casefold() for other in self._listed(migrate=False)[0] if other.id != id_}
        choices = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
        return next(choice for choice in choices if choice.casefold() not in taken)

    def handwork(self, id_: str) -> list[Decision[Any]]:
        """The decisions of this dataset that `delete` leaves unless it is told otherwise."""
        folder = self.folder / safe_name(id_)
        return [each for each in self.kind.decisions if each.handwork and each.path(folder).exists()]

    def delete(self, id_: str, *, handwork: bool = False) -> None:
        """Delete its results, decisions and uploads. Files outside the workspace are never touched."""
        folder, files = self.folder / safe_name(id_), []
        with locked(folder):
            with suppress(InputError):
                files = dataset.files if (dataset := self._open(folder)) else []
            spared = [] if handwork else [each.path(folder) for each in self.handwork(id_)]
            (folder / RECORD).unlink(missing_ok=True)
            for path in set(folder.glob("*")) - set(spared):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            with suppress(OSError):
                folder.rmdir()
        delete_unused_uploads(self.workspace, among=files)

    def to_redo(self, dataset: Dataset) -> list[str]:
        """The ids of its results that are out of date and can be made again, each after its inputs."""
        return [
            result.id
            for slot in self.kind.slots
            for result in dataset.record.results.values()
            if slot.redo and result.id.partition(".")[0] == slot.name and dataset.why_out_of_date(result)
        ]

    def redo(self, dataset: Dataset, *, progress: Progress = silent) -> Dataset:
        """Make what is out of date again, with the settings that it had."""
        if (dataset := dataset.refreshed()).changed_files:
            dataset = self.read_again(dataset, dataset.record.options)
        waiting, slots = self.to_redo(dataset), {slot.name: slot for slot in self.kind.slots}
        for done, id_ in enumerate(waiting):
            result, redo = dataset.record.results[id_], slots[id_.partition(".")[0]].redo
            if redo and dataset.why_out_of_date(result):
                progress(done / len(waiting), f"{dataset.name}: {result.title}")
                redo(dataset, result, part(progress, done / len(waiting), (done + 1) / len(waiting)))
                dataset = dataset.refreshed()
        return dataset

    def _listed(self, *, migrate: bool = True) -> tuple[list[Dataset], dict[str, str]]:
        found, faults, examples = [], {}, self.kind.examples()
        for folder in sorted(self.folder.glob("[!.]*/")):
            try:
                if (dataset := (self._open if migrate else open_dataset)(folder)) and folder.name not in examples:
                    found.append(dataset)
            except (InputError, OSError) as error:
                faults[folder.name] = describe(error)
        return sorted((each for each in found if not each.record.example), key=lambda each: each.record.added), faults

    def _open(self, folder: Path) -> Dataset | None:
        if self.kind.migrate and folder.is_dir() and not (folder / RECORD).exists():
            try:
                self.kind.migrate(folder)
            except OSError as error:
                why = f"it was saved by an earlier version, and could not be converted yet. {describe(error)}"
                raise InputError(why) from error
        return open_dataset(folder)

    def _example(self, id_: str, record: DatasetRecord) -> Dataset:
        example = Dataset(self.folder / id_, replace(record, example=True))
        if not (example.folder / RECORD).exists():
            self._open(example.folder)
        with suppress(InputError):  # a damaged record holds only results, which can be made again
            return example.refreshed()
        return example

    def _is_whole(self, dataset: Dataset) -> bool:
        if self.kind.copy is None:
            return all(path.is_file() for path in dataset.files) and not dataset.changed_files
        copy = dataset.result(self.kind.copy)
        path = dataset.folder / (copy.file if copy else "")
        return bool(copy and path.is_file() and file_digest(path).startswith(copy.version))

    def _create(
        self, folder: Path, name: str, paths: Sequence[Path], options: Mapping[str, Any], progress: Progress
    ) -> Dataset:
        reading = self.kind.read(paths, options, progress)
        with locked(self.folder), locked(folder):
            with suppress(InputError):
                if added_meanwhile := open_dataset(folder):
                    return added_meanwhile
            record = DatasetRecord(self.free_name(name, folder.name), reading.history, added=time.time())
            return self._record(Dataset(folder, record), paths, options, reading)

    def _record(self, dataset: Dataset, paths: Sequence[Path], options: Mapping[str, Any], reading: Reading) -> Dataset:
        files = tuple(self._source_file(path.absolute()) for path in paths)
        changes = {"history": reading.history, "options": as_plain(options), "facts": as_plain(reading.facts)}
        dataset = replace(dataset, record=replace(dataset.record, files=files, **changes))
        if (slot := self.kind.copy) is None:
            return dataset.rewritten()
        copy = dataset.store(slot, reading.copy, None, dataset.needs())
        return dataset.rewritten(results={**dataset.record.results, slot.id: copy})

    def _source_file(self, path: Path) -> SourceFile:
        if path.is_relative_to(self.workspace.folder("uploads")):
            return SourceFile(path.relative_to(self.workspace.root).as_posix())
        return SourceFile(str(path)) if self.kind.copy else SourceFile(str(path), file_digest(path), file_stamp(path))


def _digests(paths: Sequence[Path]) -> list[str]:
    return [file_digest(path) for path in paths if path.is_file()]


def name_and_id(paths: Sequence[Path]) -> tuple[str, str]:
    """Those of the dataset that is read from these files. The id follows their name and content."""
    for path in paths:
        require_file(path)
    name = re.sub(r"\.[A-Za-z][\w-]*$", "", paths[0].name.removesuffix(".gz"))  # a scan's number stays
    identity = hashlib.sha256("/".join([f"{name!a}", *map(file_digest, paths)]).encode()).hexdigest()[:12]
    return name, f"{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:60]}-{identity}"
