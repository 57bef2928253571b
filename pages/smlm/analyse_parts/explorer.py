"""The map of a field's cells, beside the chosen cell's clusters."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from engine.figures.analysis.maps import cell_clusters, cell_map
from engine.figures.style import PlainFigure, as_plotly, with_layout
from pages.smlm.analyse_parts.choices import Selection
from pages.widgets.charts import chart
from pages.widgets.messages import showing_errors
from pages.widgets.settings import bound

_HIDDEN = {"label_visibility": "collapsed"}


def show_map(selection: Selection) -> None:
    """It needs no clusters, so it can be drawn before they are learnt."""
    name, cell = selection.chosen
    field = selection.fields[name]
    bound(st.selectbox, "shown_field", name, selection.choose, "Field", list(selection.fields), **_HIDDEN)
    title = "Click a cell" if cell else "Regions"
    figure = cell_map(field.analyser.outlines(), title=title, chosen=cell, left_out=field.left_out())
    clickable_chart(with_layout(figure, uirevision=name), "cell_map", partial(selection.choose, name))


def show_cell(selection: Selection, channel: str) -> None:
    def leave_out(out: bool) -> None:
        with showing_errors():
            field.leave_out(cell, out)

    name, cell = selection.chosen
    field, cluster, choose = selection.fields[name], selection.cluster(), partial(selection.choose, name)
    outlines, left_out = field.analyser.outlines(), field.left_out()
    with st.container(horizontal=True, vertical_alignment="center"):
        look = {"format_func": lambda number: f"Cell {number}" if number else "Whole field", "width": 140, **_HIDDEN}
        bound(st.selectbox, "shown_cell", cell, choose, "Cell", list(field.analyser.cell_sizes), **look)
        help_ = "Keeps a badly segmented cell out of every statistic and export. It is saved with the field."
        bound(st.toggle, "cell_left_out", cell in left_out, leave_out, "Leave out", help=help_)
        if cluster is not None:
            st.button("Whole cell", on_click=selection.choose_cluster, args=(None,), icon=":material/zoom_out:")
    xy, labels = field.analyser.localisations(cell, channel, selection.settings)
    title = "Click a cluster, or drag to zoom" if cluster is None else f"Cluster {cluster}"
    figure = cell_clusters(xy, labels, outlines[outlines["cell"] == cell], title=title, cluster=cluster)
    figure = with_layout(figure, uirevision=f"{name}/{cell}/{cluster}")  # a zoom outlasts a change of eps
    clickable_chart(figure, "cell_clusters", lambda label: selection.choose_cluster(label if label >= 0 else None))


def clickable_chart(figure: PlainFigure, key: str, choose: Callable[[Any], None]) -> None:
    """A chart that calls `choose` with the `customdata` of the point that was clicked."""

    def clicked() -> None:
        for point in st.session_state[key]["selection"]["points"][:1]:
            if "customdata" in point:
                choose(point["customdata"])

    chart(as_plotly(figure), key=key, on_select=clicked, selection_mode="points")
