"""The explorer's tab on time: occupancy, dwell times and rates."""

from functools import partial

import numpy as np
import pandas as pd
import streamlit as st

from engine.afm.states.kinetics import Kinetics, kinetics
from engine.afm.states.tables import rates_table
from engine.afm.states.thresholds import INTERVAL
from engine.figures import states as figures
from engine.storing.files import as_bytes
from engine.storing.tables import write_csv
from pages.afm.clustering_parts.shown import ShownStates
from pages.afm.clustering_parts.views import subtitle
from pages.widgets.charts import chart
from pages.widgets.files import download
from pages.widgets.messages import plain

_INTERVAL = f"{INTERVAL:.0%} interval"


def show_time(shown: ShownStates) -> None:
    timing = kinetics(shown.stack, shown.clustering, min_confidence=shown.settings.min_confidence)
    subtitle("Occupancy", "Each state's share of the frames, in equal stretches of time.")
    chart(figures.occupancy_figure(timing, shown.clustering.state), key="occupancy")
    if shown.clustering.count == 1:
        st.caption("With one state there are no transitions.")
    for note in timing.notes:
        st.info(plain(note))
    if not timing.measurable.any():
        return
    unit, factor = figures.time_unit(timing, timing.visit_duration.max())
    left, right = st.columns(2, gap="large")
    with left:
        subtitle("Dwell times", "The time in a state over its exits. The curves leave out visits that are cut short.")
        st.dataframe(_dwell_times(timing, unit, factor), hide_index=True)
        chart(figures.dwell_figure(timing), key="dwell_times")
    with right:
        subtitle("Rates", "Switches for each unit of time in the first state. Unsure frames are passed over.")
        st.dataframe(_rates(timing, unit if timing.in_seconds else "frame", factor), hide_index=True)
        table = partial(as_bytes, write_csv, rates_table(timing))
        download("Rates (CSV)", table, f"{shown.dataset.name}.rates.csv", history=shown.history)
    if not timing.in_seconds:
        st.caption("These frames have no times. A movie's frame time can be typed on the Measured movies page.")


def _dwell_times(timing: Kinetics, unit: str, factor: float) -> pd.DataFrame:
    mean = np.where(timing.measurable, timing.mean_dwell, np.nan)
    estimates = _estimates(f"Mean ({unit})", np.array([mean, *timing.dwell_interval]) * factor)
    return pd.DataFrame({"State": range(len(mean)), "Exits": timing.exits, **estimates})


def _rates(timing: Kinetics, unit: str, factor: float) -> pd.DataFrame:
    start, end = np.nonzero(~np.eye(len(timing.exits), dtype=bool))
    rates = np.array([timing.rates, *timing.rate_interval])[:, start, end] / factor
    columns = {"From": start, "To": end, "Switches": timing.transitions[start, end]}
    return pd.DataFrame({**columns, **_estimates(f"Rate (per {unit})", rates)})


def _estimates(title: str, values: np.ndarray) -> dict[str, list[str]]:
    """Two columns of text, from rows of the estimate and the two ends of its interval."""
    return {
        title: ["too few switches" if np.isnan(value) else f"{value:.3g}" for value in values[0]],
        _INTERVAL: ["" if np.isnan(low) else f"{low:.3g} to {high:.3g}" for low, high in values[1:].T],
    }
