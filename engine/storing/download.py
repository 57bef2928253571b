"""Downloading a file: with the server's certificate checked, within a size limit, and kept only if it can be read."""

import http.client
import secrets
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from engine import __version__
from engine.errors import InputError
from engine.limits import Limit
from engine.running.progress import Progress, silent
from engine.storing.files import move, writing

_TIMEOUT_S = 20
_BLOCK_BYTES = 2**20
_ABSENT = (403, 404, 410)  # a storage bucket answers 403 for a file that it does not have


class AbsentError(InputError):
    """The server answered that it has no such file."""


class UnreachableError(InputError):
    """The server did not answer, failed, or broke off."""


class UnreadableError(InputError):
    """The file came whole, but is not what was wanted."""


def download(url: str, target: Path, limit: Limit, read: Callable[[Path], object], progress: Progress = silent) -> None:
    """Save `url` as `target`, if `read` raises no InputError on it. Messages give the cause, without the address."""
    trial = target.with_name(f".{secrets.token_hex(4)}.{target.name}")  # readers go by the ending
    with _network_faults():
        response = _open(url)
    try:
        with response, writing(trial) as file:
            limit.check(expected := response.length or 0)
            while True:
                with _network_faults():
                    block = response.read(_BLOCK_BYTES)
                if not block:
                    break
                limit.check(file.tell() + len(block))
                file.write(block)
                progress(file.tell() / expected if expected else 0, f"{file.tell() / 1e6:.0f} MB downloaded")
            if file.tell() < expected:
                raise UnreachableError("the download was cut short")
        try:
            read(trial)
        except InputError as error:
            raise UnreadableError(str(error).removeprefix(f"{trial.name}: ").rstrip(".")) from error
        move(trial, target)
    finally:
        trial.unlink(missing_ok=True)


def _open(url: str) -> Any:
    if not url.lower().startswith(("https://", "http://")):
        raise UnreachableError("its address does not start with https:// or http://")
    checking = urllib.request.HTTPSHandler(context=ssl.create_default_context())
    request = urllib.request.Request(url, headers={"User-Agent": f"nanoloupe/{__version__}"})
    return urllib.request.build_opener(checking, _SecureRedirects).open(request, timeout=_TIMEOUT_S)


class _SecureRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, req: Any, fp: Any, code: int, msg: str, headers: Any, newurl: str) -> Any:
        if not newurl.lower().startswith(("https://", f"{req.type}://")):
            fp.close()
            raise UnreachableError("it leads on to an address that is not an https one")
        return super().redirect_request(req, fp, code, msg, headers, newurl)


@contextmanager
def _network_faults() -> Iterator[None]:
    """Only around the network's own calls, so that a full disk is never taken for one of its faults."""
    try:
        yield
    except urllib.error.HTTPError as error:
        error.close()
        raise (AbsentError if error.code in _ABSENT else UnreachableError)(f"HTTP error {error.code}") from error
    except (OSError, http.client.HTTPException) as error:
        raise UnreachableError(str(getattr(error, "reason", None) or error)) from error
