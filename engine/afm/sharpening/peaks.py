"""What every peak finder gives."""

from dataclasses import dataclass

import numpy as np

from engine.errors import InputError


@dataclass(frozen=True, eq=False)
class Peaks:
    """Local maxima, in order of frame. `xy_nm` is (peak, 2), measured from the image's centre."""

    frame: np.ndarray
    xy_nm: np.ndarray
    height_nm: np.ndarray

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, chosen: np.ndarray) -> "Peaks":
        """The peaks chosen by indices or a mask."""
        return Peaks(self.frame[chosen], self.xy_nm[chosen], self.height_nm[chosen])


def unusable_heights() -> InputError:
    return InputError("LAFM needs finite heights in nm, but the stack holds NaN, infinite or enormous values.")
