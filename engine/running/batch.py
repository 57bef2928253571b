"""One task over many files: a bad file does not stop the rest, and finished files are not done again."""

import functools
import hashlib
import inspect
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.errors import EXPECTED_FAILURES, naming, require_file
from engine.running.parallel import fan_out
from engine.running.progress import Progress, silent
from engine.storing.files import from_record, refuse_overwriting, write_record
from engine.storing.fingerprint import file_digest, fingerprint

_RECEIPTS = ".nanoloupe"


@dataclass(frozen=True)
class FileOutcome:
    """What became of one input. `summary` is what the task returned, as plain JSON values."""

    source: Path
    outputs: tuple[Path, ...]
    summary: Any = None
    error: BaseException | None = None
    reused: bool = False


def run_batch(
    task: Callable[..., Any],
    sources: Sequence[Path],
    folder: Path,
    suffixes: Sequence[str],
    *,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> list[FileOutcome]:
    """Call `task(source, *outputs)` for each source, the outputs being `folder/STEM + suffix`.

    `task` is a module-level function, or a `functools.partial` of one that carries every setting: a file is
    done again when its content, a setting or an output has changed. A task that takes `progress` gets it when
    there is a single source. Sources that share a name get different stems, also from one run to the next.
    """
    sources = list({source.resolve(): source.absolute() for source in sources}.values())
    folder = folder.absolute()
    stems = _choose_stems(sources, folder)
    plans = [
        (source, tuple(folder / f"{stem}{suffix}" for suffix in suffixes), _receipt_path(folder, stem))
        for source, stem in zip(sources, stems, strict=True)
    ]
    refuse_overwriting(sources, (output for _, outputs, _ in plans for output in outputs))
    settings = fingerprint(task)
    if len(sources) == 1 and executor is None and "progress" in inspect.signature(task).parameters:
        return [_run_one(functools.partial(task, progress=progress), settings, plans[0])]
    outcomes: list[FileOutcome] = []
    progress(0.0, f"0 of {len(plans)} files")
    for outcome in fan_out(functools.partial(_run_one, task, settings), plans, executor):
        outcomes.append(outcome)
        progress(len(outcomes) / len(plans), f"{len(outcomes)} of {len(plans)} files")
    return outcomes


def _run_one(task: Callable[..., Any], settings: str, plan: tuple[Path, tuple[Path, ...], Path]) -> FileOutcome:
    source, outputs, receipt_path = plan
    try:
        with naming(source.name):
            require_file(source)
            inputs = {"source": _place(source), "content": file_digest(source), "task": settings}
            if (sidecar := source.with_suffix(".yaml")).is_file():  # where Picasso keeps the pixel size
                inputs["sidecar"] = file_digest(sidecar)
            receipt = _read_receipt(receipt_path)
            if inputs.items() <= receipt.items() and receipt.get("outputs") == _digests(outputs):
                return FileOutcome(source, outputs, receipt["summary"], reused=True)
            summary = task(source, *outputs)
            write_record({**inputs, "outputs": _digests(outputs), "summary": summary}, receipt_path)
            return FileOutcome(source, outputs, _read_receipt(receipt_path)["summary"])
    except EXPECTED_FAILURES as error:
        return FileOutcome(source, (), error=error)


def _digests(outputs: Sequence[Path]) -> dict[str, str]:
    return {output.name: file_digest(output) for output in outputs if output.is_file()}


def _receipt_path(folder: Path, stem: str) -> Path:
    return folder / _RECEIPTS / f"{stem}.json"


def _read_receipt(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return from_record(path.read_bytes())
    return {}


def _choose_stems(sources: Sequence[Path], folder: Path) -> list[str]:
    taken: set[str] = set()
    stems = []
    for source in sources:
        stem = next(
            stem for stem in _stem_choices(source) if stem.casefold() not in taken and _is_free(folder, stem, source)
        )
        taken.add(stem.casefold())
        stems.append(stem)
    return stems


def _stem_choices(source: Path) -> Iterator[str]:
    stem = Path(source.name.removesuffix(".gz")).stem
    yield stem
    yield f"{stem}-{source.resolve().parent.name}"
    yield from (f"{stem}-{number}" for number in itertools.count(2))


def _is_free(folder: Path, stem: str, source: Path) -> bool:
    """Whether `stem` holds no result of another input. A file that has only moved is the same input."""
    receipt = _read_receipt(_receipt_path(folder, stem))
    if not receipt or not source.is_file() or not any((folder / name).exists() for name in receipt["outputs"]):
        return True
    return bool(receipt["source"] == _place(source) or receipt["content"] == file_digest(source))


def _place(source: Path) -> str:
    return hashlib.sha256(os.fsencode(source.resolve())).hexdigest()
