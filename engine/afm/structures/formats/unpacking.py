"""Compressed files. They are unpacked once into the cache folder, so that frames can be read in any order."""

import bz2
import codecs
import gzip
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine import limits
from engine.errors import InputError
from engine.storing.cache import cache_folder
from engine.storing.files import writing

TRAJECTORY_BYTES = limits.Limit(16 * 2**30, "bytes in one compressed trajectory (once unpacked)")
ASSEMBLY_ENDINGS = tuple(f".pdb{number}" for number in range(1, 10))

_OPENERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open}
_BLOCK_BYTES = 2**22
_KEPT_BYTES = 2 * 2**30
# Coordinates shrink 3 to 10 times, so a file far beyond that can be refused long before it reaches the size limit.
_MOST_SHRINKAGE = 100
_ALWAYS_ALLOWED_BYTES = 2**24
_MENDED_BYTES = limits.Limit(TRAJECTORY_BYTES.most, "bytes in a trajectory whose last frame is cut short")


def ending_of(path: Path) -> str:
    """The ending that names the format, such as ".pdb" for `1ABC.PDB.gz`."""
    return (Path(path.stem) if path.suffix.lower() in _OPENERS else path).suffix.lower()


def stamp_of(path: Path) -> tuple[int, ...]:
    """Changes when the file does."""
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def unpacked_structure(path: Path) -> Path:
    plain = unpacked(path, limits.STRUCTURE_BYTES)
    limits.STRUCTURE_BYTES.check(plain.stat().st_size)
    return plain


def unpacked_text(path: Path, *, allow_cr: bool = False) -> Path:
    """As `unpacked_structure`, for a format that is plain text."""
    with (plain := unpacked_structure(path)).open("rb") as file:
        start = file.read(4096)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError("it was saved as UTF-16; save it as plain text (UTF-8).")
    if start.startswith(b"\x1f\x8b"):
        raise InputError("it is still compressed; unpack it, or add .gz to its name.")
    if not allow_cr and b"\r" in start[:-1] and b"\n" not in start:
        raise InputError("its lines end as on a classic Mac (CR); save it with Unix or Windows line endings.")
    return plain


def unpacked(path: Path, limit: limits.Limit = TRAJECTORY_BYTES) -> Path:
    """The file itself, or an unpacked copy. Ask again before each read: copies make room for newer ones."""
    if (opener := _OPENERS.get(path.suffix.lower())) is None:
        return path
    if not (copy := _place_for_copy(path)).exists():
        with opener(path) as source, writing(copy) as target:
            while block := source.read(_BLOCK_BYTES):
                target.write(block)
                limit.check(target.tell())
                if target.tell() > _ALWAYS_ALLOWED_BYTES + _MOST_SHRINKAGE * path.stat().st_size:
                    raise InputError(f"it unpacks to over the limit of {_MOST_SHRINKAGE} times its size.")
            if target.tell() == 0:
                raise InputError("the file is empty once unpacked.")
    return copy


def mended(path: Path, start: bytes, kept: range) -> Path:
    """A copy that holds `start` and then the `kept` bytes of a plain file, for a reader that refuses the original."""
    _MENDED_BYTES.check(len(kept))
    if not (copy := _place_for_copy(path)).exists():
        with path.open("rb") as source, writing(copy) as target:
            target.write(start)
            source.seek(kept.start)
            while block := source.read(min(_BLOCK_BYTES, kept.stop - source.tell())):
                target.write(block)
    return copy


def read_span(path: Path, start: int, stop: int) -> bytes:
    with unpacked(path).open("rb") as file:
        file.seek(start)
        return file.read(stop - start)


def blocks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def _place_for_copy(path: Path) -> Path:
    name = hashlib.sha256(os.fsencode(path.resolve()) + repr(stamp_of(path)).encode()).hexdigest()[:32]
    copy = cache_folder() / "unpacked" / f"{name}{ending_of(path)}"
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        _make_room(copy.parent)
    return copy


def _make_room(folder: Path) -> None:
    with suppress(OSError):  # another process is clearing up too, or is reading the file on Windows
        kept = 0
        for copy in sorted(folder.glob("[!.]*"), key=lambda copy: -copy.stat().st_mtime):
            size = copy.stat().st_size
            if kept > _KEPT_BYTES:
                copy.unlink()
            kept += size
