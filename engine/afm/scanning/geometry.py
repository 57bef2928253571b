"""What a scan is made with: a tip and a grid of pixels."""

import math
from dataclasses import dataclass

import numpy as np

from engine import limits
from engine.afm.bounds import LENGTHS_NM, require_within
from engine.errors import InputError, require_positive

TIP_RADII_NM = (LENGTHS_NM[0], 1000)
HALF_ANGLES_DEG = (0.1, 89.9)  # nearer to a needle or a plane, the slope of the cone is lost in single precision


@dataclass(frozen=True)
class Tip:
    """A cone that ends in a sphere of `radius_nm`; `half_angle_deg` is measured from the vertical."""

    radius_nm: float = 2.0
    half_angle_deg: float = 18.0

    def __post_init__(self) -> None:
        if self.radius_nm != 0:
            require_within("The tip radius, unless it is 0,", self.radius_nm, *TIP_RADII_NM, "nm")
        require_within("The tip's half-angle", self.half_angle_deg, *HALF_ANGLES_DEG, "degrees")

    def profile(self, distance_nm: np.ndarray | float) -> np.ndarray:
        """Height of the tip's surface above its apex, at a lateral distance from its axis."""
        distance = np.abs(distance_nm)
        angle = math.radians(self.half_angle_deg)
        on_sphere = np.minimum(distance, self.radius_nm * math.cos(angle))
        return self.radius_nm - np.sqrt(self.radius_nm**2 - on_sphere**2) + (distance - on_sphere) / math.tan(angle)

    def reach_nm(self, height_nm: np.ndarray | float, radius_nm: np.ndarray | float = 0.0) -> np.ndarray:
        """How far sideways an atom whose centre is at `height_nm` lifts the tip off the support."""
        angle = math.radians(self.half_angle_deg)
        both = np.add(radius_nm, self.radius_nm)
        top = np.maximum(np.add(height_nm, radius_nm), 0.0)
        on_sphere = np.minimum(top, both * (1 - math.sin(angle)))
        return np.sqrt(on_sphere * (2 * both - on_sphere)) + (top - on_sphere) * math.tan(angle)


NAMED_TIPS = {"PeakForce-HIRS-F-B": Tip(radius_nm=2.0), "BioLever Mini AC40": Tip(radius_nm=8.0)}


@dataclass(frozen=True)
class Grid:
    """Square pixels centred on x = y = 0. `shape` is (rows, columns); row 0 is the lowest y."""

    shape: tuple[int, int]
    pixel_nm: float

    def __post_init__(self) -> None:
        if np.shape(self.shape) != (2,) or not all(1 <= side < 2**31 and side == int(side) for side in self.shape):
            raise InputError(f"shape must be two whole numbers of pixels, (rows, columns), got {self.shape}.")
        require_within("pixel_nm", self.pixel_nm, *LENGTHS_NM, "nm")
        object.__setattr__(self, "shape", (int(self.shape[0]), int(self.shape[1])))
        object.__setattr__(self, "pixel_nm", float(self.pixel_nm))
        limits.FRAME_PIXELS.check(self.shape[0] * self.shape[1])

    @classmethod
    def covering(cls, width_nm: float, pixel_nm: float) -> "Grid":
        """The smallest square grid that is at least `width_nm` wide."""
        require_positive(width_nm=width_nm)
        require_within("pixel_nm", pixel_nm, *LENGTHS_NM, "nm")
        require_within("The image's width", width_nm, 0, 2**16 * LENGTHS_NM[1], "nm")
        side = max(1, math.ceil(width_nm / pixel_nm - 1e-9))
        return cls((side, side), pixel_nm)

    @property
    def x_nm(self) -> np.ndarray:
        """The x of each column's centre."""
        return (np.arange(self.shape[1]) - (self.shape[1] - 1) / 2) * self.pixel_nm

    @property
    def y_nm(self) -> np.ndarray:
        """The y of each row's centre."""
        return (np.arange(self.shape[0]) - (self.shape[0] - 1) / 2) * self.pixel_nm
