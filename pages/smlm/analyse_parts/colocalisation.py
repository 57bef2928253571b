"""The tab on whether two channels meet."""

import streamlit as st

from engine.figures.analysis import colocalisation as figures
from engine.figures.analysis import curves
from engine.figures.style import as_plotly
from engine.smlm.analysis.colocalisation_findings import meeting_findings, of_pair
from engine.smlm.analysis.results import Analysis
from pages.smlm.analyse_parts.choices import Selection
from pages.widgets.charts import chart
from pages.widgets.messages import plain
from pages.widgets.settings import bound


def show_colocalisation(analysis: Analysis, selection: Selection) -> None:
    if not (pairs := curves.channel_pairs(analysis)):
        st.info(
            "This needs a field with two channels. If each is in a file of its own, add both and choose "
            "**Join channels** under **Add more fields**.",
            icon=":material/info:",
        )
        return
    page, (field, cell) = selection.page, selection.chosen
    pair = next((each for each in pairs if each == page.value.pair), pairs[0])
    if len(pairs) > 1:
        look = {"format_func": " with ".join, "width": 320}
        bound(st.selectbox, "channel_pair", pair, lambda new: page.change(pair=new), "Channels", pairs, **look)
    st.markdown(plain(meeting_findings(analysis, pair)[-1]))  # the answer itself is at the top of the page
    left, right = st.columns(2)
    with left:
        chart(as_plotly(curves.cross_figure(analysis, pair)), key="cross")
        st.caption(figures.CROSS_NOTE)
    with right:
        chart(as_plotly(figures.meeting_map(analysis, field, pair)), key="meeting_map")
        st.caption(figures.MAP_NOTE)
    st.markdown("**Over all cells**", help=figures.TESTS_NOTE)
    st.dataframe(figures.tests_table(of_pair(analysis.colocalisation_tests, pair)), hide_index=True)
    rows = of_pair(analysis.colocalisation, pair)
    if cell and len(own := rows[(rows["field"] == field) & (rows["cell"] == cell)]):
        st.markdown("**The chosen cell**", help="With its 95% interval. It is blank where the cell cannot tell.")
        st.dataframe(figures.cell_table(own), hide_index=True)
