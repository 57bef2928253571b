"""How soon the Analyse page answers a change of eps, timed inside Chromium from the key press."""

import statistics
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.timing import data_folder, duration, print_table
from engine.workspace.folder import Workspace
from engine.workspace.library import Library
from engine.workspace.smlm.kind import FIELDS
from tests.browser.harness import Server, launch_chromium, new_tab, settle, visit

MOVES = 5
WATCH = """() => {
    const looks = {
        cell: () => document.querySelector(".st-key-cell_clusters .js-plotly-plot")?.data
            ?.map((trace) => (trace.x?.bdata ?? trace.x ?? "").length).join(),
        findings: () => [...document.querySelectorAll("p")]
            .find((p) => p.textContent.includes("clusters hold"))?.textContent,
    };
    window.changed = {};
    addEventListener("keydown", (event) => (window.pressed = event.timeStamp), { once: true, capture: true });
    for (const [name, look] of Object.entries(looks)) {
        const before = look();
        const timer = setInterval(() => {
            if ((look() ?? before) === before) return;
            changed[name] = performance.now() - pressed;
            clearInterval(timer);
        }, 10);
    }
}"""


def times_of_move(tab):
    tab.evaluate(WATCH)
    tab.get_by_role("slider", name="DBSCAN eps").press("ArrowRight")
    tab.wait_for_function("changed.cell && changed.findings", polling=200)
    settle(tab)
    return tab.evaluate("[changed.cell / 1000, changed.findings / 1000]")


def rows(tab, server):
    real = sorted(data_folder().glob("smlm/membrane/*/*.parquet"))
    for name, paths in {"Four simulated": [], "One real": real[:1], "Twelve real": real[1:]}.items():
        for path in paths:
            Library(Workspace(server.workspace), FIELDS).add([path])
        visit(tab, server, "analyse")
        moves = [times_of_move(tab) for _ in range(MOVES)]
        yield name, *(duration(statistics.median(times)) for times in zip(*moves, strict=True))


def main():
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server, sync_playwright() as playwright:
        tab = new_tab(launch_chromium(playwright))
        print_table(("Fields", "The cell's clusters", "The findings over all cells"), rows(tab, server))
