"""The LAFM page: from a stack of particles to a sharp map, with a line profile and the map's resolution."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from engine.afm.bounds import HIGHEST_SYMMETRY
from engine.afm.formats import write_stack
from engine.afm.sharpening.example import DESCRIPTION, SOURCE, example_particles
from engine.afm.sharpening.export import recorded_map, write_curve, write_profiles
from engine.afm.sharpening.maps import Sharpened, sharpen
from engine.afm.sharpening.profiles import Profile, map_profiles, towards_top
from engine.afm.sharpening.resolution import Resolution, measure_resolution
from engine.afm.sharpening.settings import AS_PUBLISHED, FINDERS, SharpenSettings
from engine.afm.stack import Stack
from engine.errors import naming
from engine.figures.sharpening import crossed_image, peaks_figure, profile_figure, resolution_figure
from engine.storing.cache import cached
from engine.storing.files import as_bytes
from pages.afm.registered import pick_particles, registered, stack_key
from pages.navigation import link_to
from pages.widgets.charts import chart, page_progress
from pages.widgets.files import download
from pages.widgets.messages import heading, plain
from pages.widgets.session import carried, carry

_DEFAULTS = SharpenSettings()
_WIDEST = 1100  # pixels; beyond that the images would only drift apart
_FINDER_NAMES = dict(zip(FINDERS, ("Noise-aware", "The paper's"), strict=True))
_RESOLUTION = (
    "The finest period at which two halves of the stack still agree: each half is registered and mapped by itself, "
    "and their Fourier ring correlation is read at 1/7. Symmetry copies are left out of it. It measures how well peaks "
    "repeat, not how true they are to the molecule."
)


def show() -> None:
    title, actions = st.columns([3, 2], vertical_alignment="center")
    with title:
        heading("LAFM map", "Sharpen many images of one molecule into a map of where its high points are.")
    with st.container():  # what comes and goes here does not make the figures redraw
        stack = pick_particles(example_particles, DESCRIPTION)
    _start_from_designers_map(stack)
    with st.sidebar:
        settings = _choose_settings()
    if stack is None:
        return
    with naming(stack.source), st.container():
        result = _sharpened(stack, settings)
        for note in result.notes:
            st.warning(plain(note), icon=":material/warning:")
    # The comparison page has its own example, which suits the structure that it opens with.
    carry("mean_images", None if stack.source == SOURCE else {f"Mean of {stack.source or 'the stack'}": result.mean})

    images = st.columns(2, width=_WIDEST)
    profile_column, resolution_column = st.columns(2, gap="large", width=_WIDEST)
    profiles = _draw_images_and_profile(result, images, profile_column)
    with resolution_column:
        with page_progress() as progress:
            key = "resolution", stack_key(stack), replace(settings, sigma_nm=_DEFAULTS.sigma_nm)
            resolution = cached(lambda: measure_resolution(result, progress), *key)
        _draw_resolution(result, resolution)
    with actions.container(horizontal=True, horizontal_alignment="right"):
        _offer_downloads(result, resolution, profiles)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Next:", width="content")
        link_to("compare", "Compare the mean image with a structure")
        link_to("clustering", "Sort the frames into states")
    with st.expander("The peaks in each frame"):
        _draw_frame(result)


def _start_from_designers_map(stack: Stack | None) -> None:
    """A stack that has just come from the designer opens with the settings of the map that was shown there."""
    if stack is None or st.session_state.get("lafm/stack") is stack:
        return
    atoms = carried("stack_atoms")
    from_designer = atoms is not None and atoms.describes(stack)
    if from_designer or st.session_state.get("lafm/from_designer"):  # the next stack gets the defaults back
        start = AS_PUBLISHED if from_designer else _DEFAULTS
        names = {"symmetry": "symmetry", "finder": "finder", "sigma": "sigma_nm", "expand": "expand"}
        st.session_state.update({f"lafm/{key}": getattr(start, name) for key, name in names.items()})
        st.session_state["lafm/register"] = not start.aligned
    st.session_state.update({"lafm/stack": stack, "lafm/from_designer": from_designer})


def _sharpened(stack: Stack, settings: SharpenSettings) -> Sharpened:
    """The last result, if only the line has moved."""
    last = st.session_state.get("lafm/last")
    if last is None or last[0] is not stack or last[1].settings != settings:
        poses = registered(stack, settings)
        with st.spinner("Finding peaks"):
            last = st.session_state["lafm/last"] = stack, sharpen(stack, settings, poses=poses)
    return last[1]


def _choose_settings() -> SharpenSettings:
    def kept(name: str) -> dict[str, Any]:
        return {"key": f"lafm/{name}", "persist_state": "session"}

    registering = st.toggle(
        "Register the frames",
        not _DEFAULTS.aligned,
        help="Find how each particle is rotated and shifted. Switch off for frames that are aligned already.",
        **kept("register"),
    )
    symmetry = st.number_input(
        "Rotational symmetry",
        1,
        HIGHEST_SYMMETRY,
        _DEFAULTS.symmetry,
        help="3 for a trimer, 1 for none. The sectors are averaged, so any real difference between them is lost.",
        **kept("symmetry"),
    )
    with st.expander("Peaks and map"):
        finder = st.selectbox(
            "Peak finder",
            FINDERS,
            format_func=_FINDER_NAMES.__getitem__,
            help="Noise-aware finds peaks on the frames as measured, above the noise. The paper's takes every maximum "
            "of the enlarged frames. It suits only frames without noise.",
            **kept("finder"),
        )
        settings = SharpenSettings(not registering, symmetry, finder)
        threshold = st.slider(
            "Threshold (× noise)",
            0.0,
            10.0,
            _DEFAULTS.threshold,
            0.5,
            help="How far a peak must stand above its frame's median height.",
            disabled=settings.finder == "paper",
            **kept("threshold"),
        )
        sigma_nm = st.number_input(
            "Peak width σ (nm)",
            0.01,
            100.0,
            _DEFAULTS.sigma_nm,
            0.05,
            help="Each peak is drawn as a Gaussian of this width. Narrower needs more frames.",
            **kept("sigma"),
        )
        expand = st.slider(
            "Expansion", 1, 8, _DEFAULTS.expand, help="How many times finer the map's pixels are.", **kept("expand")
        )
    return replace(settings, threshold=threshold, sigma_nm=sigma_nm, expand=expand)


def _draw_images_and_profile(
    result: Sharpened, images: Sequence[DeltaGenerator], column: DeltaGenerator
) -> dict[str, Profile]:
    plot, (left, right) = column.container(), column.columns(2)
    angle_deg = left.slider("Direction of the line (°)", 0, 180, round(towards_top(result.lafm)))
    half_width_nm = min(result.mean.heights.shape[1:]) * result.mean.pixel_nm / 2
    offset_nm = right.slider(
        "Its offset from the centre (nm)", -half_width_nm, half_width_nm, 0.0, half_width_nm / 100, "%.1f"
    )
    profiles = map_profiles(result, angle_deg, offset_nm)
    fold = f", {result.settings.symmetry}-fold" if result.settings.symmetry > 1 else ""
    with images[0]:
        chart(crossed_image(result.mean, profiles["mean"], f"Mean image{fold}"), key="mean-image")
    with images[1]:
        chart(crossed_image(result.lafm, profiles["lafm"], f"LAFM map{fold}", from_zero=True), key="lafm-map")
    with plot:
        chart(profile_figure({"Mean image": profiles["mean"], "LAFM map": profiles["lafm"]}), key="line-profile")
    return profiles


def _draw_resolution(result: Sharpened, resolution: Resolution) -> None:
    if len(resolution.correlation):
        chart(resolution_figure(resolution), key="fourier-ring-correlation")
    with st.container(horizontal=True):
        st.metric("Resolution", resolution.length, help=_RESOLUTION)
        st.metric("Frames", f"{result.frames_used:,}")
        st.metric("Peaks", f"{len(result.peaks):,}", help=f"By the {result.settings.finder} finder.")
    if resolution.remark:
        st.info(f"{resolution.remark.capitalize()}.", icon=":material/info:")


def _offer_downloads(result: Sharpened, resolution: Resolution, profiles: dict[str, Profile]) -> None:
    stem, lafm = PurePath(result.stack.source).stem or "stack", recorded_map(result, resolution)
    download("LAFM map", lambda: as_bytes(write_stack, lafm), f"{stem}.lafm.tif", help="A calibrated TIFF, in nm.")
    with st.popover("More"):
        download("Mean image (TIFF)", lambda: as_bytes(write_stack, result.mean), f"{stem}.mean.tif")
        download("Resolution curve (CSV)", lambda: as_bytes(write_curve, resolution), f"{stem}.frc.csv")
        download("Line profile (CSV)", lambda: as_bytes(write_profiles, profiles), f"{stem}.profile.csv")


@st.fragment
def _draw_frame(result: Sharpened) -> None:
    frame = st.slider("Frame", 0, len(result.stack) - 1) if len(result.stack) > 1 else 0
    chart(peaks_figure(result, frame), key="peaks")
