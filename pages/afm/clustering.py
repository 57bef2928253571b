"""Clustering explorer: sort the frames of a stack into conformations, and look at each."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd
import streamlit as st

from engine.afm.recorded import SORTED
from engine.afm.simulation import StackAtoms
from engine.afm.stack import Stack
from engine.afm.states import example
from engine.afm.states.export import result_files
from engine.afm.states.tables import frames_table
from engine.afm.tips.methods import corrections
from engine.afm.wording import frame_noun
from engine.figures.states import gallery
from engine.storing.files import as_bytes, write_zip
from engine.storing.tables import write_csv
from engine.wording import counted
from engine.workspace.afm.held import stack_slot
from engine.workspace.afm.images import THREE_STATES
from engine.workspace.afm.stacks import STACKS
from engine.workspace.afm.states import STATE_SETTINGS, StateSettings, saved_noise_test, states_slot
from engine.workspace.afm.structures import SCAN, scan_atoms
from engine.workspace.decisions import Decision
from pages.afm.clustering_parts import views
from pages.afm.clustering_parts.motion import show_motion
from pages.afm.clustering_parts.shown import ExplorerView, ShownStates, find_states
from pages.afm.clustering_parts.sidebar import show_sidebar
from pages.afm.clustering_parts.timing import show_time
from pages.afm.stack_picker import ChosenStack, link_to_compare, pick_stack
from pages.afm.tip_panel import show_tip
from pages.widgets.files import download
from pages.widgets.kept_tabs import open_tab
from pages.widgets.memory import cached, remembered
from pages.widgets.messages import heading, plain, showing_errors
from pages.widgets.settings import Kept
from pages.widgets.subject import subject_row

_PREVIEWED_FRAMES = 8


def show() -> None:
    heading("Clustering explorer", "Find the conformations in a stack of particles, and how many there are.")
    row = subject_row()
    with st.container():
        if (chosen := pick_stack(row, THREE_STATES)) is None:
            return
        kept = Kept(STATE_SETTINGS, chosen.dataset)
        view = Kept(Decision("explorer view", ExplorerView), chosen.dataset)
    with st.sidebar:
        show_sidebar(kept)
    status, preview, settings, shown = st.container(), st.empty(), kept.value, None
    if chosen.dataset.result(states_slot(settings.sorting)) is None:
        with preview.container():
            _show_some_frames(chosen.stack)
    with status, showing_errors():
        shown = find_states(chosen, settings)
    if shown is None:
        chosen.describe(chosen.stack.history)
        return
    preview.empty()
    chosen.describe(shown.history)
    with st.container():
        _show_summary(chosen, shown)
        _show_doubts(shown, kept)
    _show_tabs(chosen, shown, view)


@cached("Simulating the example")
def _example() -> example.KnownStates:
    return example.example_states()


def _is_the_example(chosen: ChosenStack) -> bool:
    return chosen.dataset.place == f"{STACKS.folder}/{THREE_STATES}"


def _atoms(chosen: ChosenStack) -> StackAtoms | None:
    if stack_slot(chosen.dataset) is SCAN:
        return remembered("atoms", chosen.key, lambda: scan_atoms(chosen.dataset), "Reading the molecule")
    return _example() if _is_the_example(chosen) else None


def _show_some_frames(stack: Stack) -> None:
    """Something to look at until the states are there."""
    frames = range(0, len(stack), -(-len(stack) // _PREVIEWED_FRAMES))
    images, noun = [stack.take(slice(frame, frame + 1)) for frame in frames], frame_noun(stack).capitalize()
    views.show_gallery(gallery([images], [f"{noun} {frame}" for frame in frames], height=200), key="some_frames")


def _show_summary(chosen: ChosenStack, shown: ShownStates) -> None:
    clustering = shown.clustering
    with st.container(horizontal=True, vertical_alignment="center"):
        frames = counted(clustering.sizes.sum(), frame_noun(shown.stack))
        st.markdown(f"**{counted(clustering.count, 'state')}** in {frames}", width="stretch")
        _offer_downloads(chosen, shown)
        link_to_compare(chosen, "Compare with a structure", state=0)
    if _is_the_example(chosen):
        st.caption(f"The true states are known here. Sorted correctly: {example.share_right(clustering.state):.1%}.")
    if clustering.notes:
        st.caption(plain(" ".join(clustering.notes)))


def _show_doubts(shown: ShownStates, kept: Kept[StateSettings]) -> None:
    """Every doubt about the states on show, and a division that the frames only suggest."""
    if doubts := replace(shown.support, offered=0).notes:
        st.warning(plain(" ".join(doubts)), icon=":material/warning:")
    with st.container(horizontal=True, vertical_alignment="center"):
        if (offered := shown.clustering.offered) and kept.value.states is None:
            st.caption(f"The frames suggest {offered} states, but do not establish them.", width="content")
            st.button(f"Look at {offered} states", on_click=partial(kept.change, states=offered))
        elif kept.value.states is not None:
            st.caption("This number of states was given, not found from the frames.", width="content")
            st.button("Let the data decide", on_click=partial(kept.change, states=None))


def _show_tip(chosen: ChosenStack, shown: ShownStates) -> None:
    sorting = shown.clustering.history.last(SORTED)
    assert sorting is not None
    show_tip(lambda: chosen.stack, chosen.key, chosen.dataset.name, corrections(sorting))


def _show_tabs(chosen: ChosenStack, shown: ShownStates, view: Kept[ExplorerView]) -> None:
    tabs: dict[str, tuple[str, Callable[[ShownStates], None]]] = {
        "states": ("States", views.show_states),
        "motion": ("Motion", lambda _: show_motion(shown, _atoms(chosen), view)),
        "embedding": ("Embedding", partial(views.show_frames, view=view)),
        "time": ("Over time", show_time),
        "representatives": ("Representative frames", lambda _: views.show_representative(shown, _atoms(chosen), view)),
        "tip": ("Tip", partial(_show_tip, chosen)),
        "noise": ("Noise test", views.show_noise_test),
        **({"training": ("Training", views.show_training)} if shown.clustering.losses else {}),
    }
    with open_tab(view, {name: title for name, (title, _) in tabs.items()}, key="clustering_tab"), showing_errors():
        _, show_tab = tabs.get(view.value.tab, tabs["states"])
        show_tab(shown)


def _offer_downloads(chosen: ChosenStack, shown: ShownStates) -> None:
    stack, clustering = shown.stack, shown.clustering

    def archive() -> bytes:
        test, least = saved_noise_test(shown.dataset.refreshed(), clustering), shown.settings.min_confidence
        noise = None if test is None else pd.DataFrame(test.columns)
        files = result_files(
            stack, clustering, shown.maps, min_confidence=least, stacks=True, noise=noise, support=shown.support
        )
        return as_bytes(write_zip, files)

    download(
        "Frames (CSV)",
        lambda: as_bytes(write_csv, frames_table(stack, clustering)),
        chosen.file_name(".frames.csv"),
        history=clustering.history,
        help="Each frame's state, angle, shift, confidence and place along the motion.",
    )
    hint = "The tables, each state's maps and registered frames, and a methods paragraph."
    download("Everything (ZIP)", archive, chosen.file_name(".states.zip"), help=hint)
