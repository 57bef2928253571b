"""The settings for levelling and picking."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from engine.afm.movies import Crop
from pages.afm.particles_parts.picking import MoviePicking
from pages.widgets.settings import bound

_ORDERS = {0: "Nothing", 1: "A plane", 2: "A plane and a bow", 3: "A plane and a cubic bow"}
_METHODS = {"auto": "Automatic", "size": "Size", "example": "Example"}
_LEAST_NUMBER = 0.01
_LEAST_FRAME_TIME_S = 1e-6


def show_sidebar(picking: MoviePicking) -> None:
    kept, settings = picking.settings, picking.settings.value
    used, levelling = settings if picking.found is None else picking.found.settings, settings.levelling

    def number(label: str, name: str, help: str, most: float | None = None) -> None:
        shown = getattr(used, name)
        kept.draw(
            _optional_number,
            name,
            label,
            min(_LEAST_NUMBER, getattr(settings, name) or _LEAST_NUMBER),
            most,
            step=0.5 if most is None else 0.05,
            format="%g",
            placeholder="automatic" if shown is None else f"{shown:.3g} (automatic)",
            help=help,
        )

    bound(
        st.segmented_control,
        "particles_method",
        settings.method,
        lambda method: kept.change(method=method, example=None),
        "Pick by",
        list(_METHODS),
        format_func=_METHODS.__getitem__,
        required=True,
        help="Size finds particles that stand apart. Example finds whatever looks like the one that you click, "
        "also in a lattice or a crowd. Automatic uses an example on a lattice, and size elsewhere.",
    )
    number(
        "Particle size (nm)",
        "size_nm",
        "The width as the tip shows it, at a third of the height. On a lattice, the spacing.",
    )
    # When nothing is picked, "Automatic" has not chosen a method, and either threshold may be to blame.
    if used.method != "size":
        number("Minimum correlation", "min_likeness", "With the example, up to 1. Raise it to pick fewer.", most=1.0)
    if used.method != "example":
        number("Minimum height (nm)", "min_height_nm", "Above the particle's surroundings. Raise it to pick fewer.")
    with st.expander("Area and frame time"):
        _choose_crop(picking)
        _choose_frame_time(picking)
    with st.expander("Levelling"):
        bound(
            st.selectbox,
            "particles_order",
            levelling.order,
            lambda order: kept.change(levelling=replace(levelling, order=order)),
            "Subtract",
            list(_ORDERS),
            format_func=_ORDERS.__getitem__,
            help="Fitted to each frame's flat parts only, so that particles cast no shadows.",
        )
        bound(
            st.checkbox,
            "particles_lines",
            levelling.lines,
            lambda on: kept.change(levelling=replace(levelling, lines=on)),
            "Level each scan line",
            disabled=levelling.order == 0,
            help="Removes the streaks that come from drift between lines.",
        )
        bound(
            st.checkbox,
            "particles_spikes",
            not settings.keep_spikes,
            lambda on: kept.change(keep_spikes=not on),
            "Remove spikes and scars",
            help="Replaces what only one or two scan lines show, which no tip can draw of a real object.",
        )
        kept.draw(
            st.checkbox,
            "keep_unusable",
            "Keep unusable frames",
            help="Use even the frames that are saturated, very noisy, or in which the tip lost the surface.",
        )
    with st.expander("Cropping and tracking"):
        number("Side of a crop (nm)", "box_nm", "The square that is cut out around each pick.")
        number("Longest step (nm)", "max_step_nm", "The furthest that a particle moves from one frame to the next.")


def _choose_crop(picking: MoviePicking) -> None:
    """A slider for each axis. With both at their ends there is no crop."""
    half_y, half_x = (side * picking.movie.pixel_nm / 2 for side in picking.movie.shape[1:])
    step = 10.0 ** math.floor(math.log10(min(half_x, half_y) / 10))
    half_x, half_y = (round(math.ceil(half / step) * step, 9) for half in (half_x, half_y))
    whole = Crop(-half_x, -half_y, half_x, half_y)
    crop = picking.settings.value.crop or whole

    def change(axis: str, ends: tuple[float, float]) -> None:
        changed = crop._replace(**{f"{axis}{end}_nm": round(nm, 9) for end, nm in enumerate(ends)})
        picking.settings.change(crop=None if changed == whole else changed)

    for axis, label, ends, half in (
        ("x", "Left to right", crop[::2], half_x),
        ("y", "Bottom to top", crop[1::2], half_y),
    ):
        bound(
            st.slider,
            f"particles_crop_{axis}/{half}",
            tuple(sorted(min(max(float(nm), -half), half) for nm in ends)),
            partial(change, axis),
            f"{label} (nm)",
            -half,
            half,
            step=step,
            format="%g",
            help="From the frame's centre. What lies outside is ignored, by levelling too.",
        )


def _choose_frame_time(picking: MoviePicking) -> None:
    times_s = picking.movie.times_s
    stated = f"{np.median(np.diff(times_s)):.3g} (from the file)" if times_s is not None and len(times_s) > 1 else ""
    picking.settings.draw(
        _optional_number,
        "frame_time_s",
        "Frame time (s)",
        min(_LEAST_FRAME_TIME_S, picking.settings.value.frame_time_s or _LEAST_FRAME_TIME_S),
        step=0.05,
        format="%g",
        placeholder=stated or "not in the file",
        help="From one frame to the next. With it, dwell times and rates are in seconds.",
    )


def _optional_number(*args: Any, key: str, value: float | None, **options: Any) -> None:
    """Streamlit lets a field be emptied only if it started empty."""
    st.session_state.setdefault(key, value)
    st.number_input(*args, key=key, value=None, **options)
