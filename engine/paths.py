"""Where the app and its assets are, in a checkout and in an installed wheel, and where it can write."""

import functools
import os
import stat
import sys
import tempfile
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
APP_FOLDER = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parent
ASSETS = APP_FOLDER / "assets"


def can_write_in(folder: Path) -> bool:
    """Whether files can be made in `folder`, which is made if need be. Only trying tells, on Windows and shares."""
    probe = folder / f".probe-{os.urandom(8).hex()}"  # tempfile would retry without end on Windows
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch()
        probe.unlink()
    except OSError:
        return False
    return True


@functools.cache
def spare_folder() -> Path:
    """This user's own place among the temporary files, for when the home folder cannot be written."""
    if sys.platform == "win32":  # where each user has a temporary folder
        return Path(tempfile.gettempdir(), "nanoloupe")
    folder = Path(tempfile.gettempdir(), f"nanoloupe-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700)
    except FileExistsError:
        found = folder.lstat()
        # Cached code is run, so a folder that anyone else could have filled will not do.
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
            return Path(tempfile.mkdtemp(prefix="nanoloupe-"))
    return folder
