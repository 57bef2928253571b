import math

import pytest

from engine.afm import ClusterSettings, Grid, SharpenSettings, Survey, Tip
from engine.afm.fitting import FitSettings
from engine.errors import InputError

MAKERS = {
    "radius": Tip,
    "half-angle": lambda value: Tip(2, value),
    "pixel_nm": lambda value: Grid((8, 8), value),
    "shape": lambda value: Grid((8, value), 1),
    "pixel_nm must": lambda value: Grid.covering(10, value),
    "pixel": lambda value: Survey(pixels_nm=(value,)),
    "tip radius": lambda value: Survey(tip_radii_nm=(value,)),
    "tip_range_nm": lambda value: FitSettings((value, value)),
    "sigma_nm": lambda value: SharpenSettings(sigma_nm=value),
    "expand": lambda value: SharpenSettings(expand=value),
    "symmetry": lambda value: SharpenSettings(symmetry=value),
    "seed": lambda value: SharpenSettings(seed=value),
    "seed must": lambda value: ClusterSettings(seed=value),
    "states": lambda value: ClusterSettings(states=value),
    "same_ssim": lambda value: ClusterSettings(same_ssim=value),
}


@pytest.mark.parametrize("named", MAKERS)
def test_absurd_values_are_refused_by_name(named):
    for value in (1e-300, 1e40, -1, math.inf, math.nan):
        with pytest.raises(InputError, match=named):
            MAKERS[named](value)
