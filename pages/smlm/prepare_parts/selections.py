"""The Filters and Crop tabs: ranges that are dragged on a plot or typed under it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from engine.figures.preparation import crop_figure, filter_figure
from engine.figures.style import literal
from engine.smlm.field import Field
from engine.smlm.preparation import Drift, Prepared
from engine.smlm.preparation.filters import frame_windows, within
from engine.smlm.preparation.histograms import Histogram, histogram
from engine.smlm.preparation.settings import FILTERS, Range
from pages.smlm.prepare_parts.choices import FieldSettings
from pages.widgets.charts import chart
from pages.widgets.settings import bound

_OPEN: Range = (None, None)
_PER_ROW = 3
_MEANINGS = {
    "photons": "The light in one localisation. Very bright ones are often beads or dirt.",
    "sigma": "The standard deviation of the fitted spot. Wide ones are out of focus; narrow ones are noise.",
    "p_value": "The chance that the spot is only background.",
    "precision": "The fit's estimate of its error in position. Smaller is better.",
    "duration": "The frames from a blink's first row to its last. Long ones are seldom single molecules.",
}


def show_filters(field: Field, prepared: Prepared | None, chosen: FieldSettings) -> None:
    settings, panels = chosen.value, []
    for quantity in FILTERS:
        if quantity == "duration" and prepared is not None and len(prepared.durations):
            values, weights = np.arange(len(prepared.durations)), prepared.durations
        elif quantity in field.table:
            values, weights = field.table[quantity].to_numpy(), None
        else:
            continue
        limits, change = settings.filters.get(quantity, _OPEN), partial(_set_filter, chosen, quantity)
        panels.append(partial(_panel, chosen, quantity, FILTERS[quantity], values, weights, limits, change))
    if "frame" in field.table:
        windows = frame_windows(field, settings)
        for number, name in enumerate(field.channel_names or ("",)):
            values = field.table["frame"].to_numpy()[field.channels == number]
            label = f"Frame, channel {literal(name)}" if name else "Frame"
            change = partial(_set_window, chosen, windows, name)
            panels.append(
                partial(_panel, chosen, f"frames{number}", label, values, None, windows.get(name, _OPEN), change)
            )
    if not panels:
        st.info("This table has none of the columns that can be filtered: photons, PSF width, precision or frames.")
        return
    st.caption("Drag across a histogram, or type under it, to choose what is kept. Grey is removed.")
    for start in range(0, len(panels), _PER_ROW):
        for column, panel in zip(st.columns(_PER_ROW, gap="medium"), panels[start:], strict=False):
            with column:
                panel()


def _set_filter(chosen: FieldSettings, quantity: str, limits: Range) -> None:
    filters = {**chosen.value.filters, quantity: limits}
    chosen.change(filters={name: ends for name, ends in filters.items() if ends != _OPEN})


def _set_window(chosen: FieldSettings, windows: dict[str, Range], name: str, limits: Range) -> None:
    windows = {channel: ends for channel, ends in {**windows, name: limits}.items() if ends != _OPEN}
    chosen.change(frame_windows=windows, channel_turns=False)


def _panel(
    chosen: FieldSettings,
    name: str,
    label: str,
    values: np.ndarray,
    weights: np.ndarray | None,
    limits: Range,
    change: Callable[[Range], None],
) -> None:
    binned: Histogram = histogram(values, logarithmic=name in ("photons", "p_value"), weights=weights)
    counted = "Rows" if weights is None else "Blinks"
    _selectable(
        filter_figure(binned, limits, label, counted=counted),
        chosen.key(f"histogram_{name}"),
        lambda box: change((binned.value(min(box["x"])), binned.value(max(box["x"])))),
    )
    low, high = (None if end is None else float(end) for end in limits)
    with st.container(horizontal=True, key=f"filter_{name}"):
        _end_input("From", chosen.key(f"from_{name}"), low, lambda value: change((value, high)))
        _end_input("Up to", chosen.key(f"to_{name}"), high, lambda value: change((low, value)))
    outside = ~within(values, limits)
    removed, total = (outside.sum(), len(values)) if weights is None else (weights[outside].sum(), weights.sum())
    st.caption(f"Removes {removed:,} of {total:,} {counted.lower()}", help=_MEANINGS.get(name))


def _end_input(label: str, key: str, value: float | None, changed: Callable[[float | None], None]) -> None:
    # Narrow enough to lose the + and - buttons, which would hide the digits.
    bound(st.number_input, key, value, changed, label, step=1.0, format="%g", placeholder="any", width=116)


def _selectable(figure: go.Figure, name: str, dragged: Callable[[dict[str, list[float]]], None]) -> None:
    key = f"{name}_{st.session_state.setdefault(f'{name}/round', 0)}"

    def take_box() -> None:
        for box in st.session_state[key].selection.box[-1:]:
            dragged(box)
            st.session_state[f"{name}/round"] += 1  # a new chart, without the dragged outline

    chart(figure, key=key, on_select=take_box, selection_mode="box", config={"displayModeBar": False})


def show_crop(field: Field, drift: Drift, chosen: FieldSettings) -> None:
    crop = chosen.value.crop_nm
    beads = np.array([bead.positions(field)[:10].mean(axis=0) for bead in drift.beads]).reshape(-1, 2)
    picture, numbers = st.columns([3, 1], gap="medium")
    with picture:
        _selectable(
            crop_figure(field, crop, beads),
            chosen.key("crop"),
            lambda box: chosen.change(crop_nm=tuple(float(round(end)) for axis in "xy" for end in sorted(box[axis]))),
        )
    ends = crop or field.bounds

    def move_end(index: int, value: float) -> None:
        chosen.change(crop_nm=(*ends[:index], value, *ends[index + 1 :]))

    with numbers:
        st.caption("Drag on the picture, or type, to keep only one region.")
        for index, label in enumerate(("x from (nm)", "x to (nm)", "y from (nm)", "y to (nm)")):
            key, moved = chosen.key(f"crop_end{index}"), partial(move_end, index)
            bound(st.number_input, key, float(ends[index]), moved, label, step=1000.0, format="%.0f")
        st.button("Keep the whole field", disabled=crop is None, on_click=chosen.change, kwargs={"crop_nm": None})
