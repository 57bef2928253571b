"""Short keys that change whenever the content of an input, a setting or the engine's code changes."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from engine.paths import ASSETS

_ENGINE = Path(__file__).resolve().parents[1]


def fingerprint(*values: Any) -> str:
    """A hex key for plain values, arrays, tables, dataclasses of those, and files (by their content)."""
    digest = hashlib.sha256()
    for piece in _pieces(values):
        digest.update(len(piece).to_bytes(8, "little"))
        digest.update(piece)
    return digest.hexdigest()[:32]


@functools.cache
def code_digest() -> str:
    """A key for the engine's source and shipped models. What is stored under it is made again once they change."""
    sources = []
    for folder, inner, names in os.walk(_ENGINE):
        inner[:] = sorted(set(inner) - {"_app", "__pycache__"})
        sources += [Path(folder, name) for name in sorted(names) if name.endswith(".py")]
    sources += sorted(ASSETS.glob("*.safetensors"))
    return fingerprint([path.read_bytes() for path in sources])[:12]


def file_digest(path: Path) -> str:
    """SHA-256 of a file, read again only when it has been touched."""
    stat = path.stat()
    return _file_digest(path.resolve(), (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@functools.lru_cache(maxsize=1024)
def _file_digest(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _pieces(value: Any) -> Iterator[bytes | memoryview]:
    yield type(value).__name__.encode()
    if isinstance(value, bytes):
        yield value
    elif value is None or isinstance(value, str | int | float | np.generic):
        yield repr(value).encode()
    elif isinstance(value, Path):
        yield file_digest(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield f"{value.dtype}{value.shape}".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    elif isinstance(value, list | tuple | np.ndarray):
        yield str(len(value)).encode()
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, Mapping):
        yield from _pieces(sorted(value.items(), key=lambda item: repr(item[0])))
    elif dataclasses.is_dataclass(value):
        yield from _pieces([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif hasattr(value, "columns"):
        yield from _pieces([(name, value[name].to_numpy()) for name in value.columns])
    elif isinstance(value, functools.partial):
        yield from _pieces((value.func, value.args, value.keywords))
    elif callable(value) and hasattr(value, "__qualname__"):
        yield f"{value.__module__}.{value.__qualname__}".encode()
    else:
        raise TypeError(f"{type(value).__name__} has no fingerprint")
