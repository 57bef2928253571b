"""The clustering explorer's tabs."""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from engine.afm.simulation import StackAtoms
from engine.afm.states.maps import similarities
from engine.afm.states.residues import prominent_residues
from engine.afm.states.settings import STABLE_SHARE
from engine.afm.states.support import RESAMPLINGS
from engine.afm.wording import frame_name, frame_noun
from engine.figures import states as figures
from engine.storing.fingerprint import fingerprint
from engine.wording import listed
from engine.workspace.afm.states import (
    Merges,
    change_merges,
    merges_of,
    noise_test_needs,
    run_noise_test,
    saved_noise_test,
)
from pages.afm.clustering_parts.shown import ExplorerView, ShownStates
from pages.widgets.charts import chart
from pages.widgets.files import download
from pages.widgets.jobs import find_job, start_job, watch_job
from pages.widgets.messages import showing_errors
from pages.widgets.settings import Kept, bound

_TILES_IN_A_ROW = 6
_PLOTTED_FRAMES = 4000
_SHOWN_FRAMES = 5
_TOOLS = {"Lasso": ("lasso", ("lasso", "box")), "Click": ("zoom", ("points",))}

_column = st.column_config.Column
_STATE_COLUMNS = {
    "state": _column("State"),
    "frames": _column("Frames"),
    "share": st.column_config.NumberColumn("Share", format="percent"),
    "sure": _column(
        "How sure",
        help="How often the state is established again when a fifth of the frames is set aside, and whether something "
        "other than conformation accounts for it.",
    ),
    "kind": _column("Kind", help=f"As in the paper, a state with under {STABLE_SHARE:.1%} of the frames is transient."),
    "frames_in_map": _column("In the map", help="The frames whose state is sure enough."),
}


def subtitle(text: str, explanation: str) -> None:
    st.markdown(f"**{text}**", help=explanation)


def show_gallery(figure: go.Figure, *, key: str) -> None:
    chart(figure, key=key, width=figure.layout.width)


def show_states(shown: ShownStates) -> None:
    maps = [shown.unsorted, *shown.maps]
    titles = ["All frames", *(figures.state_title(*each) for each in enumerate(shown.clustering.shares))]
    top_nm = max(float(each.mean.heights.max()) for each in maps)
    across = math.ceil(len(maps) / math.ceil(len(maps) / _TILES_IN_A_ROW))
    for start in range(0, len(maps), across):
        some = maps[start : start + across]
        rows = [[each.mean for each in some], [each.lafm for each in some]]
        height = 440 if across <= 4 else 360
        figure = figures.gallery(rows, titles[start : start + across], ("Mean", "LAFM"), top_nm=top_nm, height=height)
        show_gallery(figure, key=f"state_maps_{start}")
    left, right = st.columns([2, 1], gap="large")
    with left:
        table = shown.table.assign(sure=list(map(_how_sure, shown.support.recurrence, shown.support.only_follows)))
        st.dataframe(table, hide_index=True, column_order=list(_STATE_COLUMNS), column_config=_STATE_COLUMNS)
        _offer_merging(shown)
    if shown.clustering.count > 1:
        with right:
            subtitle("Similarity of the maps", "Masked SSIM of the states' LAFM maps: 1 means the same.")
            chart(figures.between_states_figure(similarities([each.lafm for each in shown.maps])), key="similarity")


def _how_sure(recurrence: float, follows: str) -> str:
    recurs = f"Recurs in {round(recurrence * RESAMPLINGS)} of {RESAMPLINGS}"
    return f"{recurs}, but only follows {listed(follows.split())}" if follows else recurs


def _offer_merging(shown: ShownStates) -> None:
    merges = merges_of(shown.dataset, shown.counted)

    def remember(merges: Merges) -> None:
        with showing_errors():
            change_merges(shown.dataset, shown.counted, merges)

    with st.container(horizontal=True, vertical_alignment="bottom"):
        if shown.clustering.count > 1:
            chosen = st.pills(
                "States to merge", range(shown.clustering.count), selection_mode="multi", key=f"merge/{shown.key}"
            )
            st.button("Merge", disabled=len(chosen) < 2, on_click=remember, args=((*merges, tuple(sorted(chosen))),))
        if merges:
            st.button("Undo merge", on_click=remember, args=(merges[:-1],))


def show_frames(shown: ShownStates, view: Kept[ExplorerView]) -> None:
    clustering, noun = shown.clustering, frame_noun(shown.stack)
    left, right = st.columns(2, gap="medium")
    with left:
        plotted = clustering.order[:_PLOTTED_FRAMES]
        some = f" ({len(plotted):,} at random)" if len(plotted) < len(clustering.order) else ""
        # Streamlit turns clicks off while the lasso is in hand, so the two are separate tools.
        tool = view.draw(
            st.segmented_control,
            "tool",
            f"Pick {noun}s{some} by",
            list(_TOOLS),
            required=True,
            help="Frames that look alike lie close together, on the plane that separates the states best. "
            "Crosses are left out of the maps. Double-click to clear the selection.",
        )
        drag_mode, selection_mode = _TOOLS[tool]
        settled = clustering.confidence >= shown.settings.min_confidence
        figure = figures.embedding_figure(shown.places, clustering.state, settled, plotted)
        figure.update_layout(dragmode=drag_mode)
        event = chart(figure, key=f"embedding_{tool}_{shown.key}", on_select="rerun", selection_mode=selection_mode)
    with right:
        chosen = _selected_frames(event)
        maps = shown.maps_of(chosen) if len(chosen) else shown.unsorted
        if len(chosen) == 1:
            state, sure = clustering.state[chosen[0]], clustering.confidence[chosen[0]]
            st.markdown(f"**{frame_name(shown.stack, chosen[0])}**: state {state}, confidence {sure:.2f}")
        else:
            st.markdown(f"**{len(chosen):,} {noun}s selected**" if len(chosen) else f"**All {noun}s**")
        show_gallery(figures.gallery([[maps.mean, maps.lafm]], ("Mean", "LAFM"), height=240), key="selection_maps")
        first = maps.frames[:_SHOWN_FRAMES]
        st.caption(f"As scanned, by {noun} number:")
        scanned = [shown.stack.take(slice(frame, frame + 1)) for frame in first]
        show_gallery(figures.gallery([scanned], list(map(str, first)), height=110), key="selection_frames")


def _selected_frames(event: Any) -> np.ndarray:
    return np.unique(np.array([point["customdata"] for point in event.selection.points], np.int64))


def choose_state(shown: ShownStates, view: Kept[ExplorerView]) -> int:
    """The state that the tabs on one state show."""
    if (count := shown.clustering.count) == 1:
        return 0
    state, changed = min(view.value.state, count - 1), lambda state: view.change(state=state)
    bound(st.segmented_control, f"state/{shown.key}", state, changed, "State", range(count), required=True)
    return state


def show_representative(shown: ShownStates, atoms: StackAtoms | None, view: Kept[ExplorerView]) -> None:
    state = choose_state(shown, view)
    frame = int(shown.table["representative_frame"][state])
    residues = None if atoms is None else prominent_residues(atoms, frame)
    left, right = st.columns(2, gap="large")
    with left:
        chart(figures.frame_figure(shown.stack, frame, residues), key="representative")
        st.caption("The frame with the highest silhouette: close to its own state and far from others.")
    with right:
        if atoms is None or residues is None:
            st.caption("For a scan from the SimAFM designer, its residues are listed here.")
            return
        subtitle("Most prominent residues", "Those that the tip rests on, with their heights over the support.")
        columns = {"residue": "Residue", "chain": "Chain", "height_nm": "Height (nm)"}
        ranked = residues.set_axis(residues.index + 1)
        st.dataframe(ranked, column_order=list(columns), column_config=columns, row_height=28)
        name = f"{shown.dataset.name}.state-{state}.frame-{frame}.pdb"
        download("Structure (PDB)", lambda: atoms.pdb_text(frame).encode(), name, history=shown.clustering.history)


def show_noise_test(shown: ShownStates) -> None:
    needs = noise_test_needs(shown.dataset, shown.settings)
    key = f"noise/{fingerprint(needs, shown.key)}"
    st.caption(
        "Adds noise, sorts the frames afresh, and gives each state's Jaccard index: the frames that it has both "
        "times, over those that it has either time. Near 1, the state does not depend on the noise."
    )
    watch_job(key)
    job, test = find_job(key), saved_noise_test(shown.dataset.refreshed(), shown.clustering)
    if test is not None:
        chart(figures.noise_figure(pd.DataFrame(test.columns)), key="noise_test")
    elif (job is None or not job.active) and st.button("Run the noise test", type="primary"):
        task = partial(run_noise_test, shown.dataset, shown.stack, shown.clustering, needs)
        start_job(key, task, f"Noise test of {shown.dataset.name}")
        st.rerun()


def show_training(shown: ShownStates) -> None:
    chart(figures.loss_figure(shown.clustering.losses), key="loss")
