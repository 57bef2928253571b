"""From the sidebar's choices to the states on show: sorted in the page or as a job, then recounted and merged."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from engine.afm.stack import Stack
from engine.afm.states import Clustering, ClusterSettings, cluster_frames, state_maps, with_count
from engine.afm.states.embedding import plane
from engine.afm.states.maps import StateMaps, maps_of
from engine.afm.states.tables import states_table
from engine.figures.states import loss_figure
from engine.storing.fingerprint import fingerprint
from pages.afm.clustering_parts.choices import Choices
from pages.afm.registered import stack_key
from pages.widgets.charts import chart
from pages.widgets.jobs import find_job, start_job, watch_job

_FRAMES_FOR_A_JOB = 5000
_SELECTED_FRAMES = 5000  # a map of more looks no different

Merges = tuple[tuple[int, ...], ...]


@dataclass(frozen=True, eq=False)
class Outcome:
    """`key` changes with the states; `merges_key` names the session's list of merges that led to them."""

    key: str
    merges_key: str
    stack: Stack
    clustering: Clustering
    choices: Choices

    @cached_property
    def maps(self) -> list[StateMaps]:
        look = self.choices
        return state_maps(
            self.stack, self.clustering, min_confidence=look.min_confidence, expand=look.expand, sigma_nm=look.sigma_nm
        )

    @cached_property
    def unsorted(self) -> StateMaps:
        return self.maps_of(self.clustering.order[:_SELECTED_FRAMES])

    @cached_property
    def table(self) -> pd.DataFrame:
        return states_table(self.stack, self.clustering, min_confidence=self.choices.min_confidence)

    @cached_property
    def places(self) -> np.ndarray:
        return plane(self.clustering)

    def maps_of(self, frames: np.ndarray) -> StateMaps:
        poses = self.clustering.poses.take(frames)
        return maps_of(self.stack, frames, poses, expand=self.choices.expand, sigma_nm=self.choices.sigma_nm)


def find_outcome(stack: Stack, choices: Choices) -> Outcome | None:
    """None while a job runs, or waits to be started."""
    uncounted, count = replace(choices.settings, states=None), choices.settings.states
    key = "clustering/" + fingerprint(stack_key(stack), stack.frame_table, stack.source, uncounted)
    if uncounted.method != "auto":
        found = _trained(key, stack, choices.settings)
    elif len(stack) < _FRAMES_FOR_A_JOB:
        found = _sorted(key, stack, uncounted)
    else:
        job = find_job(key)
        if job is None or (job.state in ("failed", "cancelled") and st.button("Sort again")):
            start_job(key, partial(cluster_frames, stack, uncounted))
        found = watch_job(key)
    if found is None:
        return None
    merges_key = f"{key}/{found.settings.states}/{count}"
    return _outcome(merges_key, st.session_state.get(merges_key, ()), fingerprint(choices), stack, found, choices)


def _trained(key: str, stack: Stack, settings: ClusterSettings) -> Clustering | None:
    def train() -> None:
        start_job(key, partial(cluster_frames, stack, settings))

    job = find_job(key)
    found: Clustering | None = watch_job(key, _show_losses)
    if found is not None and found.settings.states != settings.states:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(f"{settings.method.upper()} ran with another number of states; its features are used again.")
            st.button("Train again with this number", on_click=train)
    elif found is None and (job is None or not job.active):
        st.info(
            f"{settings.method.upper()} first trains an autoencoder on these frames. You can leave the page meanwhile."
        )
        st.button("Train", type="primary", on_click=train)
    return found


def _show_losses(live: dict[str, Any]) -> None:
    chart(loss_figure(live.get("losses", ())), key="live_loss")


@st.cache_resource(max_entries=16, show_spinner="Registering and sorting the frames", show_time=True)
def _sorted(key: str, _stack: Stack, _settings: ClusterSettings) -> Clustering:
    return cluster_frames(_stack, _settings)


@st.cache_resource(max_entries=8, show_spinner="Building each state's maps", show_time=True)
def _outcome(
    merges_key: str, merges: Merges, choices_key: str, _stack: Stack, _found: Clustering, _choices: Choices
) -> Outcome:
    count = _choices.settings.states
    clustering = _found if count in (None, _found.settings.states) else with_count(_found, count)
    for states in merges:
        clustering = clustering.merged(states)
    outcome = Outcome(fingerprint(merges_key, merges), merges_key, _stack, clustering, _choices)
    _ = outcome.maps, outcome.unsorted  # while the spinner shows
    return outcome
