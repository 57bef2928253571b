"""The clustering explorer's sidebar."""

import streamlit as st

from engine.afm.bounds import LENGTHS_NM
from engine.afm.sharpening.settings import LARGEST_EXPAND
from engine.afm.states import METHODS
from engine.afm.states.settings import MOST_STATES, NETWORKS, REGISTRATIONS, THRESHOLDS
from engine.workspace.afm.states import StateSettings
from pages.widgets.settings import Kept, bound

_METHOD_NAMES = {"auto": "Automatic", "hirec": "Hierarchical IREC"}
_NETWORK_NAMES = {"small": "Small", "paper": "The paper's (slow)"}
_REGISTRATION_NAMES = {"global": "All angles", "local": "Local (pystackreg)"}


def show_sidebar(kept: Kept[StateSettings]) -> None:
    """A slider's range is widened to hold a value that came from an address."""
    now = kept.value
    bound(
        st.selectbox,
        "clustering_states",
        now.states or 0,
        lambda count: kept.change(states=count or None),
        "Number of states",
        range(MOST_STATES + 1),
        format_func=lambda count: str(count or "Automatic"),
        help="Changing it divides the same frames anew, without registering or training again.",
    )
    kept.draw(
        st.toggle,
        "aligned",
        "Frames are aligned already",
        help="Skips registration, the search for how each frame is rotated and shifted.",
    )
    kept.draw(
        st.selectbox,
        "method",
        "Method",
        list(METHODS),
        format_func=lambda name: _METHOD_NAMES.get(name, name.upper()),
        help="All but the first are those of Lisowski, King and Kosztin (2025), and train an autoencoder.",
    )
    st.caption(METHODS[now.method] + ".")
    if now.method != "auto":
        _show_published_settings(kept)
    with st.expander("Tip and maps"):
        hint = "Look for a second apex, parachuting and changes of tip, and keep them out of the states and maps."
        kept.draw(st.toggle, "correct_tip", "Correct for the tip", help=hint)
        hint = "Frames under this are left out of the maps: those between two states, and those unlike any."
        kept.draw(st.slider, "min_confidence", "Minimum confidence", 0.0, 1.0, step=0.05, help=hint)
        hint = "How many times finer the LAFM map's pixels are."
        kept.draw(st.number_input, "expand", "Enlargement", 1, LARGEST_EXPAND, placeholder="From the data", help=hint)
        hint = "The σ that each peak is drawn with. Left empty, it is the narrowest that every state supports."
        kept.draw(
            st.number_input,
            "sigma_nm",
            "Peak width (nm)",
            *LENGTHS_NM,
            step=0.05,
            placeholder="From the data",
            help=hint,
        )


def _show_published_settings(kept: Kept[StateSettings]) -> None:
    now = kept.value
    with st.expander("Training and thresholds"):
        kept.draw(st.radio, "network", "Autoencoder", list(NETWORKS), format_func=_NETWORK_NAMES.__getitem__)
        if not now.aligned:
            kept.draw(
                st.radio,
                "registration",
                "Registration",
                REGISTRATIONS,
                format_func=_REGISTRATION_NAMES.__getitem__,
                help="The paper's local search finds only rotations of a few tens of degrees.",
            )
        for name, (methods, meaning) in THRESHOLDS.items():
            if now.method in methods:
                kept.draw(
                    st.slider, name, meaning, min(0.05, getattr(now, name)), 1.0, step=0.05, help="In masked SSIM."
                )
