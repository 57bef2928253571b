"""What a diagnosis of the tip says."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class SecondApex(NamedTuple):
    """Where the second apex's image of an object lies from the first's, and how much lower it is."""

    x_nm: float
    y_nm: float
    depth_nm: float

    @property
    def distance_nm(self) -> float:
        return math.hypot(self.x_nm, self.y_nm)


class Parachuting(NamedTuple):
    """The tip falls by at most `slope` (nm of height per nm) towards higher x (`direction` 1) or lower x (-1)."""

    slope: float
    direction: int


@dataclass(frozen=True)
class Stretch:
    """A run of the movie that one tip took.

    Attributes
    ----------
    first_frame : int
        In the movie: a stack's `movie_frames` where it has them, and else its own count.
    second_apex, parachuting
        Set only when established.
    extra_radius_nm : float
        By how much its radius exceeds that of the movie's sharpest tip.
    doubt : str
        Why the data cannot tell whether the tip has such a fault; empty if they can.
    suspect : bool
        The images look doubled, but the sample itself could give the same.
    """

    first_frame: int
    second_apex: SecondApex | None = None
    parachuting: Parachuting | None = None
    extra_radius_nm: float = 0.0
    doubt: str = ""
    suspect: bool = False

    @property
    def faulty(self) -> bool:
        """Whether the tip adds something that stays put while the molecule rotates."""
        return self.second_apex is not None or self.parachuting is not None

    @property
    def faults(self) -> str:
        """The faults for people, as a phrase; empty if there are none."""
        parts = []
        if apex := self.second_apex:
            parts.append(f"a second apex, {apex.distance_nm:.1f} nm from the first and {apex.depth_nm:.1f} nm shorter")
        if fall := self.parachuting:
            side = "right" if fall.direction > 0 else "left"
            parts.append(f"parachuting to the {side}, falling at most {fall.slope:.2g} nm per nm")
        if self.extra_radius_nm:
            parts.append(f"a radius about {self.extra_radius_nm:.1f} nm larger than at its sharpest")
        return " and ".join(parts)


@dataclass(frozen=True, eq=False)
class TipDiagnosis:
    """The `stretches` in order of time, at least one, and for each frame of the stack the index of its `stretch`."""

    stretches: tuple[Stretch, ...]
    stretch: np.ndarray

    @property
    def changes(self) -> tuple[int, ...]:
        """The first frame of each new tip."""
        return tuple(stretch.first_frame for stretch in self.stretches[1:])

    @property
    def sound(self) -> bool:
        """Whether nothing was found that needs correcting. The data may still be unable to tell: see `doubt`."""
        return len(self.stretches) == 1 and not self.stretches[0].faulty

    @property
    def outcome(self) -> dict[str, Any]:
        """For a history: what was found, and among the `doubts` each reason why the data cannot tell."""
        doubts = dict.fromkeys(each.doubt for each in self.stretches if each.doubt and not each.suspect)
        return {
            "sound": self.sound,
            "changes": self.changes,
            "doubled": any(each.second_apex for each in self.stretches),
            "parachuting": any(each.parachuting for each in self.stretches),
            "notes": self.notes,
            "doubts": list(doubts),
        }

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on what was found or is suspected; none for a tip that gives no cause."""
        notes = []
        if changes := self.changes:
            notes.append(f"The tip changes at frame{'s' * (len(changes) > 1)} {', '.join(map(str, changes))}.")
        for stretch in self.stretches:
            subject = f"From frame {stretch.first_frame} the" if changes else "The"
            if stretch.faults:
                notes.append(f"{subject} tip shows {stretch.faults}.")
            elif stretch.suspect:
                notes.append(f"{subject} images may show a double tip: {stretch.doubt}.")
        return tuple(notes)
