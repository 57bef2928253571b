"""Compare with a structure: the orientation and tip radius at which it looks most like a measured image."""

from pathlib import PurePath

import streamlit as st

from engine.afm.fitting import Fit, FitSettings, Molecule, fit_structure
from engine.afm.fitting.example import DESCRIPTION, example_image
from engine.afm.fitting.settings import BLUNTEST_NM, SHARPEST_NM
from engine.afm.formats import write_stack
from engine.afm.sharpening.maps import mean_of
from engine.afm.sharpening.settings import SharpenSettings
from engine.afm.stack import Stack
from engine.afm.structures import Specimen
from engine.afm.structures.pdb_text import pdb_text
from engine.errors import naming
from engine.figures.fitting import difference_figure, measured_figure, simulated_figure
from engine.storing.cache import cached
from engine.storing.files import as_bytes, write_record
from pages.afm.registered import pick_particles, registered
from pages.afm.structure_picker import pick_specimen
from pages.navigation import link_to
from pages.widgets.charts import chart, page_progress
from pages.widgets.files import download
from pages.widgets.messages import heading, plain
from pages.widgets.session import carried

_DEFAULTS = FitSettings()
_WIDEST = 1200  # pixels; beyond that the images would only drift apart
_OTHER = "Another stack or image"


def show() -> None:
    title, actions = st.columns([3, 2], vertical_alignment="center")
    with title:
        heading("Compare with a structure", "Find the orientation and tip that make a structure look like your image.")
    with st.container():
        st.sidebar.subheader("Image", anchor=False)
        image = _choose_image()
        st.sidebar.subheader("Structure", anchor=False)
        specimen = pick_specimen(still=True)
    if image is None:
        return
    figures, panels = st.container(width=_WIDEST), st.columns(3, width=_WIDEST)
    with panels[0]:
        chart(measured_figure(image), key="measured")
    if specimen is None:
        return
    with st.sidebar:
        molecule = Molecule.of(specimen, _choose_frame(specimen))
        settings = _choose_settings(in_membrane=molecule.thickness_nm is not None)
    with figures:
        with page_progress() as progress:
            key = "fit", image.heights, image.pixel_nm, image.source, molecule, settings
            fit = cached(lambda: fit_structure(image, molecule, settings, progress=progress), *key)
        _draw_scores(fit, molecule, specimen)
    with panels[1]:
        chart(simulated_figure(fit), key="simulated")
    with panels[2]:
        chart(difference_figure(fit), key="difference")
    with actions.container(horizontal=True, horizontal_alignment="right"):
        _offer_downloads(fit, specimen)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Next:", width="content")
        link_to("designer", "See what a sharper tip would show")


def _choose_image() -> Stack | None:
    """A mean image or a state from another page, or else the registered mean of a stack."""
    images: dict[str, Stack] = carried("mean_images") or {}
    name = st.sidebar.radio("Compare", [*images, _OTHER], format_func=plain) if images else _OTHER
    if name != _OTHER:
        return images[name]
    if (stack := pick_particles(example_image, DESCRIPTION)) is None:
        return None
    with naming(stack.source):
        return mean_of(stack, registered(stack, SharpenSettings()))


def _choose_frame(specimen: Specimen) -> int:
    if len(specimen) == 1:
        return 0
    return st.slider("Frame of the trajectory", 0, len(specimen) - 1, help="This one is fitted, as a rigid body.")


def _choose_settings(*, in_membrane: bool) -> FitSettings:
    with st.expander("Search"):
        tip_range_nm = st.slider(
            "Tip radius (nm)",
            SHARPEST_NM,
            BLUNTEST_NM,
            _DEFAULTS.tip_range_nm,
            0.1,
            "%.1f",
            help="Bring the two ends together if you know the tip.",
        )
        half_angle_deg = st.slider(
            "Tip half-angle (°)",
            1.0,
            45.0,
            _DEFAULTS.half_angle_deg,
            1.0,
            "%.0f",
            help="Of the cone. It is not fitted.",
        )
        most_tilt_deg = st.slider(
            "Most tilt in the membrane (°)",
            0.0,
            90.0,
            _DEFAULTS.most_tilt_deg,
            5.0,
            "%.0f",
            help="Both sides of a membrane are tried. On a flat support, so is every orientation.",
            disabled=not in_membrane,
        )
    return FitSettings(tip_range_nm, half_angle_deg, most_tilt_deg)


def _draw_scores(fit: Fit, molecule: Molecule, specimen: Specimen) -> None:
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
        if molecule.thickness_nm is not None:
            flipped = fit.tilt_deg > 90
            side = "Top" if flipped == (specimen.side == "bottom") else "Bottom"
            tilt_deg = 180 - fit.tilt_deg if flipped else fit.tilt_deg
            st.metric("Side and tilt", f"{side}, {tilt_deg:.0f}°", help="Top is the structure file's +z side.")
        st.metric(
            "Lift",
            f"{fit.lift_nm:+z.2f} nm",
            help="How far above its resting place the structure fits best. A tip that presses makes this negative.",
        )


def _offer_downloads(fit: Fit, specimen: Specimen) -> None:
    stem = f"{PurePath(fit.measured.source).stem or 'image'}.fit"
    record = {"image": fit.measured.source, "structure": specimen.record, **fit.record}
    download(
        "Fitted structure",
        lambda: pdb_text(specimen.atoms, fit.positions).encode(),
        f"{stem}.pdb",
        help="A PDB file in the fitted pose: x and y from the image's centre, z from the support.",
    )
    with st.popover("More"):
        download("Simulated image (TIFF)", lambda: as_bytes(write_stack, fit.simulated), f"{stem}.tif")
        download("Pose and scores (JSON)", lambda: as_bytes(write_record, record), f"{stem}.json")
