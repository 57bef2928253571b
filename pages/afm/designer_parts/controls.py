"""The microscope's settings, in a row above the images."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import streamlit as st
from msgspec import Meta

from engine.afm.scanning.geometry import NAMED_TIPS, Tip
from engine.afm.simulation import Imaging
from engine.errors import InputError
from engine.workspace.decisions import Decision
from pages.widgets.settings import Kept, bound

HALF_ANGLES_DEG = (1, 45)
HalfAngle = Annotated[int, Meta(ge=HALF_ANGLES_DEG[0], le=HALF_ANGLES_DEG[1])]

_USUAL = Imaging()
_USUAL_HALF_ANGLE = round(_USUAL.tip.half_angle_deg)
# Finer steps where a small change shows.
_RADII_NM = [*(step / 10 for step in range(2, 30)), *(step / 2 for step in (*range(6, 20), *range(20, 41, 2), 50, 60))]
_PIXELS_NM = [*(step / 20 for step in range(2, 20)), *(step / 10 for step in (*range(10, 21), 25, 30, 40, 50))]
_MOST_NOISE_NM, _MOST_JITTER_NM = 0.5, 1.0


@dataclass(frozen=True)
class DesignerSettings:
    """`pinned` is the address of the scan that is kept on show, without what is at its default."""

    tip_nm: float = _USUAL.tip.radius_nm
    pixel_nm: float = _USUAL.pixel_nm
    noise_nm: Annotated[float, Meta(ge=0, le=_MOST_NOISE_NM)] = _USUAL.noise_nm
    jitter_nm: Annotated[float, Meta(ge=0, le=_MOST_JITTER_NM)] = _USUAL.jitter_nm
    half_angle: HalfAngle = _USUAL_HALF_ANGLE
    pinned: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        require_step("tip radius", self.tip_nm, _RADII_NM)
        require_step("pixel size", self.pixel_nm, _PIXELS_NM)

    @property
    def imaging(self) -> Imaging:
        return Imaging(Tip(self.tip_nm, float(self.half_angle)), self.pixel_nm, self.noise_nm, self.jitter_nm)


DESIGNER = Decision("designer", DesignerSettings)


def require_step(what: str, value_nm: float, steps_nm: list[float] | tuple[float, ...]) -> None:
    if value_nm not in steps_nm:
        nearest = min(steps_nm, key=lambda step: abs(step - value_nm))
        raise InputError(f"The slider has no {what} of {value_nm:g} nm; the nearest is {nearest:g}.")


def draw_microscope(kept: Kept[DesignerSettings]) -> None:
    preset, radius, pixel, more = st.columns([4, 5, 5, 4], gap="medium", vertical_alignment="center")
    with preset:
        _draw_presets(kept)
    with radius:
        hint = "The radius of the sphere at the tip's end. A blunter tip broadens everything and hides crevices."
        kept.draw(st.select_slider, "tip_nm", "Tip radius (nm)", _RADII_NM, format_func="{:g}".format, help=hint)
    with pixel:
        hint = "The distance between the points at which height is measured."
        kept.draw(st.select_slider, "pixel_nm", "Pixel size (nm)", _PIXELS_NM, format_func="{:g}".format, help=hint)
    with more.popover("Noise, angle", width="stretch"):
        hint = "The standard deviation of the error in each pixel's height."
        kept.draw(st.slider, "noise_nm", "Height noise (nm)", 0.0, _MOST_NOISE_NM, step=0.01, help=hint)
        hint = "The standard deviation of each frame's shift in x and in y."
        kept.draw(st.slider, "jitter_nm", "Positional jitter (nm)", 0.0, _MOST_JITTER_NM, step=0.02, help=hint)
        hint = "How far the cone above the sphere leans from the vertical."
        kept.draw(st.slider, "half_angle", "Half-angle (°)", *HALF_ANGLES_DEG, help=hint)


def _draw_presets(kept: Kept[DesignerSettings]) -> None:
    def fit(name: str | None) -> None:
        if tip := NAMED_TIPS.get(name or ""):
            kept.change(tip_nm=float(tip.radius_nm), half_angle=round(tip.half_angle_deg))

    fitted = next((name for name, tip in NAMED_TIPS.items() if tip == kept.value.imaging.tip), None)
    hint = "Two commercial tips, at their nominal radii."
    bound(st.selectbox, "designer-preset", fitted, fit, "Tip", list(NAMED_TIPS), placeholder="Custom", help=hint)
