"""The clustering explorer's sidebar."""

from dataclasses import dataclass
from typing import Any

import streamlit as st

from engine.afm.sharpening import EXPAND, SIGMA_NM
from engine.afm.states import METHODS, ClusterSettings
from engine.afm.states.maps import MIN_CONFIDENCE
from engine.afm.states.settings import MOST_STATES, NETWORKS, REGISTRATIONS, THRESHOLDS

_METHOD_NAMES = {"auto": "Automatic", "hirec": "Hierarchical IREC"}
_NETWORK_NAMES = {"small": "Small", "paper": "The paper's (slow)"}
_REGISTRATION_NAMES = {"global": "All angles", "local": "Local (pystackreg)"}


@dataclass(frozen=True)
class Choices:
    settings: ClusterSettings
    min_confidence: float
    expand: int
    sigma_nm: float


def show_sidebar() -> Choices:
    usual = ClusterSettings()
    states = st.selectbox(
        "Number of states",
        range(MOST_STATES + 1),
        format_func=lambda count: str(count or "Find out"),
        key="clustering/states",
        help="Changing it divides the same frames anew, without registering or training again.",
    )
    aligned = st.toggle(
        "Frames are aligned already",
        usual.aligned,
        key="clustering/aligned",
        help="Skips registration, the search for how each frame is rotated and shifted.",
    )
    method = st.selectbox(
        "Method",
        list(METHODS),
        format_func=lambda name: _METHOD_NAMES.get(name, name.upper()),
        key="clustering/method",
        help="All but the first are those of Lisowski, King and Kosztin (2025), and train an autoencoder.",
    )
    st.caption(METHODS[method] + ".")
    published = {} if method == "auto" else _published_settings(method, aligned, usual)
    with st.expander("Maps"):
        min_confidence = st.slider(
            "Least confidence",
            0.0,
            1.0,
            MIN_CONFIDENCE,
            0.05,
            help="Frames under this are left out of the maps: those between two states, and those unlike any.",
        )
        expand = st.slider("Enlargement", 1, 8, EXPAND, help="How many times finer the LAFM map's pixels are.")
        sigma_nm = st.slider("Peak width (nm)", 0.05, 1.5, SIGMA_NM, 0.05, help="The σ that each peak is drawn with.")
    return Choices(ClusterSettings(method, states or None, aligned, **published), min_confidence, expand, sigma_nm)


def _published_settings(method: str, aligned: bool, usual: ClusterSettings) -> dict[str, Any]:
    with st.expander("Training and thresholds"):
        chosen: dict[str, Any] = {
            "network": st.radio("Autoencoder", list(NETWORKS), format_func=_NETWORK_NAMES.__getitem__)
        }
        if not aligned:
            chosen["registration"] = st.radio(
                "Registration",
                REGISTRATIONS,
                format_func=_REGISTRATION_NAMES.__getitem__,
                help="The paper's local search finds only rotations of a few tens of degrees.",
            )
        for name, (methods, meaning) in THRESHOLDS.items():
            if method in methods:
                chosen[name] = st.slider(meaning, 0.05, 1.0, getattr(usual, name), 0.05, help="In masked SSIM.")
    return chosen
