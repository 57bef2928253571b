"""Measured movies: level an instrument's frames, and pick, follow and crop their particles."""

from functools import partial
from pathlib import Path

import numpy as np
import streamlit as st

from engine import limits
from engine.afm.formats import Movie, write_stack
from engine.afm.movies import Particles, find_particles, levelled_movie
from engine.afm.movies.export import LEVELLED_SUFFIX, PICKS_SUFFIX, write_picks
from engine.afm.movies.simulation import simulate_movie
from engine.afm.stack import Stack
from engine.errors import InputError, MissingSettingError
from engine.storing.files import as_bytes
from engine.storing.fingerprint import fingerprint
from pages.afm.particles_parts.choices import Choices, choices_for, show_sidebar
from pages.afm.particles_parts.views import show_frame, show_gallery, show_timeline
from pages.afm.stack_picker import pick_movie
from pages.navigation import page
from pages.widgets.charts import page_progress
from pages.widgets.files import download
from pages.widgets.jobs import find_job, start_job, watch_job
from pages.widgets.messages import heading, showing_errors
from pages.widgets.session import carry

# A longer movie is tried out on its first frames, and picked whole as a job.
_PIXELS_IN_THE_PAGE = 16_000_000
_PREVIEW_PIXELS = 4_000_000


def show() -> None:
    heading("Measured movies", "Level what the microscope recorded, and crop its particles into a stack.")
    if (movie := pick_movie(_example)) is None:
        return
    choices = choices_for(movie)
    with st.container(), showing_errors():
        _pick(choices)
        _show_actions(choices)
    with st.sidebar:
        show_sidebar(choices)
    left, right = st.columns([1.25, 1], gap="large")
    with left:
        show_frame(choices)
    if choices.found is not None:
        with right:
            show_gallery(choices, choices.found)
            show_timeline(choices, choices.found)


@st.cache_resource(show_spinner=False)
def _example() -> Stack:
    return simulate_movie().raw


def _pick(choices: Choices) -> None:
    movie, settings = choices.movie, choices.settings
    if choices.found is None:
        frames = None
        if np.prod(movie.shape) > _PIXELS_IN_THE_PAGE:
            frames = max(1, _PREVIEW_PIXELS // (movie.shape[1] * movie.shape[2]))
        try:
            with page_progress() as progress:
                choices.take(find_particles(movie, settings, frames=frames, progress=progress))
        except MissingSettingError as error:
            raise InputError(f"{error} Click on one as the example, and give its size in the sidebar.") from error
    assert choices.found is not None
    if (done := choices.found.frames) < len(movie):
        key = f"particles/{choices.token}/{fingerprint(settings)}"
        if (whole := watch_job(key)) is not None:
            choices.take(whole)
        elif (job := find_job(key)) is None or not job.active:
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f"Only the first {done:,} frames are picked so far, to try the settings on.")
                if st.button(f"Pick in all {len(movie):,} frames", type="primary"):
                    start_job(key, partial(find_particles, movie, settings))
                    st.rerun()


def _show_actions(choices: Choices) -> None:
    assert choices.found is not None
    is_whole = choices.found.frames == len(choices.movie)
    if choices.kept is None:
        choices.kept = choices.found.without(choices.drops)
        if is_whole:
            carry("stack", choices.kept.stack())
    kept = choices.kept
    with st.container(horizontal=True, vertical_alignment="center"):
        if choices.movie.reopen is None:
            st.badge("Simulated", icon=":material/science:", help="Open your own movie in the sidebar.")
        dropped = f" {len(choices.found) - len(kept):,} dropped." if choices.drops else ""
        counts = f"**{len(kept):,} crops** of **{kept.count:,} particles**.{dropped}"
        st.markdown(counts, width="content")
        if is_whole:
            for address, label in (("lafm", "Next: LAFM map"), ("clustering", "Sort into states")):
                if st.button(label, type="primary" if address == "lafm" else "secondary"):
                    carry("stack", kept.stack())  # another page may have carried its own since
                    st.switch_page(page(address))
            _show_downloads(choices.movie, kept)


def _show_downloads(movie: Movie, kept: Particles) -> None:
    name = Path(movie.source).stem
    with st.popover("Download", icon=":material/download:"):
        download("Stack of crops (TIFF)", lambda: as_bytes(write_stack, kept.crops), f"{name}-particles.tif")
        download("Table of picks (CSV)", partial(as_bytes, write_picks, kept), f"{name}-particles{PICKS_SUFFIX}")
        if np.prod(movie.shape) <= limits.STACK_PIXELS.most / 4:  # a download is held in memory
            levelled = levelled_movie(movie, kept.settings, kept.left_out)
            download("Levelled frames (TIFF)", partial(as_bytes, write_stack, levelled), f"{name}{LEVELLED_SUFFIX}")
