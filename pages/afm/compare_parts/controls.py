"""What is compared, and how widely to search."""

from contextlib import suppress

import streamlit as st

from engine.afm.fitting.settings import BLUNTEST_NM, SHARPEST_NM
from engine.afm.structures import Specimen
from engine.errors import InputError
from engine.workspace.afm.fits import Comparison
from engine.workspace.afm.states import STATE_SETTINGS, current_states, states_needs, states_slot
from pages.afm.stack_picker import ChosenStack
from pages.widgets.memory import remembered
from pages.widgets.settings import Kept, bound

_MEAN = -1  # among the states, as the control cannot hold None


def state_count(chosen: ChosenStack) -> int:
    """How many states the explorer shows; 0 if the stack has not been sorted."""
    dataset = chosen.dataset
    if dataset.result(states_slot((settings := dataset.decision(STATE_SETTINGS)).sorting)):
        with suppress(InputError):  # the explorer says what is wrong
            key = chosen.key, states_needs(dataset, settings)
            return remembered("state count", key, lambda: current_states(dataset, settings).count)
    return 0


def choose_image(chosen: ChosenStack, kept: Kept[Comparison]) -> bool:
    """The mean of all frames, or a state from the explorer. False if the one that is chosen is no longer there."""
    state, count = kept.value.state, state_count(chosen)
    names = {_MEAN: "Mean image" if len(chosen.stack) > 1 else "The image"}
    names |= {number: f"State {number}" for number in (*range(count), state) if number is not None}
    bound(
        st.selectbox,
        "compare_image",
        _MEAN if state is None else state,
        lambda number: kept.change(state=None if number == _MEAN else number),
        "Image",
        list(names),
        format_func=names.__getitem__,
        label_visibility="collapsed",
        width=160,
    )
    return state is None or state < count


def choose_frame(specimen: Specimen, kept: Kept[Comparison]) -> int:
    frame = min(kept.value.structure_frame, last := len(specimen) - 1)
    if last:
        bound(
            st.slider,
            "compare_frame",
            frame,
            lambda frame: kept.change(structure_frame=frame),
            "Frame of the trajectory",
            0,
            last,
            help="This one is fitted.",
        )
    return frame


def choose_search(kept: Kept[Comparison], *, in_membrane: bool) -> None:
    angle_deg = kept.value.half_angle_deg
    with st.expander("Search"):
        kept.draw(
            st.slider,
            "tip_range_nm",
            "Tip radius (nm)",
            SHARPEST_NM,
            BLUNTEST_NM,
            step=0.1,
            format="%.1f",
            help="Bring the two ends together if you know the tip.",
        )
        kept.draw(
            st.checkbox,
            "use_measured_tip",
            "Use the measured tip",
            help="No tip is tried that is blunter than the stack's own frames allow. A single image shows none.",
        )
        kept.draw(
            st.slider,
            "half_angle_deg",
            "Tip half-angle (°)",
            min(1.0, angle_deg),
            max(45.0, angle_deg),
            step=1.0,
            format="%.0f",
            help="Of the cone. A flexible fit refines it, and a rigid one keeps it.",
        )
        kept.draw(
            st.slider,
            "most_tilt_deg",
            "Maximum tilt in the membrane (°)",
            0.0,
            90.0,
            step=5.0,
            format="%.0f",
            help="Both sides of a membrane are tried. On a flat support, so is every orientation.",
            disabled=not in_membrane,
        )
