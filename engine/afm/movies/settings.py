"""What the user can choose on the way from a movie to its particles."""

from dataclasses import dataclass, field
from typing import NamedTuple

from engine.afm.movies.levelling import Levelling
from engine.errors import InputError, require_positive

METHODS = ("auto", "size", "example")


class ExampleParticle(NamedTuple):
    """A point on a particle, measured from the centre of a frame."""

    x_nm: float
    y_nm: float
    frame: int = 0


@dataclass(frozen=True)
class ParticleSettings:
    """Whatever is None is worked out from the movie.

    Attributes
    ----------
    method : {"auto", "size", "example"}
        `auto` picks by example if one is given or the sample is a lattice, and otherwise by size.
    size_nm : float
        A particle's width as the tip shows it, at a third of its height; on a lattice, the spacing.
    min_height_nm, min_likeness : float
        The least that a pick by size stands above its surroundings, or a pick by example correlates with it.
    box_nm : float
        The side of a crop.
    max_step_nm : float
        The furthest that a particle is followed from one frame to the next, after drift.
    leave_out : tuple of int
        Frames to leave out, besides those found unusable. `keep_unusable` keeps the latter.
    """

    levelling: Levelling = field(default_factory=Levelling)
    method: str = "auto"
    size_nm: float | None = None
    example: ExampleParticle | None = None
    min_height_nm: float | None = None
    min_likeness: float | None = None
    box_nm: float | None = None
    max_step_nm: float | None = None
    leave_out: tuple[int, ...] = ()
    keep_unusable: bool = False

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, got {self.method}.")
        if self.method == "size" and self.example is not None:
            raise InputError("Picking by size takes no example; give one or the other.")
        names = ("size_nm", "min_height_nm", "min_likeness", "box_nm", "max_step_nm")
        require_positive(**{name: value for name in names if (value := getattr(self, name)) is not None})
        if (self.min_likeness or 0) > 1:
            raise InputError(f"The least correlation cannot be over 1, got {self.min_likeness}.")
