"""Clustering explorer: sort the frames of a stack into conformations, and look at each."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from engine.afm.simulation import StackAtoms
from engine.afm.stack import Stack
from engine.afm.states import example
from engine.afm.states.export import result_files, write_zip
from engine.afm.states.tables import frames_table
from engine.figures.states import gallery
from engine.storing.files import as_bytes
from engine.storing.tables import write_csv
from pages.afm.clustering_parts import views
from pages.afm.clustering_parts.choices import show_sidebar
from pages.afm.clustering_parts.outcome import Outcome, find_outcome
from pages.afm.stack_picker import pick_stack
from pages.navigation import link_to
from pages.widgets.files import download
from pages.widgets.jobs import find_job
from pages.widgets.messages import heading, plain
from pages.widgets.session import carried, carry

_PREVIEWED_FRAMES = 8


def show() -> None:
    heading("Clustering explorer", "Find the conformations in a stack of particles, and how many there are.")
    stack = pick_stack(lambda: _example().stack, example_name=example.NAME)
    with st.sidebar:
        choices = show_sidebar()
    if stack is None:
        return
    status = st.container()
    preview = st.empty()
    if st.session_state.get("clustering/shown") != (shown := (id(stack), choices.settings.method)):
        with preview.container():
            _show_some_frames(stack)
    with status:
        outcome = find_outcome(stack, choices)
    if outcome is None:
        return
    preview.empty()
    st.session_state["clustering/shown"] = shown
    atoms = _example() if stack.source == example.NAME else carried("stack_atoms")
    _show_outcome(outcome, atoms if atoms is not None and atoms.describes(stack) else None)


@st.cache_resource(show_spinner="Simulating the example", show_time=True)
def _example() -> example.KnownStates:
    return example.example_states()


def _show_some_frames(stack: Stack) -> None:
    """Something to look at until the states are there."""
    frames = range(0, len(stack), -(-len(stack) // _PREVIEWED_FRAMES))
    images = [stack.take(slice(frame, frame + 1)) for frame in frames]
    views.show_gallery(gallery([images], [f"Frame {frame}" for frame in frames], height=200), key="some_frames")


def _show_outcome(outcome: Outcome, atoms: StackAtoms | None) -> None:
    clustering = outcome.clustering
    means = {f"State {state}": maps.mean for state, maps in enumerate(outcome.maps)}
    # The comparison page opens with another molecule than this page's example.
    carry("mean_images", None if isinstance(atoms, example.KnownStates) else means)
    with st.container(horizontal=True, vertical_alignment="center"):
        states = "1 state" if clustering.count == 1 else f"{clustering.count} states"
        st.markdown(f"**{states}** in {clustering.sizes.sum():,} frames", width="stretch")
        _offer_downloads(outcome)
        link_to("compare", "Compare with a structure")
    if isinstance(atoms, example.KnownStates):
        st.caption(
            f"The example is an enzyme that is {', '.join(example.STATE_NAMES[:-1])} or {example.STATE_NAMES[-1]}, "
            f"at a new angle in every frame. Sorted correctly: {atoms.share_right(clustering.state):.1%}."
        )
    if clustering.notes:
        st.caption(plain(" ".join(clustering.notes)))
    tabs: dict[str, Callable[[Outcome], None]] = {
        "States": views.show_states,
        "Embedding": views.show_frames,
        "Over time": views.show_time,
        "Representative frames": partial(views.show_representative, atoms=atoms),
        "Noise test": views.show_noise_test,
        **({"Training": views.show_training} if clustering.losses else {}),
    }
    for tab, view in zip(st.tabs(list(tabs), key="clustering_tab", on_change="rerun"), tabs.values(), strict=True):
        if tab.open:
            with tab:
                view(outcome)


def _offer_downloads(outcome: Outcome) -> None:
    stack, clustering, noise = outcome.stack, outcome.clustering, find_job(views.noise_job_key(outcome))

    def archive() -> bytes:
        files = result_files(
            stack,
            clustering,
            outcome.maps,
            min_confidence=outcome.choices.min_confidence,
            stacks=True,
            noise=noise.result if noise else None,
        )
        return as_bytes(write_zip, files)

    download(
        "Frames (CSV)",
        lambda: as_bytes(write_csv, frames_table(stack, clustering)),
        "frames.csv",
        help="Each frame's state, angle, shift and confidence.",
    )
    download("Everything (ZIP)", archive, "states.zip", help="The tables, and each state's maps and registered frames.")
