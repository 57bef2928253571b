"""The SimAFM designer: what a molecule will look like under a given tip and pixel size."""

import math
from contextlib import suppress

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.errors import StreamlitAPIException

from engine.afm.design import Design
from engine.afm.formats import write_stack
from engine.afm.simulation import Imaging, StackAtoms
from engine.afm.structures import Ensemble, Specimen
from engine.figures.height_pictures import MOST_ANIMATED_FRAMES, animation_gif, panels_png
from engine.limits import Limit
from engine.storing.files import as_bytes
from pages.afm.designer_parts.controls import choose_imaging
from pages.afm.designer_parts.stage import Viewpoint, draw_stage, viewpoint
from pages.afm.structure_picker import held, pick_specimen
from pages.navigation import link_to
from pages.widgets.files import download
from pages.widgets.messages import heading, plain, showing_errors
from pages.widgets.session import carry

PAGE_PIXELS = Limit(2**28, "pixels in this page's stack (choose larger pixels or fewer frames)")

_CURRENT, _FINISHED, _PINNED = "designer/current", "designer/finished", "designer/pinned"


def show() -> None:
    title, corner = st.columns([3, 2], vertical_alignment="center")
    with title:
        heading("SimAFM designer", "See what your molecule will look like, and what LAFM recovers, before you scan it.")
    actions = corner.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center")
    with st.container():  # warnings come and go without moving the stage, which would then lose its camera
        specimen = pick_specimen()
        if specimen is None:
            return
        ensemble = held(specimen)
    _microscope(specimen, ensemble, actions)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Next:", width="content")
        link_to("quality-map", "Which tip and pixel size do I need?")
        link_to("clustering", "Sort these frames into states")
        link_to("lafm", "Refine this LAFM map")


@st.fragment
def _microscope(specimen: Specimen, ensemble: Ensemble, actions: DeltaGenerator) -> None:
    """Draws one frame at once, scans the rest, and runs again to add the mean and the map."""
    with showing_errors():
        design = _design(ensemble, choose_imaging())
        PAGE_PIXELS.check(len(design) * math.prod(design.grid.shape))
        pinned: Design | None = st.session_state.get(_PINNED)
        finished = st.session_state.get(_FINISHED) is design
        _stage(design, pinned, finished)
        with actions:
            _offer_actions(design, pinned)
        carry("stack", design.stack)
        carry("stack_atoms", StackAtoms(specimen, design.imaging, design.stack))
        if not finished:
            st.session_state[_FINISHED] = design
            with suppress(StreamlitAPIException):  # refused while the whole page is running
                st.rerun(scope="fragment")
            st.rerun()


def _design(ensemble: Ensemble, imaging: Imaging) -> Design:
    """The last one, if nothing has changed: it holds the stack."""
    last: Design | None = st.session_state.get(_CURRENT)
    if last is None or last.ensemble is not ensemble or last.imaging != imaging:
        last = st.session_state[_CURRENT] = Design(ensemble, imaging)
    return last


@st.fragment
def _stage(design: Design, pinned: Design | None, finished: bool) -> None:
    draw_stage(design, pinned, finished=finished)


def _offer_actions(design: Design, pinned: Design | None) -> None:
    st.badge(
        plain(design.code),
        help="The stack's code: Aligned or Unaligned; the side (Cytoplasmic, Periplasmic, Top or Bottom); then the "
        "tip radius and the pixel size in Å.",
    )
    st.button(
        "Unpin" if pinned else "Pin",
        icon=":material/keep_off:" if pinned else ":material/keep:",
        help="Keep these images on show, to compare with other settings.",
        on_click=st.session_state.update,
        args=({_PINNED: None if pinned else design},),
    )
    view = viewpoint(design)
    with st.popover("Export", icon=":material/download:"):
        code = design.code
        download("Stack (TIFF)", lambda: as_bytes(write_stack, design.stack), f"{code}.tif", help="Heights in nm.")
        download("LAFM map (TIFF)", lambda: as_bytes(write_stack, design.lafm), f"{code}-lafm.tif")
        download("Picture (PNG)", lambda: _picture(design, view), f"{code}.png")
        download(
            "Animation (GIF)",
            lambda: animation_gif(design.stack, view.range_nm(design.top_nm), code),
            f"{code}.gif",
            help=f"Up to {MOST_ANIMATED_FRAMES} evenly spaced frames.",
        )


def _picture(design: Design, view: Viewpoint) -> bytes:
    panels = {
        f"{design.code}  frame {view.frame + 1}": design.stack.take(slice(view.frame, view.frame + 1)),
        f"Mean of {len(design):,}": design.mean,
        "LAFM": design.lafm,
    }
    return panels_png(panels, view.range_nm(design.top_nm), design.stack.settings)
