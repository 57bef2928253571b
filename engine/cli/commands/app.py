"""`nanoloupe app`: start the server and open a browser."""

import argparse
import importlib
import os
import socket
import sys
import threading
import time
import webbrowser
from pathlib import Path
from typing import Any

from engine.errors import InputError
from engine.paths import APP_FOLDER, can_write_in, spare_folder
from engine.workspace.folder import default_workspace

TEMPORARY_WORKSPACE_NOTE = (
    "Work is saved in a temporary folder, which the system may empty. "
    "Download what you want to keep, or start Nanoloupe with --workspace DIR."
)
_USUAL_PORTS = range(8501, 8601)
# Visitors reach the server by any of its names, share its memory, and must not see its paths in a traceback.
_CLASSROOM_CONFIG = {"server.allowedHosts": ["*"], "server.maxUploadSize": 1024, "client.showErrorDetails": "type"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, metavar="N", help="default: the first free port from 8501")
    parser.add_argument("--workspace", type=Path, metavar="DIR", help="where work is saved (default: ~/Nanoloupe)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.add_argument(
        "--classroom", action="store_true", help="serve other machines too, with a private workspace for each visitor"
    )


def run(args: argparse.Namespace) -> None:
    workspace = _choose_workspace(args.workspace)
    os.environ["NANOLOUPE_WORKSPACE"] = str(workspace)
    os.environ["NANOLOUPE_CLASSROOM"] = "1" if args.classroom else "0"
    address = "0.0.0.0" if args.classroom else "127.0.0.1"
    port = _free_port(address, args.port)
    config: dict[str, Any] = {
        "server.address": address,
        "server.port": port,
        "browser.gatherUsageStats": False,
        "logger.hideWelcomeMessage": True,
        "logger.level": "warning",
    }
    greeting = f"Nanoloupe is at {_url(port)} and saves work in {workspace}. Press Ctrl+C to stop."
    if args.classroom:
        config |= _CLASSROOM_CONFIG
        greeting += f"\nOther machines can open http://{socket.gethostname()}:{port}"
    threading.Thread(target=_announce, args=(port, greeting, not args.no_browser), daemon=True).start()
    # Streamlit finds .streamlit/config.toml, and the pages their package, beside the launched script.
    sys.argv = [str(APP_FOLDER / "app.py")]
    sys.path.insert(0, str(APP_FOLDER))
    importlib.import_module("app").app.run(config=config)


def _choose_workspace(given: Path | None) -> Path:
    """The folder that the user named, or the usual one, or a temporary one if the home folder is read-only."""
    workspace = given.expanduser().resolve() if given else default_workspace()
    if not (given or os.environ.get("NANOLOUPE_WORKSPACE") or can_write_in(workspace)):
        print(f"{workspace} cannot be written. {TEMPORARY_WORKSPACE_NOTE}", file=sys.stderr)
        workspace = spare_folder() / "workspace"
        os.environ["NANOLOUPE_WORKSPACE_NOTE"] = TEMPORARY_WORKSPACE_NOTE
    workspace.mkdir(parents=True, exist_ok=True)
    return workspace


def _free_port(address: str, wanted: int | None) -> int:
    for port in _USUAL_PORTS if wanted is None else [wanted]:
        try:
            with socket.create_server((address, port)) as probe:
                return int(probe.getsockname()[1])
        except (OSError, OverflowError):
            continue
    raise InputError(f"Port {wanted or _USUAL_PORTS[0]} cannot be used; choose another with --port.")


def _url(port: int) -> str:
    return f"http://127.0.0.1:{port}"


def _announce(port: int, greeting: str, open_browser: bool) -> None:
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        time.sleep(0.05)
    print(greeting, flush=True)
    if open_browser:
        webbrowser.open(_url(port))
