"""Starting Plotly in the browser while Home is read, since it takes a second on the first page that has a plot."""

from pathlib import Path

import streamlit as st

_AFTER_MS = 1000  # Home's own pictures come first


def preload_plotly() -> None:
    for script in Path(st.__file__).with_name("static").glob("static/js/PlotlyChart.*.js"):
        address = f'new URL("static/js/{script.name}", location)'
        body = f"<script>setTimeout(address => import(address), {_AFTER_MS}, {address})</script>"
        with st.container(key="invisible-preload"):
            st.html(body, unsafe_allow_javascript=True)
