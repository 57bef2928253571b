"""Several structures, or a trajectory's frames, ranked for one image, for each state or for each frame."""

from functools import partial

import pandas as pd
import streamlit as st

from engine.afm.fitting import FrameFits, Ranking, Rankings
from engine.figures import fitting as figures
from engine.history import History
from engine.storing.files import as_bytes
from engine.storing.tables import write_csv
from engine.workspace.afm.rankings import RankRequest, rank, ranking_needs
from pages.afm.compare_parts.best_fit import draw_verdict
from pages.afm.compare_parts.compared import WIDEST, Compared
from pages.afm.compare_parts.controls import state_count
from pages.afm.compare_parts.saved import Work, saved_result
from pages.afm.structure_picker import structure_library
from pages.widgets.charts import chart
from pages.widgets.files import download
from pages.widgets.messages import plain
from pages.widgets.settings import bound

_PROMISE = "Every structure, and every frame of a trajectory, is fitted as a rigid body on the same pixels."


def show_ranking(compared: Compared) -> History | None:
    request, dataset = _choose(compared), compared.chosen.dataset
    needs = ranking_needs(dataset, request)
    work = Work(partial(rank, dataset, request, needs), f"Ranking structures for {dataset.name}", "Rank them", _PROMISE)
    result: FrameFits | Rankings | None = saved_result(dataset, request.slot, request, needs, work)
    if result is None:
        return None
    table = result.table if isinstance(result, FrameFits) else result.full_table
    if isinstance(result, FrameFits):
        _draw_frames(result, table)
    else:
        titles = [name.capitalize() for name in result.images]
        tabs = st.tabs(titles, on_change="rerun") if len(titles) > 1 else ()
        number = next((number for number, tab in enumerate(tabs) if tab.open), 0)
        with tabs[number] if tabs else st.container():
            _draw_ranking(result.rankings[number], f"ranking-{number}")
    for note in result.history.notes:
        st.caption(plain(note))
    with compared.actions:
        name = compared.chosen.file_name(f".{request.subject.replace(' ', '-')}.ranking.csv")
        download("Ranking (CSV)", partial(as_bytes, write_csv, table), name, history=result.history)
    return result.history


def _choose(compared: Compared) -> RankRequest:
    kept, library, own = compared.kept, structure_library(), compared.structure.id
    names = {each.id: each.name for each in (*library.examples(), *library.datasets()) if each.id != own}
    rivals = tuple(id_ for id_ in kept.value.rivals if id_ in names)
    subjects = {"image": "This image"} | ({"state": "Each state"} if state_count(compared.chosen) > 1 else {})
    subjects |= {"frame": "Each frame"} if len(compared.chosen.stack) > 1 else {}
    asked = kept.value
    per = asked.per if asked.per in subjects else "image"
    with st.container(horizontal=True, width=WIDEST):
        bound(
            st.multiselect,
            "compare_rivals",
            rivals,
            lambda ids: kept.change(rivals=tuple(ids)),
            plain(f"Rank {compared.structure.name} against"),
            list(names),
            format_func=names.__getitem__,
            placeholder="Other structures; open more in the sidebar",
        )
        bound(
            st.selectbox,
            "compare_per",
            per,
            lambda per: kept.change(per=per),
            "For",
            list(subjects),
            format_func=subjects.__getitem__,
            width=160,
        )
    state = asked.state if per == "image" else None
    return RankRequest(per, state, tuple(sorted((own, *rivals))), asked.search, asked.use_measured_tip)


def _draw_ranking(ranking: Ranking, key: str) -> None:
    (st.success if ranking.is_decided else st.warning)(plain(ranking.finding), width=WIDEST)
    rows = [
        {
            "Structure": each.name,
            "Best frame": each.frame,
            "Score": round(each.fit.score, 4),
            "Difference (nm)": round(each.fit.rms_nm, 3),
            "Tip radius (nm)": round(each.fit.tip_radius_nm, 2),
            "Verdict": each.fit.verdict and each.fit.verdict.kind,
            "Against the best": "worse" if not each.tied.any() else "as good" if place else "best",
        }
        for place, each in enumerate(ranking.entries)
    ]
    st.dataframe(pd.DataFrame(rows), hide_index=True, width=WIDEST)
    best = ranking.entries[0]
    shown = figures.measured_figure(best.fit.measured), figures.simulated_figure(best.fit, best.name)
    for index, (column, figure) in enumerate(
        zip(st.columns(3, width=WIDEST), (*shown, figures.difference_figure(best.fit)), strict=True)
    ):
        with column:
            chart(figure, key=f"{key}-{index}")
    if best.fit.notes:
        draw_verdict(best.fit)
    if any(len(each.frames) > 1 for each in ranking.entries):
        chart(figures.trajectory_figure(ranking), key=f"{key}-frames", width=WIDEST)


def _draw_frames(fits: FrameFits, table: pd.DataFrame) -> None:
    st.info(plain(fits.finding), width=WIDEST)
    chart(figures.frame_differences_figure(fits), key="frame-differences", width=WIDEST)
    if "first_tied_frame" in table:
        chart(figures.best_frames_figure(fits), key="best-frames", width=WIDEST)
    with st.expander("Table", width=WIDEST):
        st.dataframe(table, hide_index=True)
