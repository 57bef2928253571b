"""The address bar: it is read once, on arriving at a page, and from then on follows what the page shows.

Reading it on every run would undo quick changes, since the browser's copy lags behind the server's.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import streamlit as st

# Streamlit adds an entry to the browser's history for each change of the address, so Back would never leave the page.
# It also moves to a page a moment after it has put that page's settings on the old page's entry, which is mended here.
REPLACE_HISTORY_ENTRY = """<script>
if (!Object.hasOwn(history, "pushState")) {
    const MOMENT_MS = 200, {pushState, replaceState} = History.prototype;
    let before = null, timer;
    addEventListener("popstate", () => (before = null));
    history.pushState = (state, title, url) => {
        clearTimeout(timer);
        if (new URL(url, location).pathname === location.pathname) {
            before ??= location.href;
            timer = setTimeout(() => (before = null), MOMENT_MS);
            replaceState.call(history, state, title, url);
        } else {
            if (before) replaceState.call(history, history.state, "", before);
            before = null;
            pushState.call(history, state, title, url);
        }
    };
}
</script>"""

_KEY = "address"


@dataclass
class _Visit:
    """`wishes` is what the address asked for and nothing has taken yet; `shown` is what each group puts there."""

    page: str
    wishes: dict[str, str]
    shown: dict[str, Mapping[str, str]] = field(default_factory=dict)
    drawn: set[str] = field(default_factory=set)
    complaints: dict[str, str] = field(default_factory=dict)
    waiting: bool = False  # in a tab's first run, until the browser has had time to load REPLACE_HISTORY_ENTRY


@contextmanager
def keeping_the_address(page: str) -> Iterator[None]:
    """Around a page's whole run. What it no longer draws leaves the address at the end."""
    first_run = _KEY not in st.session_state
    if first_run or st.session_state[_KEY].page != page:
        st.session_state[_KEY] = _Visit(page, {name: _one_text(name) for name in st.query_params})
    visit = _visit()
    visit.drawn.clear()
    visit.waiting = first_run
    try:
        yield
    finally:
        visit.waiting = False
    visit.shown = {group: shown for group, shown in visit.shown.items() if group in visit.drawn}
    _write(visit, always=True)  # the last page's run may have written to the browser's since this one read it


def take_wishes(names: Collection[str]) -> dict[str, str]:
    """What the address asked for under these names. Each is given out once."""
    wishes = _visit().wishes
    return {name: wishes.pop(name) for name in names if name in wishes}


def peek_wishes(names: Collection[str]) -> dict[str, str]:
    """Like `take_wishes`, but they stay to be taken."""
    return {name: text for name, text in _visit().wishes.items() if name in names}


def wish(name: str) -> str:
    """What the address asked for under this name, or nothing. It stays to be taken."""
    return _visit().wishes.get(name, "")


def reword_wish(name: str, wordings: Mapping[str, str]) -> None:
    """Accept other wordings of a wish, such as the labels that earlier addresses held in place of values."""
    if wish(name) in wordings:
        _visit().wishes[name] = wordings[wish(name)]


def drop_wishes() -> None:
    """Forget the rest of the address, because it is about something that is not there."""
    _visit().wishes.clear()


def show_in_address(group: str, values: Mapping[str, str]) -> None:
    """Put these values in the address, in place of the group's earlier ones."""
    visit = _visit()
    visit.shown[group] = values
    visit.drawn.add(group)
    _write(visit)


def complaints() -> dict[str, str]:
    """What could not be done as the address asked, by group. It stays on show until the user changes that group."""
    return _visit().complaints


def _one_text(name: str) -> str:
    """A name that is repeated gives a list."""
    values = st.query_params.get_all(name)
    return values[0] if len(values) == 1 else json.dumps(values)


def _visit() -> _Visit:
    visit: _Visit = st.session_state.setdefault(_KEY, _Visit("", {}))
    return visit


def _write(visit: _Visit, *, always: bool = False) -> None:
    values = {name: value for shown in (*visit.shown.values(), visit.wishes) for name, value in shown.items()}
    if always or (not visit.waiting and values != st.query_params.to_dict()):
        st.query_params.from_dict(values)
