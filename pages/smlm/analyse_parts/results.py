"""The tabs under the map: comparisons, pair statistics, tables, conditions and downloads."""

import html
from collections.abc import Callable
from functools import partial

import pandas as pd
import streamlit as st

from engine.figures.analysis import curves, tables
from engine.figures.analysis.clusters import conditions_figure, paired_figure, pooled_figure
from engine.smlm.analysis import Analysis, compare_conditions, compare_pooled
from engine.smlm.analysis.exports import write_tables
from engine.smlm.analysis.results import write_condition
from engine.smlm.analysis.settings import MEASURES
from engine.smlm.analysis.wording import BLINKS_WARNING, methods_paragraph
from engine.smlm.library import LibraryField
from engine.storing.files import as_bytes
from pages.smlm.analyse_parts import choices
from pages.smlm.analyse_parts.explorer import clickable_chart, cluster_view
from pages.widgets.charts import chart
from pages.widgets.files import download
from pages.widgets.messages import plain, showing_errors

FINDINGS_HELP = (
    "Each cell's membrane is compared with its own interior; a ratio of 1 is no difference. Density alone is the ratio "
    "that results when the interior's own clumps are scattered over the membrane at the membrane's real density."
)
_MOST_ROWS = 5000


def show_results(
    analysis: Analysis,
    paired: pd.DataFrame,
    chosen: tuple[str, int],
    *,
    entries: dict[str, LibraryField],
    export: Callable[[], Analysis],
) -> None:
    """`analysis` holds the channel in view; `export` makes the whole one, and only when a download is clicked."""
    if len(analysis.cells) == 0:
        st.info("Every cell is left out.")
        return
    tabs: dict[str, Callable[[], None]] = {
        "Clusters": partial(_show_clusters, analysis, paired, chosen),
        "Pair statistics": partial(_show_pairs, analysis, chosen),
        "Tables": partial(_show_tables, analysis, chosen),
        "Conditions": partial(_show_conditions, analysis, entries),
        "Report and downloads": partial(_show_downloads, analysis, export),
    }
    for tab, show in zip(st.tabs(list(tabs), key="analysis_tab", on_change="rerun"), tabs.values(), strict=True):
        if tab.open:
            with tab:
                show()


def _ask_measure() -> str:
    return st.radio(
        "Measure",
        list(MEASURES),
        format_func=MEASURES.__getitem__,
        key="cluster_measure",
        persist_state="session",
        horizontal=True,
        help="Length is the longest distance within a cluster, and area is that of its convex hull.",
    )


def _show_clusters(analysis: Analysis, paired: pd.DataFrame, chosen: tuple[str, int]) -> None:
    measure = _ask_measure()
    left, right = st.columns(2)
    with left:
        figure = paired_figure(analysis, measure, chosen)
        clickable_chart(figure, "paired", lambda owner: choices.choose_cell(html.unescape(owner[0]), owner[1]))
    with right:
        chart(pooled_figure(analysis, measure), key="pooled")
    st.caption(tables.CONTROLS_NOTE)
    if len(rows := tables.paired_table(paired[paired["measure"] == measure])):
        st.markdown("**Within each cell**", help=tables.PAIRED_NOTE)
        st.dataframe(rows.drop(columns="Measure"), hide_index=True)
        pooled = st.expander("The paper's tests, on all clusters pooled", key="pooled_tests", on_change="rerun")
        if pooled.open:
            pooled.caption(tables.POOLED_NOTE)
            pooled.dataframe(tables.pooled_table(compare_pooled(analysis)), hide_index=True)


def _show_pairs(analysis: Analysis, chosen: tuple[str, int]) -> None:
    pairs = curves.channel_pairs(analysis)
    columns = st.columns(3 if pairs else 2)
    with columns[0]:
        chart(curves.radial_figure(analysis, chosen), key="radial")
        st.caption("How many times more neighbours a localisation has at each distance than if all were random.")
    with columns[1]:
        chart(curves.ripley_figure(analysis, chosen), key="ripley")
        st.caption("The same, summed up to each distance. Random points stay in the grey band 95% of the time.")
    if pairs:
        with columns[2]:
            figure_slot, pair = st.container(), pairs[0]
            st.caption("How much more of one channel lies around the other than if they were independent.")
            if len(pairs) > 1:
                pair = st.selectbox("Channels", pairs, format_func=" with ".join, key="channel_pair")
            with figure_slot:
                chart(curves.cross_figure(analysis, pair, chosen), key="cross")
    st.caption(
        "Lines are medians over cells and bands span their quartiles; the chosen cell is dotted. "
        "Each is corrected for the real shape of its region."
    )
    st.info(BLINKS_WARNING, icon=":material/info:")


def _show_tables(analysis: Analysis, chosen: tuple[str, int]) -> None:
    cells, clusters = analysis.cells, analysis.clusters
    st.markdown("**Cells** (choose a row to see it above)")
    _choosable_table(
        "cells_table", cells, tables.CELL_COLUMNS, lambda row: choices.choose_cell(row["field"], int(row["cell"]))
    )
    own = clusters[(clusters["field"] == chosen[0]) & (clusters["cell"] == chosen[1])]
    view = cluster_view(chosen, analysis.channels[0], analysis.settings)
    st.markdown("**Clusters of the chosen cell**, largest first (choose a row to zoom in on it)")
    _choosable_table(
        "clusters_table",
        own.nlargest(_MOST_ROWS, "localisations"),
        tables.CLUSTER_COLUMNS,
        lambda row: choices.choose_cluster(view, int(row["cluster"])),
    )


def _choosable_table(
    key: str, table: pd.DataFrame, columns: dict[str, str], choose: Callable[[pd.Series], None]
) -> None:
    def selected() -> None:
        for row in st.session_state[key]["selection"]["rows"]:
            choose(table.iloc[row])

    shown = tables.short_table(table, columns)
    st.dataframe(shown, hide_index=True, height=280, key=key, on_select=selected, selection_mode="single-row")


def _show_conditions(analysis: Analysis, entries: dict[str, LibraryField]) -> None:
    def note(entry: LibraryField) -> None:
        with showing_errors():
            write_condition(st.session_state[f"condition/{entry.id}"].strip(), entry.folder)

    left, right = st.columns([1, 2])
    with left, st.container(height=440 if len(entries) > 5 else "content", border=False):
        for field, condition in zip(analysis.fields["field"], analysis.fields["condition"], strict=True):
            entry = entries[field]
            key = f"condition/{entry.id}"
            st.text_input(plain(field), condition, key=key, on_change=note, args=(entry,), placeholder="Its condition")
    with right:
        if len(set(analysis.fields["condition"]) - {""}) < 2:
            st.info("Type a condition for each field, such as control or treated, to compare them.")
            return
        measure = _ask_measure()
        chart(conditions_figure(analysis, measure), key="conditions")
        compared = compare_conditions(analysis)
        st.dataframe(tables.conditions_table(compared[compared["measure"] == measure]), hide_index=True)
        st.caption(tables.CONDITIONS_NOTE)


def _show_downloads(analysis: Analysis, export: Callable[[], Analysis]) -> None:
    from engine.figures.analysis.report import write_figures, write_report

    with st.container(horizontal=True):
        for label, write, name in (
            ("Report (HTML)", write_report, "report.html"),
            ("Tables (CSV)", partial(write_tables, kind="csv"), "analysis-csv.zip"),
            ("Tables (Parquet)", partial(write_tables, kind="parquet"), "analysis-parquet.zip"),
            ("Figures (SVG)", write_figures, "figures.zip"),
        ):
            download(label, partial(lambda write: as_bytes(write, export()), write), name)
    st.caption("They hold the merged channels and, if one channel is in view, each channel on its own too.")
    st.markdown("**Methods**")
    st.code(methods_paragraph(analysis), language=None, wrap_lines=True)
