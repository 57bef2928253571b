"""What the visitor has chosen: the cell and cluster in view, and the cells that they left out."""

from collections.abc import Hashable
from weakref import WeakKeyDictionary

import streamlit as st

from engine.smlm.analysis import FieldAnalyser

_CELL, _CLUSTER, _LEFT_OUT = "analyse/cell", "analyse/cluster", "analyse/left_out"


def choose_cell(field: str, cell: int | None = None) -> None:
    st.session_state[_CELL] = (field, cell)


def chosen_cell(surveys: dict[str, FieldAnalyser]) -> tuple[str, int]:
    """The (field, cell) in view; until one is chosen, the first field's cell with the most localisations."""
    field, cell = st.session_state.get(_CELL, ("", None))
    if field not in surveys:
        field, cell = next(iter(surveys)), None
    sizes = surveys[field].cell_sizes
    return field, cell if cell in sizes else max(sizes, key=sizes.__getitem__)


def choose_cluster(view: Hashable, cluster: int | None) -> None:
    """`view` stands for the cell and the settings, since a cluster's number means nothing under others."""
    st.session_state[_CLUSTER] = {view: cluster}


def chosen_cluster(view: Hashable) -> int | None:
    return st.session_state.get(_CLUSTER, {}).get(view)


def left_out_of(survey: FieldAnalyser) -> set[int]:
    """The cells left out of one field, to change in place. Segmenting it again renumbers them, and starts afresh."""
    return st.session_state.setdefault(_LEFT_OUT, WeakKeyDictionary()).setdefault(survey, set())


def left_out(surveys: dict[str, FieldAnalyser]) -> set[tuple[str, int]]:
    return {(name, cell) for name, survey in surveys.items() for cell in left_out_of(survey)}
