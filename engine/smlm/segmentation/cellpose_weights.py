"""Where Cellpose's LC1 weights are, and how to get them.

Cellpose's own downloader is not used, because it turns certificate checks off for the whole process.
"""

import http.client
import ssl
import urllib.request
from pathlib import Path
from typing import Any

from engine import limits
from engine.errors import InputError
from engine.running.progress import Progress, silent
from engine.storing.cache import cache_folder
from engine.storing.files import writing

LC1_URL = "https://www.cellpose.org/models/LC1"
LICENCE_NOTE = "Cellpose's makers state a non-commercial licence for the data that LC1 was trained on."
_TIMEOUT_S = 30


def lc1_path() -> Path:
    return cache_folder() / "cellpose" / "LC1"


def find_weights(chosen: Path | None) -> Path:
    """The user's file, or else the downloaded LC1."""
    if chosen is None and not lc1_path().is_file():
        raise InputError(
            f"Cellpose needs its LC1 weights: save {LC1_URL} and choose that file (--weights FILE), "
            "or let Nanoloupe download it (--download-lc1)."
        )
    return chosen or lc1_path()


class _SecureRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, req: Any, fp: Any, code: int, msg: str, headers: Any, newurl: str) -> Any:
        _require_https(newurl)
        return super().redirect_request(req, fp, code, msg, headers, newurl)


def _require_https(url: str) -> None:
    if not url.lower().startswith("https://"):
        raise InputError("The weights were not downloaded, because their address is not an https one.")


def download_weights(url: str, target: Path, progress: Progress = silent) -> Path:
    """Fetch weights with the server's certificate checked, and keep them only if they fit Cellpose's network."""
    from engine.smlm.segmentation.cellpose_model import read_cellpose_weights

    _require_https(url)
    checking = urllib.request.HTTPSHandler(context=ssl.create_default_context())
    opener = urllib.request.build_opener(checking, _SecureRedirects)
    try:
        response = opener.open(url, timeout=_TIMEOUT_S)
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise InputError(f"{url} could not be fetched ({cause}); save it in a browser and choose the file.") from error
    with response, writing(target) as file:
        expected = int(response.headers.get("Content-Length") or 0)
        limits.MODEL_BYTES.check(expected)
        while piece := response.read(2**20):
            file.write(piece)
            limits.MODEL_BYTES.check(file.tell())
            progress(file.tell() / expected if expected else 0, f"{file.tell() / 1e6:.0f} MB downloaded")
        if file.tell() < expected:
            raise InputError(f"{url}: the download was cut short; try again.")
        file.flush()
        try:
            read_cellpose_weights(Path(file.name))
        except InputError as error:
            raise InputError(f"{url}: what came back is not Cellpose's weights.") from error
    return target
