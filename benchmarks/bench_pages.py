"""Time from opening a link to each page's first picture, in Chromium, and the time of `nanoloupe --help`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.timing import best_time, duration, print_table
from pages.navigation import PAGES
from tests.browser.harness import Server, first_picture, launch_chromium, new_tab, settle

QUIET_S = 2  # for the server to finish loading its other pages


def times_to_picture(browser, server, address, visits=1):
    """In a browser that has never seen the app, and then on loading the link again."""
    tab, times = new_tab(browser), []
    for _ in range(visits):
        start = time.perf_counter()
        tab.goto(f"{server.url}/{'' if address == 'home' else address}")
        first_picture(tab).wait_for()
        times.append(duration(time.perf_counter() - start))
        settle(tab)
    tab.context.close()
    return times


def measure(browser, address):
    with tempfile.TemporaryDirectory() as folder:
        nothing_cached = {"NUMBA_CACHE_DIR": f"{folder}/compiled", "NANOLOUPE_CACHE": f"{folder}/results"}
        with Server(Path(folder, "workspace"), env=nothing_cached) as server:
            very_first = times_to_picture(browser, server, address)
            time.sleep(QUIET_S)
            return PAGES[address].title, *very_first, *times_to_picture(browser, server, address, visits=2)


def main(addresses=tuple(address for address in PAGES if address != "workspace")):  # which has no picture
    help_s = best_time(lambda: subprocess.run([sys.executable, "-m", "engine", "--help"], capture_output=True))
    print(f"`nanoloupe --help`: {duration(help_s)}\n")
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        header = ["Page", "Very first start", "Warm server, new browser", "Warm server, same browser"]
        print_table(header, (measure(browser, address) for address in addresses))
