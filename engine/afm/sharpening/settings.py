"""The choices behind a map, with their defaults."""

from dataclasses import dataclass

from engine import limits
from engine.afm.bounds import HIGHEST_SYMMETRY, LARGEST_SEED, LENGTHS_NM, require_whole, require_within
from engine.errors import InputError

FINDERS = ("noise-aware", "paper")
THRESHOLD = 3.5  # times the noise; Gaussian noise passes it in one pixel of 4,000
EXPAND = 3
SIGMA_NM = 0.3

HIGHEST_THRESHOLD = 1000
LARGEST_EXPAND = 16


@dataclass(frozen=True)
class SharpenSettings:
    """How a stack becomes a map.

    Attributes
    ----------
    aligned : bool
        The frames are aligned already, so they are not registered.
    symmetry : int
        The particle has this many equal sectors, which are averaged.
    finder : str
        "noise-aware" takes the maxima that stand above the noise. "paper" takes every maximum of the enlarged frames,
        which keeps a little more detail in frames without noise.
    threshold : float
        For the noise-aware finder: how many times the noise a peak stands above its frame's median.
    expand, sigma_nm
        As for `lafm`.
    correct_tip : bool
        Diagnose the tip, and keep a second apex, parachuting or a blunter stretch out of the map.
    """

    aligned: bool = False
    symmetry: int = 1
    finder: str = FINDERS[0]
    threshold: float = THRESHOLD
    expand: int = EXPAND
    sigma_nm: float = SIGMA_NM
    seed: int = 0
    correct_tip: bool = True

    def __post_init__(self) -> None:
        if self.finder not in FINDERS:
            raise InputError(f"finder must be one of {', '.join(FINDERS)}, got {self.finder!r}.")
        require_whole("symmetry", self.symmetry, 1, HIGHEST_SYMMETRY)
        require_within("threshold", self.threshold, 0, HIGHEST_THRESHOLD)
        require_whole("expand", self.expand, 1, LARGEST_EXPAND)
        require_within("sigma_nm", self.sigma_nm, *LENGTHS_NM, "nm")
        require_whole("seed", self.seed, 0, LARGEST_SEED)


# With these, `sharpen` gives the map of `lafm`.
AS_PUBLISHED = SharpenSettings(aligned=True, finder="paper", correct_tip=False)


def checked_expand(expand: int, shape: tuple[int, ...]) -> int:
    """Refuse an expansion that makes frames of this shape too large."""
    require_whole("expand", expand, 1, LARGEST_EXPAND)
    limits.FRAME_PIXELS.check(shape[-2] * shape[-1] * expand**2)
    return int(expand)
