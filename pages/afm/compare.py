"""Compare with a structure: the orientation and tip radius at which it looks most like a measured image."""

from contextlib import suppress

import streamlit as st

from engine.afm.fitting import Fit
from engine.afm.fitting.settings import BLUNTEST_NM, SHARPEST_NM
from engine.afm.formats import write_stack
from engine.afm.stack import Stack
from engine.afm.structures import Specimen
from engine.afm.structures.pdb_text import pdb_text
from engine.errors import InputError
from engine.figures.fitting import difference_figure, measured_figure, simulated_figure
from engine.storing.files import as_bytes, write_record
from engine.workspace.afm.fits import COMPARISON, Comparison, FitRequest, fit_image, image_name, image_needs, image_of
from engine.workspace.afm.images import YIIP
from engine.workspace.afm.states import STATE_SETTINGS, current_states, states_needs, states_slot
from pages.afm.remembering import remembered
from pages.afm.stack_picker import ROLE, ChosenStack, pick_stack
from pages.afm.structure_picker import pick_specimen
from pages.navigation import link_to
from pages.widgets.charts import chart, page_progress
from pages.widgets.files import download
from pages.widgets.messages import heading, plain, showing_errors
from pages.widgets.settings import Kept, bound
from pages.widgets.subject import subject_row

_WIDEST = 1200  # pixels; beyond that the images would only drift apart
_MEAN = -1  # among the states, as the control cannot hold None


def show() -> None:
    title, actions = st.columns([3, 2], vertical_alignment="center")
    with title:
        heading("Compare with a structure", "Find the orientation and tip that make a structure look like your image.")
    row, controls = subject_row(), st.container(horizontal=True, vertical_alignment="center")
    with st.container():
        st.sidebar.subheader("Image", anchor=False)
        if (chosen := pick_stack(row, YIIP)) is None:
            return
        kept = Kept(COMPARISON, chosen.dataset)
        with controls:
            is_there = _choose_image(chosen, kept)
            st.markdown("with", width="content")
        st.sidebar.subheader("Structure", anchor=False)
        picked = pick_specimen(controls, still=True)
    history, state, needs = chosen.stack.history, kept.value.state, image_needs(chosen.dataset, kept.value.state)
    if not is_there:
        st.warning(plain(f"{chosen.dataset.name} has no state {state} now. Choose another image, or sort it again."))
        link_to("clustering", **{ROLE: chosen.dataset.place})
        chosen.describe(history)
        return
    figures, panels = st.container(width=_WIDEST), st.columns(3, width=_WIDEST)
    with figures, showing_errors():
        with page_progress() as progress:
            key = chosen.key, state, needs
            image: Stack = remembered("image", key, lambda: image_of(chosen.dataset, chosen.stack, state, progress))
        history = image.history
        with panels[0]:
            chart(measured_figure(image), key="measured")
        if picked is not None:
            structure, specimen = picked
            with st.sidebar:
                request = FitRequest(state, structure.id, _choose_frame(specimen, kept), kept.value.search)
                _choose_search(kept, in_membrane=specimen.placement.membrane is not None)
            with page_progress() as progress:
                fit = fit_image(chosen.dataset, image, needs, structure, request, progress)
            history = fit.history
            _draw_scores(fit, specimen)
            with panels[1]:
                chart(simulated_figure(fit), key="simulated")
            with panels[2]:
                chart(difference_figure(fit), key="difference")
            with actions.container(horizontal=True, horizontal_alignment="right"):
                ending = f".{image_name(state).replace(' ', '-')}.{structure.name}.fit"
                _offer_downloads(fit, specimen, chosen.file_name(ending))
    chosen.describe(history)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Next:", width="content")
        link_to("designer", "See what a sharper tip would show")


def _choose_image(chosen: ChosenStack, kept: Kept[Comparison]) -> bool:
    """The mean of all frames, or a state from the explorer. False if the one that is chosen is no longer there."""
    dataset, state, count = chosen.dataset, kept.value.state, 0
    if dataset.result(states_slot((settings := dataset.decision(STATE_SETTINGS)).sorting)):
        with suppress(InputError):  # the explorer says what is wrong
            key = chosen.key, states_needs(dataset, settings)
            count = remembered("state count", key, lambda: current_states(dataset, settings).count)
    names = {_MEAN: "Mean image" if len(chosen.stack) > 1 else "The image"}
    names |= {number: f"State {number}" for number in (*range(count), state) if number is not None}
    bound(
        st.selectbox,
        "compare_image",
        _MEAN if state is None else state,
        lambda number: kept.change(state=None if number == _MEAN else number),
        "Image",
        list(names),
        format_func=names.__getitem__,
        label_visibility="collapsed",
        width=160,
    )
    return state is None or state < count


def _choose_frame(specimen: Specimen, kept: Kept[Comparison]) -> int:
    frame = min(kept.value.structure_frame, last := len(specimen) - 1)
    if last:
        bound(
            st.slider,
            "compare_frame",
            frame,
            lambda frame: kept.change(structure_frame=frame),
            "Frame of the trajectory",
            0,
            last,
            help="This one is fitted, as a rigid body.",
        )
    return frame


def _choose_search(kept: Kept[Comparison], *, in_membrane: bool) -> None:
    angle_deg = kept.value.half_angle_deg
    with st.expander("Search"):
        kept.draw(
            st.slider,
            "tip_range_nm",
            "Tip radius (nm)",
            SHARPEST_NM,
            BLUNTEST_NM,
            step=0.1,
            format="%.1f",
            help="Bring the two ends together if you know the tip.",
        )
        kept.draw(
            st.slider,
            "half_angle_deg",
            "Tip half-angle (°)",
            min(1.0, angle_deg),
            max(45.0, angle_deg),
            step=1.0,
            format="%.0f",
            help="Of the cone. It is not fitted.",
        )
        kept.draw(
            st.slider,
            "most_tilt_deg",
            "Most tilt in the membrane (°)",
            0.0,
            90.0,
            step=5.0,
            format="%.0f",
            help="Both sides of a membrane are tried. On a flat support, so is every orientation.",
            disabled=not in_membrane,
        )


def _draw_scores(fit: Fit, specimen: Specimen) -> None:
    for note in fit.notes:
        st.warning(plain(note), icon=":material/warning:")
    with st.container(horizontal=True):
        st.metric(
            "Score",
            f"{fit.score:.3f}",
            help="The correlation of the two images; 1 is perfect. Any lump of the right size scores high, so "
            "compare structures by it, and look at the difference.",
        )
        st.metric("Difference", f"{fit.rms_nm:.2f} nm", help="Root mean square, over the pixels that were compared.")
        st.metric(
            "Tip radius",
            f"{fit.tip_radius_nm:.2f} nm",
            help="Motion blurs a mean image much as a blunter tip would, so the real tip may be sharper.",
        )
        if specimen.placement.membrane is not None:
            flipped = fit.tilt_deg > 90
            side = "Top" if flipped == (specimen.side == "bottom") else "Bottom"
            tilt_deg = 180 - fit.tilt_deg if flipped else fit.tilt_deg
            st.metric("Side and tilt", f"{side}, {tilt_deg:.0f}°", help="Top is the structure file's +z side.")
        st.metric(
            "Lift",
            f"{fit.lift_nm:+z.2f} nm",
            help="How far above its resting place the structure fits best. A tip that presses makes this negative.",
        )


def _offer_downloads(fit: Fit, specimen: Specimen, stem: str) -> None:
    record = {"image": fit.measured.source, "structure": specimen.record, **fit.record}
    download(
        "Fitted structure",
        lambda: pdb_text(specimen.atoms, fit.positions).encode(),
        f"{stem}.pdb",
        history=fit.history,
        help="A PDB file in the fitted pose: x and y from the image's centre, z from the support.",
    )
    with st.popover("More"):
        download("Simulated image (TIFF)", lambda: as_bytes(write_stack, fit.simulated), f"{stem}.tif")
        download("Pose and scores (JSON)", lambda: as_bytes(write_record, record), f"{stem}.json", history=fit.history)
