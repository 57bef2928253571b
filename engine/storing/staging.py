"""Several files that appear together or not at all: written aside first, then moved into place."""

import itertools
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from engine.errors import InputError
from engine.storing.files import discarding, move, partial_name, sweep_partial_files, uninterrupted


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`, so on the same disk. It goes on leaving, as does `folder` if new and empty."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder.name}: this is a file, and the output must be a folder.")
    made = list(itertools.takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
    stage = folder / partial_name("results")

    def discard() -> None:
        shutil.rmtree(stage, ignore_errors=True)
        with suppress(OSError):
            for path in made:
                path.rmdir()

    with discarding(discard):
        try:
            with uninterrupted:
                stage.mkdir(parents=True)
        except OSError as error:
            error.filename = str(folder.absolute())
            raise
        sweep_partial_files(folder, below=False)
        yield stage


def move_together(moves: Sequence[tuple[Path, Path]]) -> None:
    """Rename each (source, target) in order, or undo them all. No target may exist when its turn comes."""
    begun = []
    with uninterrupted:
        try:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                begun.append((source, target))
                move(source, target)
        except BaseException:
            for source, target in reversed(begun):
                if not source.exists():
                    with suppress(OSError):
                        move(target, source)
            raise


def replace_together(staged: Mapping[Path, Path], old: Mapping[Path, Path]) -> None:
    """Move each `old` file that exists to the place given for it, and then each `staged` one.

    All the old files leave before a new one comes, so not even a power cut leaves the two mixed.
    """
    move_together([*((path, aside) for path, aside in old.items() if path.is_file()), *staged.items()])


@contextmanager
def replacing(paths: Sequence[Path]) -> Iterator[dict[Path, Path]]:
    """Yield where to write each of `paths`, which the user named outright; they are replaced together on leaving."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path.name}: this is a folder; name a file.")
    with ExitStack() as stack:
        stages = {path: stack.enter_context(staging(path.parent)) for path in paths}
        yield {path: stage / path.name for path, stage in stages.items()}
        replace_together(
            {stage / path.name: path for path, stage in stages.items()},
            {path: stage / partial_name(path.name) for path, stage in stages.items()},
        )
