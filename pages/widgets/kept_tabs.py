"""Tabs of which only the open one is drawn, and stays open."""

from collections.abc import Mapping
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from pages.widgets.settings import Kept


def open_tab(kept: Kept[Any], titles: Mapping[str, str], *, key: str) -> DeltaGenerator:
    """Draw the tabs, and return the one that the setting `tab` names, or else the first. `titles` are by that name."""
    names = {title: name for name, title in titles.items()}
    shown = titles.get(kept.value.tab, next(iter(names)))
    if st.session_state.get(key, shown) != shown:
        st.session_state[key] = shown
    tabs = st.tabs(list(names), default=shown, key=key, on_change=lambda: kept.change(tab=names[st.session_state[key]]))
    return tabs[list(names).index(shown)]
