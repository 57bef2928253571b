"""Costly things that a tab keeps from one run to the next. Losing one only costs time."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar

import streamlit as st

T = TypeVar("T")


def remembered(name: str, key: object, make: Callable[[], T], waiting: str = "") -> T:
    """What `make` gave for `key`. Only the latest of each `name` is kept, and other visitors cannot push it out."""
    name = f"remembered/{name}"
    if name not in st.session_state or st.session_state[name][0] != key:
        st.session_state.pop(name, None)  # or two would be in memory at once
        with st.spinner(waiting, show_time=True) if waiting else nullcontext():
            made = make()
        st.session_state[name] = key, made
    kept: T = st.session_state[name][1]
    return kept


def forget(name: str) -> None:
    st.session_state.pop(f"remembered/{name}", None)
