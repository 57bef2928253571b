"""A real server and a real Chromium, for browser tests and for taking screenshots."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import expect

TIMEOUT_MS = 120_000
PICTURES = "img[src], .js-plotly-plot .main-svg, .viewer .scale:not(:empty)"
expect.set_options(timeout=TIMEOUT_MS)


class Server:
    """`nanoloupe app` on a free loopback port. `kill()` and `start()` restart it on the same port and workspace."""

    def __init__(self, workspace, *options, command=(sys.executable, "-m", "engine"), env=None, cwd=None):
        self.workspace = Path(workspace)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [*command, "--port", str(self.port), "--workspace", str(workspace), "--no-browser", *options]
        self.command += ["--address", "127.0.0.1"]  # a class server would listen on every interface
        self.token = secrets.token_hex(8) if "--classroom" in options else ""
        usual = {"NANOLOUPE_TOKEN": self.token, "NANOLOUPE_PRECOMPILE": "0"}
        self.env, self.cwd = {**os.environ, **usual, **(env or {})}, cwd

    def link(self, address=""):
        """A page's address, with the secret that a class server asks for."""
        secret = f"{'&' if '?' in address else '?'}token={self.token}" if self.token else ""
        return f"{self.url}/{address}{secret}"

    def start(self):
        self.process = subprocess.Popen(self.command, env=self.env, cwd=self.cwd)
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.05)
        self.kill()
        raise RuntimeError("the server did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def empty_workspace(self):
        for folder in self.workspace.iterdir():
            shutil.rmtree(folder, ignore_errors=True)

    __enter__ = start

    def __exit__(self, *error):
        self.kill()


def launch_chromium(playwright):
    path = os.environ.get("NANOLOUPE_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    flags = [
        "--disable-quic",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # the app must work offline
        "--enable-unsafe-swiftshader",  # WebGL without a graphics card
    ]
    return playwright.chromium.launch(executable_path=path, args=flags)


def new_tab(browser, width=1400, height=1000, **options):
    """A tab with cookies of its own, like another visitor's."""
    tab = browser.new_context(viewport={"width": width, "height": height}, **options).new_page()
    tab.set_default_timeout(TIMEOUT_MS)
    return tab


def settle(tab):
    """Wait until the page has stopped running, and fail if it shows a traceback."""
    tab.wait_for_function(
        """started => {
            const app = document.querySelector('[data-testid=stApp]');
            const busy = app?.dataset.testScriptState !== 'notRunning'
                || document.querySelector('[data-testid=stSkeleton], [data-testid=stAppSkeleton]');
            if (busy || window.settling?.started !== started) window.settling = {started, quiet: performance.now()};
            return performance.now() - window.settling.quiet > 450;
        }""",
        arg=time.time(),
        polling=25,
    )
    assert tab.get_by_test_id("stException").all_inner_texts() == []


def visit(tab, server, address=""):
    """Open a page by its address, in a new session."""
    tab.goto(server.link(address))
    tab.get_by_test_id("stHeading").first.wait_for()
    settle(tab)


def first_picture(tab):
    """The first image, plot or drawn field in the page's main area."""
    return tab.get_by_test_id("stMain").locator(PICTURES).locator("visible=true").first


def go_to(tab, section, title):
    """Move to another page through the menu, keeping the session."""
    tab.get_by_test_id("stHeader").get_by_role("button", name=section).click()
    tab.get_by_role("menuitem", name=title).click()
    settle(tab)


def choose(tab, label, option):
    """Pick an option in the select box with this label."""
    tab.get_by_role("combobox", name=label).click()
    tab.get_by_role("option", name=option).click()
    settle(tab)


def upload(tab, key, *paths):
    """Upload files to the `pick_files` widget with this key."""
    picker = tab.locator(f".st-key-{key} input[type=file]").element_handle()
    picker.set_input_files([str(path) for path in paths])
    tab.wait_for_function("picker => !picker.isConnected", arg=picker)  # a fresh one takes its place
    settle(tab)


def open_path(tab, key, path):
    """Type a path into the `pick_files` widget with this key."""
    box = tab.locator(f".st-key-{key} input[type=text]")
    box.fill(str(path))
    box.press("Enter")
    settle(tab)


def download(tab, label, folder):
    """Click a download button and return the saved file."""
    with tab.expect_download() as started:
        tab.get_by_role("button", name=label).locator("visible=true").first.click()
    path = Path(folder) / started.value.suggested_filename
    started.value.save_as(path)
    return path
