"""The server around the pages: what happens when it starts and stops, and how it tells visitors apart."""

import secrets
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from engine.storing.files import sweep_partial_files
from engine.workspace.folder import default_workspace
from pages.widgets.jobs import QUEUE
from pages.widgets.session import VISITOR_COOKIE, in_classroom

_COOKIE_LIFE_S = 365 * 24 * 3600


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    threading.Thread(target=sweep_partial_files, args=(default_workspace(),), daemon=True).start()
    yield
    QUEUE.cancel_all()


def middleware() -> list[Middleware]:
    return [Middleware(_giving_visitors_a_cookie)] if in_classroom() else []


def _giving_visitors_a_cookie(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                cookie = f"{VISITOR_COOKIE}={secrets.token_urlsafe(32)}"
                flags = f"Max-Age={_COOKIE_LIFE_S}; Path=/; HttpOnly; SameSite=Lax"
                MutableHeaders(scope=message).append("set-cookie", f"{cookie}; {flags}")
            await send(message)

        await app(scope, receive, send_with_cookie if _is_new_visitor(scope) else send)

    return serve


def _is_new_visitor(scope: Scope) -> bool:
    """Only a page load earns a cookie: a cookieless request for an icon must not replace the visitor's own."""
    if scope["type"] != "http":
        return False
    request = HTTPConnection(scope)
    return not request.cookies.get(VISITOR_COOKIE) and "text/html" in request.headers.get("accept", "")
