"""The Conditions tab: each field's condition and replicate, and the comparison that follows from them."""

from dataclasses import replace
from functools import partial

import pandas as pd
import streamlit as st

from engine.figures.analysis import tables
from engine.figures.analysis.superplots import effects_figure, superplot
from engine.figures.style import as_plotly
from engine.smlm.analysis.design import conditions_of, tidy
from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.settings import REGION_DENSITY
from engine.storing.fingerprint import fingerprint
from engine.workspace.smlm.segmentations import CONDITION
from pages.smlm.analyse_parts.choices import Selection, ask_measure
from pages.widgets.charts import chart
from pages.widgets.messages import showing_errors

_HOW = (
    "Type or paste each field's condition, such as control or treated, and its replicate: the sample that was "
    "prepared on its own, such as day 1. Conditions that share a replicate are paired."
)
_ATTRIBUTES = {"Condition": "name", "Replicate": "replicate"}


def show_conditions(analysis: Analysis, selection: Selection) -> None:
    _edit_design(selection)
    if len(conditions_of(analysis.fields)) < 2 or not len(compared := analysis.condition_tests):
        return
    measure = ask_measure(selection)
    left, right = st.columns(2)
    with left:
        chart(as_plotly(superplot(analysis, measure)), key="conditions")
    with right:
        chart(as_plotly(effects_figure(analysis, measure)), key="effects")
    st.caption(tables.SUPERPLOT_NOTE, help=tables.CONDITIONS_NOTE)
    rows = tables.conditions_table(compared[compared["measure"].isin([measure, REGION_DENSITY])])
    said_above = [name for name in ("Comparison", "Replicates", "Fields") if name in rows and rows[name].nunique() == 1]
    st.dataframe(rows.drop(columns=["p", *said_above]) if len(rows) else rows, hide_index=True)


def _edit_design(selection: Selection) -> None:
    datasets = [field.dataset for field in selection.fields.values()]
    key = f"design-{fingerprint([dataset.id for dataset in datasets])[:12]}"  # edits are by row

    def save() -> None:
        with showing_errors():
            for row, cells in st.session_state[key]["edited_rows"].items():
                changes = {_ATTRIBUTES[column]: tidy(text) for column, text in cells.items()}
                datasets[int(row)].decide(CONDITION, partial(replace, **changes))

    saved = [dataset.decision(CONDITION) for dataset in datasets]
    columns = {column: [getattr(each, name) for each in saved] for column, name in _ATTRIBUTES.items()}
    st.caption(_HOW)
    with st.container(key="design"):
        table = pd.DataFrame({"Field": list(selection.fields), **columns})
        st.data_editor(table, hide_index=True, disabled=["Field"], key=key, on_change=save)
