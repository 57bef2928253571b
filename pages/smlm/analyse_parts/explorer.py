"""The map of a field's cells, beside the chosen cell's clusters."""

from collections.abc import Callable
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from engine.figures.analysis.maps import cell_clusters, cell_map
from engine.smlm.analysis import AnalysisSettings, FieldAnalyser
from pages.smlm.analyse_parts import choices
from pages.widgets.binding import bound
from pages.widgets.charts import chart


def show_explorer(surveys: dict[str, FieldAnalyser], channel: str, settings: AnalysisSettings) -> tuple[str, int]:
    """Draw both, and return the chosen (field, cell)."""
    field, cell = choices.chosen_cell(surveys)
    survey, view = surveys[field], cluster_view((field, cell), channel, settings)
    outlines, left_out, cluster = survey.outlines(), choices.left_out_of(survey), choices.chosen_cluster(view)
    left, right = st.columns(2)
    with left:
        _following("Field", "shown_field", list(surveys), field, choices.choose_cell)
        title = "Click a cell" if cell else "Regions"
        figure = cell_map(outlines, title=title, chosen=cell, left_out=left_out)
        figure.layout.uirevision = field
        clickable_chart(figure, "cell_map", lambda number: choices.choose_cell(field, number))
    with right:
        with st.container(horizontal=True, vertical_alignment="center"):
            _following(
                "Cell",
                "shown_cell",
                list(survey.cell_sizes),
                cell,
                lambda number: choices.choose_cell(field, number),
                format_func=lambda number: f"Cell {number}" if number else "Whole field",
                width=140,
            )
            st.session_state["cell_left_out"] = cell in left_out
            st.toggle(
                "Leave out",
                key="cell_left_out",
                on_change=left_out.symmetric_difference_update,
                args=({cell},),
                help="Keeps a badly segmented cell out of every statistic and export.",
            )
            if cluster is not None:
                st.button("Whole cell", on_click=choices.choose_cluster, args=(view, None), icon=":material/zoom_out:")
        xy, labels = survey.localisations(cell, channel, settings)
        title = "Click a cluster, or drag to zoom" if cluster is None else f"Cluster {cluster}"
        figure = cell_clusters(xy, labels, outlines[outlines["cell"] == cell], title=title, cluster=cluster)
        figure.layout.uirevision = f"{field}/{cell}/{cluster}"  # a zoom outlasts a change of eps
        clickable_chart(
            figure, "cell_clusters", lambda label: choices.choose_cluster(view, label if label >= 0 else None)
        )
    return field, cell


def cluster_view(chosen: tuple[str, int], channel: str, settings: AnalysisSettings) -> tuple[Any, ...]:
    return *chosen, channel, settings.eps_nm, settings.min_points


def clickable_chart(figure: go.Figure, key: str, choose: Callable[[Any], None]) -> None:
    """A chart that calls `choose` with the `customdata` of the point that was clicked."""

    def clicked() -> None:
        for point in st.session_state[key]["selection"]["points"][:1]:
            if "customdata" in point:
                choose(point["customdata"])

    chart(figure, key=key, on_select=clicked, selection_mode="points")


def _following(
    label: str, key: str, options: list[Any], value: Any, choose: Callable[[Any], None], **look: Any
) -> None:
    """A select box that shows a choice which clicks elsewhere can also make."""
    st.selectbox(label, options, label_visibility="collapsed", **bound(key, value, choose), **look)
