"""Showing the engine's figures, and progress for work that runs in the page."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from engine.figures.preview import preview_svg
from engine.figures.style import data_url
from engine.running.progress import Progress
from pages.widgets.messages import plain

ONLY_SAVING = {"modeBarButtons": [["toImage"]]}  # a `config` for a figure that is not for zooming
_PLOTLY_START_S = 3  # more than a slow browser takes to load it


def chart(figure: go.Figure, *, key: str, **options: Any) -> Any:
    """Draw a figure; `options` go to `st.plotly_chart`, for example to make points selectable."""
    config = {"displaylogo": False, "toImageButtonOptions": {"filename": key, "scale": 3}, **options.pop("config", {})}
    with st.container(gap=None, key=f"chart-of-{key}"):
        _show_preview(figure, options.get("width"))
        return st.plotly_chart(figure, key=key, config=config, **options)


def _show_preview(figure: go.Figure, width: int | None) -> None:
    """A tab's first figures show as still pictures, which the page's style hides once Plotly has drawn them."""
    since_first_s = time.monotonic() - st.session_state.setdefault("first_chart_at", time.monotonic())
    if since_first_s > _PLOTLY_START_S or (svg := preview_svg(figure)) is None:
        st.empty()  # so that the chart keeps its place, and is not drawn afresh
        return
    # st.image and st.html each wait for a script of their own, and so for Plotly's.
    st.markdown(f"![]({data_url(svg.encode(), 'svg+xml')})", width=width or "stretch")


@contextmanager
def page_progress() -> Iterator[Progress]:
    """A bar that appears with the first report and goes when the block ends. Report from the page's own thread."""
    slot = st.empty()

    def show(fraction: float, message: str = "", **live: Any) -> None:
        slot.progress(min(max(float(fraction), 0.0), 1.0), plain(message))

    try:
        yield show
    finally:
        slot.empty()
