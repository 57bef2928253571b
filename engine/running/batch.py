"""One task over many items, where a bad one does not stop the rest; and over files, where none is done twice."""

import inspect
import itertools
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from engine.errors import EXPECTED_FAILURES, naming, printable, require_file
from engine.running.parallel import fan_out
from engine.running.progress import Progress, silent
from engine.storing.files import from_record, refuse_overwriting, to_record
from engine.storing.fingerprint import code_digest, file_digest, fingerprint
from engine.storing.outputs import Destination, locked
from engine.storing.receipts import OutputReceipt, RecordedInput, place_of, stems_by_place
from engine.storing.staging import staging

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class ItemOutcome(Generic[T, R]):
    """What the task returned for one item, or the expected failure that stopped it."""

    item: T
    value: R | None = None
    error: BaseException | None = None

    def result(self) -> R:
        """The value; or raise the error."""
        if self.error is not None:
            raise self.error
        return cast(R, self.value)


def run_each(
    task: Callable[..., R],
    items: Sequence[T],
    *,
    unit: str = "files",
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Iterator[ItemOutcome[T, R]]:
    """Yield the outcome of `task(item)` for each item, in order, as `fan_out` runs them.

    Progress counts items, in `unit`; but if there is only one, a task that takes `progress` reports its own.
    """
    if len(items) == 1 and executor is None and _takes_progress(task):
        yield ItemOutcome(items[0], *_attempt(partial(task, progress=progress), items[0]))
        return
    progress(0.0, f"0 of {len(items)} {unit}")
    attempts = fan_out(partial(_attempt, task), items, executor)
    for done, (attempt, item) in enumerate(zip(attempts, items, strict=True), 1):
        progress(done / len(items), f"{done} of {len(items)} {unit}")
        yield ItemOutcome(item, *attempt)


def _attempt(task: Callable[[T], R], item: T) -> tuple[R | None, BaseException | None]:
    try:
        return task(item), None
    except EXPECTED_FAILURES as error:
        error.__cause__ = error.__context__ = None  # their frames would keep the item's data in memory
        return None, error.with_traceback(None)


def _takes_progress(task: Callable[..., Any]) -> bool:
    return "progress" in inspect.signature(task).parameters


@dataclass(frozen=True)
class FileOutcome:
    """What became of one input.

    `summary` is what the task returned, as plain JSON values. `notes` say why the outputs lack their usual names.
    """

    source: Path
    outputs: tuple[Path, ...]
    summary: Any = None
    error: BaseException | None = None
    reused: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Plan:
    source: Path
    destination: Destination
    suffixes: Sequence[str]
    stage: Path

    @property
    def names(self) -> list[str]:
        return [self.destination.stem + suffix for suffix in self.suffixes]

    @property
    def outputs(self) -> tuple[Path, ...]:
        return tuple(self.destination.folder / name for name in self.names)

    def under(self, stem: str) -> "_Plan":
        return replace(self, destination=replace(self.destination, stem=stem))

    def obstacle(self) -> str:
        return self.destination.obstacle(self.names)


def run_batch(
    task: Callable[..., Any],
    sources: Sequence[Path],
    folder: Path,
    suffixes: Sequence[str],
    *,
    command: str,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> list[FileOutcome]:
    """Call `task(source, *outputs)` for each source, the outputs becoming `folder/STEM + suffix`.

    `task` is a module-level function, or a `functools.partial` of one that carries every setting: a file is done
    again when its content, a setting or the code has changed, or an output has gone. Where `command` may not replace
    what has the usual names (see `engine.storing.outputs`), the result takes another stem, and keeps it from then on.
    Tasks only write to a staging folder. This process moves the files in, so a cluster's workers need no lock.
    """
    sources = list({source.resolve(): source.absolute() for source in sources}.values())
    folder = folder.absolute()
    with staging(folder) as stage:
        usual = [
            _Plan(source, Destination(folder, command, [source], usual_stem(source)), suffixes, stage / str(number))
            for number, source in enumerate(sources)
        ]
        refuse_overwriting(sources, (path for plan in usual for path in plan.outputs))
        taken: set[str] = set()
        plans = _name_apart(usual, stems_by_place(folder, command), taken)
        earlier = [plan.destination.earlier() for plan in plans]
        cleared = (folder / name for receipt in earlier if receipt for name in receipt.outputs)
        refuse_overwriting(sources, cleared)
        (wanted := stage / "wanted").touch()
        work = partial(_stage, task, fingerprint(code_digest(), task), wanted)
        outcomes = run_each(work, list(zip(plans, earlier, strict=True)), executor=executor, progress=progress)
        return [_finish(outcome, taken) for outcome in outcomes]


def usual_stem(source: Path) -> str:
    """The name without its ending, unless that is a scan's number, as in mica.001."""
    name = Path(printable(source.name).removesuffix(".gz"))
    return name.name if name.suffix[1:].isdecimal() else name.stem


def _name_apart(usual: Sequence[_Plan], known: dict[str, list[str]], taken: set[str]) -> list[_Plan]:
    """Inputs that have a result already choose first, so that each finds its own whatever their order."""

    def own(plan: _Plan) -> _Plan | None:
        stems = (stem for stem in known.get(place_of(plan.source), ()) if _is_choice(stem, plan.source))
        return _first_free((choice for choice in map(plan.under, stems) if choice.destination.earlier()), taken)

    kept = [own(plan) for plan in usual]
    return [found or _free(plan, taken) for found, plan in zip(kept, usual, strict=True)]


def _free(plan: _Plan, taken: set[str]) -> _Plan:
    stem, parent = usual_stem(plan.source), printable(plan.source.resolve().parent.name)
    stems = itertools.chain([stem, f"{stem}-{parent}"], (f"{stem}-{number}" for number in itertools.count(2)))
    return cast(_Plan, _first_free(map(plan.under, stems), taken))


def _is_choice(stem: str, source: Path) -> bool:
    return f"{stem}-".startswith(f"{usual_stem(source)}-")


def _first_free(plans: Iterator[_Plan], taken: set[str]) -> _Plan | None:
    for plan in plans:
        names = {name.casefold() for name in plan.names}  # the folder may be copied to a disk that ignores case
        if not names & taken and not plan.obstacle():
            taken |= names
            return plan
    return None


def _stage(
    task: Callable[..., Any],
    settings: str,
    wanted: Path,
    item: tuple[_Plan, OutputReceipt | None],
    *,
    progress: Progress = silent,
) -> OutputReceipt | None:
    """Write one input's files into its staging folder and return their receipt; None if the earlier ones will do."""
    plan, earlier = item
    try:
        with naming(plan.source.name):
            require_file(plan.source)
            recorded = RecordedInput.of(plan.source)
            if (sidecar := plan.source.with_suffix(".yaml")).is_file():  # where Picasso keeps the pixel size
                settings = fingerprint(settings, sidecar)
            now = settings, [recorded.content], set(plan.names)
            if earlier and now == (earlier.task, [each.content for each in earlier.inputs], set(earlier.outputs)):
                return None
            paths = [plan.stage / name for name in plan.names]
            summary = task(plan.source, *paths, **({"progress": progress} if _takes_progress(task) else {}))
            digests = {path.name: file_digest(path) for path in paths}
            return OutputReceipt(
                (recorded,), digests, settings, from_record(to_record({"summary": summary}))["summary"]
            )
    finally:
        if not wanted.exists():  # a cluster's worker outlives a command that was stopped
            shutil.rmtree(wanted.parent, ignore_errors=True)


def _finish(
    outcome: ItemOutcome[tuple[_Plan, OutputReceipt | None], OutputReceipt | None], taken: set[str]
) -> FileOutcome:
    plan, earlier = outcome.item
    try:
        if fresh := outcome.result():
            plan = _commit(plan, fresh, taken)
    except EXPECTED_FAILURES as error:
        return FileOutcome(plan.source, (), error=error)
    finally:
        shutil.rmtree(plan.stage, ignore_errors=True)
    usual = plan.under(usual_stem(plan.source))
    why = usual.obstacle() if fresh and usual != plan else ""
    notes = (f"It is named {plan.destination.stem}, because {why}.",) if why else ()
    summary = cast(OutputReceipt, fresh or earlier).summary
    return FileOutcome(plan.source, plan.outputs, summary, reused=fresh is None, notes=notes)


def _commit(plan: _Plan, receipt: OutputReceipt, taken: set[str]) -> _Plan:
    with locked(plan.destination.folder):
        final = _free(plan, taken) if plan.obstacle() else plan  # another process may have got there first
        renamed = dict(zip(final.names, plan.names, strict=True))
        receipt = replace(receipt, outputs={name: receipt.outputs[staged] for name, staged in renamed.items()})
        final.destination.commit({name: plan.stage / staged for name, staged in renamed.items()}, receipt, plan.stage)
    return final
