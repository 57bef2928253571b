"""Putting a result into a user's folder.

A command replaces only what the same command wrote for the same input, and nobody has changed since. Names are
checked before the work, to refuse early, and again under a lock when the finished files are moved in. So no lock is
held for long, and a killed process leaves no claim behind.
"""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from engine.errors import InputError
from engine.storing.files import partial_name, refuse_overwriting
from engine.storing.fingerprint import file_digest
from engine.storing.receipts import (
    RECEIPTS,
    OutputReceipt,
    RecordedInput,
    find_receipt,
    receipt_path,
    write_receipt,
)
from engine.storing.staging import replace_together, staging


@dataclass(frozen=True)
class Destination:
    """Where one result goes, and whose it is.

    Attributes
    ----------
    stem : str
        Tells apart one command's results in a folder; empty for a command that has only one there.
    named : str
        The file of the result that the user named outright. It is replaced whoever wrote it, and its side files go
        with it whatever input they came from.
    unrecorded : OutputReceipt, optional
        What is known of a result that was written there without a receipt (see `engine.storing.unrecorded`).
    """

    folder: Path
    command: str
    inputs: Sequence[Path]
    stem: str = ""
    named: str = ""
    unrecorded: OutputReceipt | None = None

    def earlier(self) -> OutputReceipt | None:
        """The last result here, with only those of its files that still exist."""
        found = find_receipt(self.folder, self.command, self.stem)
        if (receipt := found[1] if found else self.unrecorded) is None:
            return None
        outputs = {name: digest for name, digest in receipt.outputs.items() if (self.folder / name).is_file()}
        return replace(receipt, outputs=outputs) if outputs else None

    def obstacle(self, names: Iterable[str]) -> str:
        """Why files of these names cannot be put here, as a clause that starts with a file's name; or nothing."""
        earlier = self.earlier() or OutputReceipt((), {})
        if not self.named and (missing := earlier.inputs_missing_from(self.inputs)):
            which = f" ({missing[0].name})" if missing[0].name not in ("", *(path.name for path in self.inputs)) else ""
            return f"{next(iter(earlier.outputs))} was made from another input{which}"
        for name, digest in earlier.outputs.items():
            if name != self.named and digest and digest != file_digest(self.folder / name):
                return f"{name} has been changed since {self.command} wrote it"
        for name in names:
            path = self.folder / name
            if name not in earlier.outputs and os.path.lexists(path) and (name != self.named or path.is_dir()):
                return f"{name} is there already, and is not known as {self.command}'s result for this input"
        return ""

    def protect_inputs(self, names: Iterable[str]) -> None:
        """Refuse if writing `names`, or clearing away the last result, would touch an input."""
        earlier = self.earlier()
        refuse_overwriting(
            self.inputs, (self.folder / name for name in (*names, *(earlier.outputs if earlier else ())))
        )

    def commit(self, staged: Mapping[str, Path], receipt: OutputReceipt, stage: Path) -> list[str]:
        """Put the `staged` files in place of the last result, and return notes. Hold `locked`, with no `obstacle`."""
        earlier = self.earlier()
        outputs = {**(earlier.outputs if earlier else {}), **({self.named: "-"} if self.named else {})}
        # Without a digest, an edit cannot be ruled out.
        doubtful = [name for name, digest in outputs.items() if not digest]
        kept = _unused(self.folder / RECEIPTS, "replaced") if doubtful else stage
        old = {self.folder / name: kept / name if name in doubtful else stage / partial_name("old") for name in outputs}
        own, found = (
            receipt_path(self.folder, self.command, self.stem),
            find_receipt(self.folder, self.command, self.stem),
        )
        old |= {path: stage / partial_name("old") for path in (own, *(found[:1] if found else ()))}
        write_receipt(receipt, self.command, self.stem, new := stage / partial_name("receipt"))
        # The receipt goes in first, so that it speaks for whatever has arrived should the process be killed.
        replace_together({new: own, **{path: self.folder / name for name, path in staged.items()}}, old)
        return [f"The earlier files had no receipt, so they are kept in {kept}."] if doubtful else []


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from moving results into `folder`."""
    from filelock import FileLock  # it loads asyncio, which `info` has no use for

    (folder / RECEIPTS).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / RECEIPTS / "lock"):
        yield


@dataclass
class StagedResult:
    """Write the files into `stage`. Afterwards `folder` is where they are, and `notes` what the user should be told.

    `inputs` are those that the result rests on.
    """

    stage: Path
    folder: Path
    inputs: Sequence[Path]
    notes: list[str] = field(default_factory=list)


@contextmanager
def saving(destination: Destination, names: Collection[str]) -> Iterator[StagedResult]:
    """Refuse at once unless files of these `names` may be written; on leaving, move in whatever was staged.

    If the place is taken in the meantime, the result goes into a new folder within it, so that no work is lost.
    """
    folder = destination.folder
    refuse_overwriting(destination.inputs, [folder])
    destination.protect_inputs(names)
    if obstacle := destination.obstacle(names):
        raise InputError(f"{obstacle}; choose another output, or move it away with the rest of that result.")
    with staging(folder) as stage:
        yield (result := StagedResult(stage, folder, destination.inputs))
        staged = {path.relative_to(stage).as_posix(): path for path in sorted(stage.rglob("*")) if path.is_file()}
        if not staged:
            return
        receipt = OutputReceipt(_recorded(result.inputs), {name: file_digest(path) for name, path in staged.items()})
        with locked(folder):
            if obstacle := destination.obstacle(staged):
                result.folder = _unused(folder, destination.command)
                result.notes.append(f"Meanwhile {obstacle}, so this result is in {result.folder}.")
                destination = replace(destination, folder=result.folder, unrecorded=None)
            result.notes += destination.commit(staged, receipt, stage)


def _recorded(paths: Iterable[Path]) -> tuple[RecordedInput, ...]:
    inputs = []
    for path in paths:
        recorded = RecordedInput(path.name)
        with suppress(OSError):  # an input that has gone since it was read must not cost the result
            recorded = RecordedInput.of(path)
        inputs.append(recorded)
    return tuple(inputs)


def _unused(folder: Path, name: str) -> Path:
    paths = (folder / f"{name}-{number}" for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))
