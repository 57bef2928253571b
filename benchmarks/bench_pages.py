"""Time from following a link to each page's first picture, in Chromium, and the time of `nanoloupe --help`."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.timing import best_time, duration, print_table
from pages.navigation import PAGES
from tests.browser.harness import PICTURES, Server, launch_chromium, new_tab, settle, visit

ADDRESSES = tuple(address for address, entry in PAGES.items() if entry.section)
READING_S = 15  # on Home
VISITS = 3
# Timed in the page, since Playwright's own polling waits whenever Plotly is starting.
WATCH = """(pictures => {
    const shown = (root) => [...root.querySelectorAll(pictures)].some(
        (each) => each.checkVisibility() && each.complete !== false && !each.src?.includes("/media/"));
    const inside = (root) => shown(root) || [...root.querySelectorAll("*")].some(
        (each) => each.shadowRoot && inside(each.shadowRoot));
    const look = () => {
        const main = location.pathname !== "/" && document.querySelector("[data-testid=stMain]");
        if (main && inside(main)) setTimeout(() => (window.pictureAt = performance.now()));  // once it is painted
        else requestAnimationFrame(look);
    };
    addEventListener("click", (event) => (window.clickedAt = event.timeStamp), true);
    look();
})"""


@contextmanager
def new_browser(browser):
    tab = new_tab(browser)
    tab.add_init_script(f"{WATCH}({PICTURES!r})")
    yield tab
    tab.context.close()


def seconds_to_picture(tab):
    tab.wait_for_function("window.pictureAt", polling=200)
    settle(tab)
    return tab.evaluate("(pictureAt - (window.clickedAt ?? 0)) / 1000")


def by_link(tab, server, address):
    tab.goto(server.link(address))
    return seconds_to_picture(tab)


@contextmanager
def first_start():
    """A server as after `pip install`, with nothing compiled or cached."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        empty = {"NUMBA_CACHE_DIR": f"{folder}/compiled", "NANOLOUPE_CACHE": f"{folder}/results"}
        with Server(Path(folder, "workspace"), env=empty | {"NANOLOUPE_PRECOMPILE": "1"}) as server:
            yield server


def straight_away(browser, address):
    with first_start() as server, new_browser(browser) as tab:
        return by_link(tab, server, address)


def after_reading_home(browser, address):
    with first_start() as server, new_browser(browser) as tab:
        visit(tab, server)
        time.sleep(READING_S)
        tab.get_by_test_id("stMain").get_by_role("link", name=PAGES[address].question).click()
        return seconds_to_picture(tab)


def warm(browser, server, address):
    """Medians in a browser that has never seen the app, and on loading the link again."""
    times = []
    for _ in range(1 + VISITS):
        with new_browser(browser) as tab:
            times.append([by_link(tab, server, address), by_link(tab, server, address)])
    return [statistics.median(each) for each in zip(*times[1:], strict=True)]


def main(addresses=ADDRESSES, starts=True):
    help_s = best_time(lambda: subprocess.run([sys.executable, "-m", "engine", "--help"], capture_output=True))
    print(f"`nanoloupe --help`: {duration(help_s)}\n")
    header = ["Page", "New browser", "Same browser", "Very first start", f"The same after {READING_S} s on Home"]
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        browser = launch_chromium(playwright)

        def row(address):
            first = [measure(browser, address) for measure in (straight_away, after_reading_home) if starts]
            return PAGES[address].title, *map(duration, [*warm(browser, server, address), *first])

        print_table(header[: 5 if starts else 3], map(row, addresses))
