"""Where a page's models come from: the workspace, a file, Ilastik's results or Cellpose's weights."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st

from engine.smlm.segmentation import model_store
from engine.smlm.segmentation.cellpose_weights import LC1_URL, LICENCE_NOTE, download_weights, lc1_path
from engine.smlm.segmentation.model import Model
from engine.smlm.segmentation.model_files import BUILT_IN, open_model, read_model, saved_models
from engine.smlm.segmentation.training import pretrained_cellpose
from engine.storing.fingerprint import fingerprint
from pages.widgets.files import file_stamp, pick_files
from pages.widgets.jobs import start_job, watch_job
from pages.widgets.messages import showing_errors
from pages.widgets.session import current_workspace

_WANTED = "segment/model"
_DOWNLOAD = "cellpose/download"


def want_model(name: str) -> None:
    """Make this the model that the Segment page shows."""
    st.session_state[_WANTED] = name


def wanted_model() -> str | None:
    return st.session_state.get(_WANTED)


def named_model(name: str) -> tuple[Model, str]:
    """A built-in or saved model, and its fingerprint."""
    if name in BUILT_IN:
        return _opened(name, partial(open_model, name))
    path = saved_models(current_workspace())[name]
    return _opened(file_stamp(path), partial(read_model, path))


def cellpose_model(weights: Path) -> tuple[Model, str]:
    return _opened(file_stamp(weights), partial(pretrained_cellpose, weights))


@st.cache_resource(max_entries=8, show_spinner="Opening the model")
def _opened(key: object, _open: Callable[[], Model]) -> tuple[Model, str]:
    model = _open()
    return model, fingerprint(model)


def take_files(label: str, take: Callable[[list[Path]], object], *, key: str, multiple: bool = False) -> None:
    """Offer a file picker, and hand each new pick to `take` until that accepts it."""
    paths = pick_files(label, key=key, multiple=multiple)
    if paths and st.session_state.get(f"{key}/taken") is not paths:
        with showing_errors(), st.spinner("Reading"):
            take(paths)
            st.session_state[f"{key}/taken"] = paths
            st.rerun()


def ask_cellpose_weights() -> Path | None:
    """The weights, once the user has chosen a file or downloaded them."""
    workspace = current_workspace()
    weights = model_store.kept_cellpose_weights(workspace)
    with st.expander("Cellpose's weights", expanded=weights is None):
        st.caption(f"Download LC1 here, or save {LC1_URL} and choose that file. {LICENCE_NOTE}")
        if not lc1_path().is_file():
            if st.button("Download LC1", icon=":material/cloud_download:"):
                start_job(_DOWNLOAD, partial(download_weights, LC1_URL, lc1_path()))
            watch_job(_DOWNLOAD)
        take_files(
            "Weights", lambda paths: model_store.keep_cellpose_weights(paths[0], workspace), key="cellpose_weights"
        )
    return weights
