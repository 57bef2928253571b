"""What the workspace holds besides datasets: models, uploads that nothing uses, and folders that cannot be read."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from engine.wording import counted, name_of_all, size_text
from engine.workspace.folder import Workspace
from engine.workspace.library import Library
from engine.workspace.smlm.models import delete_model, list_models
from engine.workspace.uploads import delete_unused_uploads, unused_uploads
from pages.widgets.messages import plain, showing_errors


def show_unreadable(library: Library) -> None:
    for id_, why in library.unreadable().items():
        with st.container(horizontal=True, vertical_alignment="center"):
            st.warning(plain(f"The {library.kind.noun} {id_} is skipped: {why}"), icon=":material/warning:")
            advice = "Adding its file again mends it. Deleting it leaves only its tracing, if it has one."
            _offer_deleting(f"{library.kind.folder}/{id_}", advice, partial(library.delete, id_))


def show_models(workspace: Workspace) -> None:
    if models := list_models(workspace):
        st.subheader("Models", anchor=False)
    for model in models:
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            about = f"{plain(model.summary)} · {size_text(model.size_bytes)}"
            st.markdown(f"**{plain(model.name)}**  \n:small[{about}]", width="stretch")
            advice = "This cannot be undone. Fields that it has segmented keep their results."
            _offer_deleting(f"models/{model.name}", advice, partial(delete_model, workspace, model.name))


def show_unused_uploads(workspace: Workspace) -> None:
    if not (paths := unused_uploads(workspace)):
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        names, size = name_of_all([path.name for path in paths]), sum(path.stat().st_size for path in paths)
        st.markdown(plain(f"No dataset uses {counted(len(paths), 'uploaded file')} ({size_text(size)}): {names}."))
        advice = "These are the workspace's copies. Your own files stay."
        _offer_deleting("uploads", advice, partial(delete_unused_uploads, workspace, paths))


def _offer_deleting(key: str, advice: str, delete: Callable[[], None]) -> None:
    with st.popover("Delete", icon=":material/delete:"):
        st.markdown(advice)
        if st.button("Yes, delete", key=f"delete/{key}", type="primary"):
            with showing_errors():
                delete()
                st.rerun()
