"""The tabs under the map: comparisons, pair statistics, tables, conditions and downloads."""

import html
from collections.abc import Callable
from functools import partial

import pandas as pd
import streamlit as st

from engine.figures.analysis import curves, tables
from engine.figures.analysis.clusters import paired_figure, pooled_figure
from engine.figures.style import as_plotly
from engine.smlm.analysis.clustered import write_clustered
from engine.smlm.analysis.design import conditions_of
from engine.smlm.analysis.exports import write_tables
from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.wording import blinks_note
from engine.smlm.methods import methods
from engine.storing.files import as_bytes
from engine.storing.stamping import stamped
from engine.storing.tables import write_csv
from engine.wording import name_of_all
from engine.workspace.smlm.analysing import clustered_tables
from pages.smlm.analyse_parts.choices import Selection, ask_measure
from pages.smlm.analyse_parts.colocalisation import show_colocalisation
from pages.smlm.analyse_parts.conditions import show_conditions
from pages.smlm.analyse_parts.explorer import clickable_chart
from pages.widgets.charts import chart
from pages.widgets.files import download
from pages.widgets.kept_tabs import open_tab

FINDINGS_HELP = (
    "A ratio of 1 is no difference. Each cell's membrane is compared with its own interior. Density alone is the ratio "
    "that results when both hold the same clumps, each at its real density. P-values are adjusted for the number of "
    "tests, and one under 0.05 is a finding."
)
_MOST_ROWS = 5000
_TABS = {
    "clusters": "Clusters",
    "pairs": "Pair statistics",
    "colocalisation": "Colocalisation",
    "tables": "Tables",
    "conditions": "Conditions",
    "report": "Report and downloads",
}


def show_results(analysis: Analysis, selection: Selection, *, export: Callable[[], Analysis]) -> None:
    """`analysis` holds the channel in view; `export` makes the whole one, and only when a download is clicked."""
    if len(analysis.cells) == 0:
        st.info("Every cell is left out.")
        return
    views = {
        "clusters": _show_clusters,
        "pairs": _show_pairs,
        "colocalisation": show_colocalisation,
        "tables": _show_tables,
        "conditions": show_conditions,
    }
    with open_tab(selection.page, _TABS, key="analysis_tab"):
        if show := views.get(selection.page.value.tab):
            show(analysis, selection)
        else:
            _show_downloads(analysis, selection, export)


def _show_clusters(analysis: Analysis, selection: Selection) -> None:
    measure, paired, chosen = ask_measure(selection), analysis.paired_tests, selection.chosen
    left, right = st.columns(2)
    with left:
        figure = paired_figure(analysis, measure, chosen)
        clickable_chart(figure, "paired", lambda owner: selection.choose(html.unescape(owner[0]), owner[1]))
    with right:
        chart(as_plotly(pooled_figure(analysis, measure)), key="pooled")
    st.caption(tables.CONTROLS_NOTE)
    if len(rows := tables.paired_table(paired[paired["measure"] == measure])):
        pooled = ", with the conditions pooled" * (len(conditions_of(analysis.fields)) > 1)
        st.markdown(f"**Within each cell**{pooled}", help=tables.PAIRED_NOTE)
        st.dataframe(rows.drop(columns="Measure"), hide_index=True)
        if selection.page.draw(st.toggle, "pooled", "The paper's tests, on all clusters pooled"):
            st.caption(tables.POOLED_NOTE)
            st.dataframe(tables.pooled_table(analysis.pooled_tests), hide_index=True)


def _show_pairs(analysis: Analysis, selection: Selection) -> None:
    chosen, columns = selection.chosen, st.columns(2)
    with columns[0]:
        chart(as_plotly(curves.radial_figure(analysis, chosen)), key="radial")
        st.caption("How many times more neighbours a localisation has at each distance than if all were random.")
    with columns[1]:
        chart(as_plotly(curves.ripley_figure(analysis, chosen)), key="ripley")
        st.caption("The same, summed up to each distance. Random points stay in the grey band 95% of the time.")
    st.caption(
        "Lines are medians over cells and bands span their quartiles; the chosen cell is dotted. "
        "Each is corrected for the real shape of its region."
    )
    st.info(blinks_note(analysis), icon=":material/info:")


def _show_tables(analysis: Analysis, selection: Selection) -> None:
    cells, clusters, chosen = analysis.cells, analysis.clusters, selection.chosen
    st.markdown("**Cells** (choose a row to see it above)")
    _choosable_table(
        "cells_table", cells, tables.CELL_COLUMNS, lambda row: selection.choose(row["field"], int(row["cell"]))
    )
    own = clusters[(clusters["field"] == chosen[0]) & (clusters["cell"] == chosen[1])]
    st.markdown("**Clusters of the chosen cell**, largest first (choose a row to zoom in on it)")
    _choosable_table(
        "clusters_table",
        own.nlargest(_MOST_ROWS, "localisations"),
        tables.CLUSTER_COLUMNS,
        lambda row: selection.choose_cluster(int(row["cluster"])),
    )
    st.markdown("**Fields**, and what became of their localisations")
    st.dataframe(tables.accounting_table(analysis), hide_index=True)


def _choosable_table(
    key: str, table: pd.DataFrame, columns: dict[str, str], choose: Callable[[pd.Series], None]
) -> None:
    def selected() -> None:
        for row in st.session_state[key]["selection"]["rows"]:
            choose(table.iloc[row])

    shown = tables.short_table(table, columns)
    st.dataframe(shown, hide_index=True, height=280, key=key, on_select=selected, selection_mode="single-row")


def _show_downloads(analysis: Analysis, selection: Selection, export: Callable[[], Analysis]) -> None:
    from engine.figures.analysis.report import write_figures, write_report

    def make(write: Callable[..., None], name: str) -> bytes:
        content = as_bytes(write, whole := export())
        return content if write is write_report else stamped(content, name, whole.history)  # a report shows its own

    def localisations() -> bytes:
        content = as_bytes(write_clustered, clustered_tables(selection.fields, selection.settings))
        return stamped(content, "localisations.zip", analysis.history)

    stem = name_of_all(analysis.fields["field"].tolist())
    with st.container(horizontal=True):
        for label, write, name in (
            ("Report (HTML)", write_report, "report.html"),
            ("Tables (CSV)", partial(write_tables, kind="csv"), "analysis-csv.zip"),
            ("Tables (Parquet)", partial(write_tables, kind="parquet"), "analysis-parquet.zip"),
            ("For Prism (CSV)", lambda whole, target: write_csv(whole.prism, target), "prism.csv"),
            ("Figures (SVG)", write_figures, "figures.zip"),
        ):
            download(label, partial(make, write, name), f"{stem}.{name}")
        download("Localisations (Parquet, Picasso)", localisations, f"{stem}.localisations.zip")
    st.caption("They hold the merged channels and, if one channel is in view, each channel on its own too.")
    st.markdown("**Methods**")
    st.code(methods(analysis.history), language=None, wrap_lines=True)
