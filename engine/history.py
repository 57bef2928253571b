"""Where a dataset came from, and each step that has been taken since."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from engine import __version__
from engine.errors import printable
from engine.storing.fingerprint import code_digest, file_digest, fingerprint
from engine.storing.records import as_plain, from_plain
from engine.wording import name_of_all

READ = "read"


@dataclass(frozen=True)
class Origin:
    """What a dataset was when it was first read or simulated. No later step changes it.

    Attributes
    ----------
    name : str
        For people: a file's name, never its folder.
    id : str
        A digest of that first content.
    aliases : tuple of str
        Other digests by which the same recording is recognised, such as one that holds in any file format.
    """

    name: str
    id: str
    simulated: bool = False
    aliases: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", printable(self.name))

    @classmethod
    def of_files(cls, paths: Sequence[Path], *, aliases: Sequence[str] = ()) -> "Origin":
        name = name_of_all([path.name for path in paths])
        return cls(name, fingerprint([file_digest(path) for path in paths])[:16], False, tuple(aliases))

    @property
    def digests(self) -> frozenset[str]:
        """Two origins are the same recording if these overlap."""
        return frozenset((self.id, *self.aliases))


@dataclass(frozen=True)
class History:
    """The last step that made a dataset and, through `inputs`, all those before it.

    Attributes
    ----------
    step : str
        As it reads in a caption, such as "prepared" or "LAFM map".
    settings, outcome : mapping
        Plain values: what the step was asked, and what it found or counted.
    notes : tuple of str
        What the user should be told about it.
    origin : Origin
        Of a first step only.
    version, code : str
        The product's version, and a digest of the code that ran.
    """

    step: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    inputs: tuple["History", ...] = ()
    outcome: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    origin: Origin | None = None
    version: str = __version__
    code: str = field(default_factory=code_digest)

    @classmethod
    def start(cls, origin: Origin, settings: Any = None, *, step: str = READ, notes: Sequence[str] = ()) -> "History":
        """The history of something that has just been read or simulated."""
        return cls(step, _showable(settings or {}), notes=tuple(map(printable, notes)), origin=origin)

    @classmethod
    def of(
        cls, step: str, inputs: Sequence["History"], settings: Any = None, *, notes: Sequence[str] = (), **outcome: Any
    ) -> "History":
        """The history of a step that takes several inputs. `settings` is a dataclass or a mapping."""
        return cls(step, _showable(settings or {}), tuple(inputs), _showable(outcome), tuple(map(printable, notes)))

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "History":
        """What `to_record` made of a history."""
        return from_plain(record, cls)

    def then(self, step: str, settings: Any = None, *, notes: Sequence[str] = (), **outcome: Any) -> "History":
        """This history with one more step."""
        return History.of(step, [self], settings, notes=notes, **outcome)

    def with_outcome(self, **outcome: Any) -> "History":
        return replace(self, outcome={**self.outcome, **_showable(outcome)})

    @cached_property
    def key(self) -> str:
        """The same for the same origins, steps and settings, under any name and in any version."""
        origin = self.origin and self.origin.id
        return fingerprint(origin, self.step, self.settings, [earlier.key for earlier in self.inputs])[:16]

    @property
    def steps(self) -> list["History"]:
        """Every step once, each after its inputs."""
        return list({step.key: step for step in self._inputs_first()}.values())

    @property
    def origins(self) -> list[Origin]:
        """That of the first input comes first."""
        return list({step.origin.id: step.origin for step in self.steps if step.origin}.values())

    @property
    def simulated(self) -> bool:
        """Whether the data that it is about, its first origin, is simulated."""
        return self.origins[0].simulated

    @property
    def main_line(self) -> list["History"]:
        """The steps from the first origin to here."""
        return [*self.inputs[0].main_line, self] if self.inputs else [self]

    @property
    def caption(self) -> str:
        """Such as "read → prepared → segmented"."""
        return " → ".join(step.step for step in self.main_line)

    @property
    def by_this_code(self) -> bool:
        """Whether the last step was taken by the code that is running now."""
        return self.code == code_digest()

    def last(self, step: str) -> "History | None":
        """The latest step of this name on the way from the first origin."""
        return next((earlier for earlier in reversed(self.main_line) if earlier.step == step), None)

    def file_name(self, ending: str, name: str | None = None) -> str:
        """A download's name: the dataset's, or else its origin's, and then `ending`, such as ".lafm.tif"."""
        return (name or re.sub(r"\.[A-Za-z][\w-]*(\.gz)?( and \d+ more)?$", "", self.origins[0].name)) + ending

    def _inputs_first(self) -> Iterator["History"]:
        for earlier in self.inputs:
            yield from earlier._inputs_first()
        yield self


def _showable(values: Any) -> Any:
    """As plain values that a report can hold, whatever bytes the files' names among them have."""
    return json.loads(printable(json.dumps(as_plain(values), ensure_ascii=False)))
