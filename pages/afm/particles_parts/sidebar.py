"""The settings for levelling and picking."""

from dataclasses import replace
from typing import Any

import streamlit as st

from pages.afm.particles_parts.picking import MoviePicking
from pages.widgets.settings import bound

_ORDERS = {0: "Nothing", 1: "A plane", 2: "A plane and a bow", 3: "A plane and a cubic bow"}
_METHODS = {"auto": "Automatic", "size": "Size", "example": "Example"}
_LEAST_NUMBER = 0.01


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
        number("Least correlation", "min_likeness", "With the example, up to 1. Raise it to pick fewer.", most=1.0)
    if used.method != "example":
        number("Least height (nm)", "min_height_nm", "Above the particle's surroundings. Raise it to pick fewer.")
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
        kept.draw(
            st.checkbox,
            "keep_unusable",
            "Keep unusable frames",
            help="Use even the frames that are saturated, very noisy, or in which the tip lost the surface.",
        )
    with st.expander("Cropping and following"):
        number("Side of a crop (nm)", "box_nm", "The square that is cut out around each pick.")
        number("Longest step (nm)", "max_step_nm", "The furthest that a particle moves from one frame to the next.")


def _optional_number(*args: Any, key: str, value: float | None, **options: Any) -> None:
    """Streamlit lets a field be emptied only if it started empty."""
    st.session_state.setdefault(key, value)
    st.number_input(*args, key=key, value=None, **options)
