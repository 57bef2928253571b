"""The server around the pages: what happens when it starts and stops, and what each request passes through."""

import asyncio
import os
import secrets
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.middleware import Middleware

from engine.running.sizes import limit_arenas
from engine.storing.files import sweep_partial_files
from engine.workspace.folder import default_workspace
from pages.serving.access import admitting_with, naming_visitors
from pages.serving.precompiling import precompile_if_new
from pages.serving.tabs import look_after_tabs
from pages.serving.uploads import uploading_to_disk
from pages.widgets.jobs import QUEUE
from pages.widgets.session import in_classroom

_CLASS_ARENAS = 4


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    if in_classroom():
        limit_arenas(_CLASS_ARENAS)
    threading.Thread(target=sweep_partial_files, args=(default_workspace(),), daemon=True).start()
    threading.Thread(target=precompile_if_new, daemon=True).start()
    looking = asyncio.create_task(look_after_tabs())
    yield
    looking.cancel()
    QUEUE.cancel_all()


def middleware() -> list[Middleware]:
    """The outermost first."""
    layers = [Middleware(uploading_to_disk)]
    if in_classroom():
        layers.insert(0, Middleware(naming_visitors))
        if os.environ.get("NANOLOUPE_NO_TOKEN") != "1":  # a server that was given no secret admits nobody
            layers.insert(0, Middleware(admitting_with, os.environ.get("NANOLOUPE_TOKEN") or secrets.token_hex()))
    return layers
