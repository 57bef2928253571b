"""Where Cellpose's LC1 weights are, and how to get them.

Cellpose's own downloader is not used, because it turns certificate checks off for the whole process.
"""

from pathlib import Path

from engine import limits
from engine.errors import InputError
from engine.running.progress import Progress, silent
from engine.storing.cache import cache_folder
from engine.storing.download import AbsentError, UnreachableError, UnreadableError, download

LC1_URL = "https://www.cellpose.org/models/LC1"
LICENCE_NOTE = "Cellpose's makers state a non-commercial licence for the data that LC1 was trained on."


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


def download_weights(url: str, target: Path, progress: Progress = silent) -> Path:
    """Fetch weights with the server's certificate checked, and keep them only if they fit Cellpose's network."""
    from engine.smlm.segmentation.cellpose_model import read_cellpose_weights

    if not url.lower().startswith("https://"):
        raise InputError("The weights were not downloaded, because their address is not an https one.")
    try:
        download(url, target, limits.MODEL_BYTES, read_cellpose_weights, progress)
    except (AbsentError, UnreachableError) as error:
        raise InputError(f"{url} could not be fetched ({error}); save it in a browser and choose the file.") from error
    except UnreadableError as error:
        raise InputError(f"{url}: what came back is not Cellpose's weights.") from error
    return target
