"""The errors that pages and commands show as one sentence, without a traceback."""

import errno
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Faults of the machine. Others, such as a seek to an impossible place, come from what a file holds.
_NO_ACCESS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE)


class InputError(ValueError):
    """The user's file or setting cannot be used; the message says why."""


class MissingSettingError(InputError):
    """A file does not state something that the user can: a page asks for it, a command names the option.

    `setting` is the keyword argument that supplies it, such as `pixel_nm`; `choices` lists its values, if few.
    """

    def __init__(self, message: str, setting: str, choices: tuple[str, ...] = ()) -> None:
        super().__init__(message, setting, choices)
        self.setting = setting
        self.choices = choices

    def __str__(self) -> str:
        return str(self.args[0])


def printable(text: str) -> str:
    """`text` with a mark for each byte of a file's name that is not UTF-8, since those cannot be shown or stored."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def describe(error: BaseException) -> str:
    """One line for the user about an expected failure: bad input, a full disk or too little memory."""
    if isinstance(error, MemoryError):
        return "There is not enough memory for this."
    if isinstance(error, OSError) and error.strerror:
        name = f"{Path(error.filename).name}: " if error.filename else ""
        return printable(f"{name}{error.strerror}.")
    return printable(" ".join(str(error).split()))


EXPECTED_FAILURES = (InputError, OSError, MemoryError)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Start the message of any InputError raised inside with `name`, unless it does so already."""
    try:
        yield
    except InputError as error:
        if name and not str(error).startswith(name):
            error.args = (f"{name}: {error}", *error.args[1:])
        raise


def require_file(path: Path) -> None:
    """Refuse a path that is missing, a folder, an empty file or not ours to read."""
    if not path.is_file():
        raise InputError(
            f"{path.name}: {'this is a folder, not a file' if path.is_dir() else 'there is no such file'}."
        )
    if path.stat().st_size == 0:
        raise InputError(f"{path.name}: the file is empty.")
    path.open("rb").close()  # some parsers report a file that they may not open as one of another format


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong while parsing `path` into an InputError that names the file and the cause.

    `kind` completes "cannot be read as ...", for example "a TIFF stack".
    """
    with naming(path.name):
        try:
            require_file(path)
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:  # parsers raise every kind of exception on a damaged file
            first_line = next(iter(str(error).strip().splitlines()), "") or type(error).__name__
            detail = first_line.replace(str(path), path.name)[:160].rstrip(".")
            damaged = f"cannot be read as {kind}; it is damaged or something else ({detail})."
            raise InputError(_outside_cause(error, path) or damaged) from error


def _outside_cause(error: BaseException | None, path: Path) -> str:
    """Why reading failed, if not for what the file holds. Libraries wrap such causes in errors of their own."""
    while error is not None:
        number = error.errno if isinstance(error, OSError) else None
        if isinstance(error, MemoryError) or number == errno.ENOMEM:
            return "there is not enough memory to read it."
        if number in _NO_ROOM:
            return f"the cache or temporary folder has no room for a working copy ({os.strerror(number)})."
        if number in _NO_ACCESS:
            other = Path(str(getattr(error, "filename", None) or path)).name
            what = "it" if other == path.name else f"{other}, which reading it needs,"
            return f"{what} cannot be opened ({os.strerror(number)})."
        if isinstance(error, UnicodeEncodeError) and path.name in error.object:
            return "its name, or its folder's, has letters in an encoding that this reader cannot take; rename it."
        if isinstance(error, ImportError) and error.name:
            return f"reading it needs {error.name}, which cannot be loaded."
        error = error.__cause__ or error.__context__
    return ""


def require_positive(**values: float) -> None:
    """Refuse any named value that is not a finite number above zero."""
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise InputError(f"{name} must be positive and finite, got {value}.")
