"""Real arrays in MATLAB files (.mat), with MATLAB's own order of axes.

Version 7.3 is HDF5. Versions 5 to 7 are parsed here: SciPy takes whatever memory a file declares, and damaged
ones crash it. Call these inside `errors.reading`.
"""

import math
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np

from engine.errors import InputError
from engine.storing.hdf5 import check_dataset, member, members

Shape = tuple[int, ...]

_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_CLASSES = {6: "f8", 7: "f4", 8: "i1", 9: "u1", 10: "i2", 11: "u2", 12: "i4", 13: "u4", 14: "i8", 15: "u8"}
_COMPRESSED = 15
_STRUCT, _OPAQUE = 2, 17  # classes
_LOGICAL, _COMPLEX = 0x200, 0x800  # flags
_LONGEST_HEADER = 2**20  # bytes of names or dimensions
_PIECE = 2**20  # bytes unpacked at a time
_CUT_SHORT = "it is cut short or damaged: a variable ends before its values do."


def variables(path: Path) -> dict[str, Shape | None]:
    """Every variable's name, with its shape if it is an array of real numbers. No values are read."""
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            return {
                name: found.shape[::-1] if _is_real(found) and _matlab_class(found) != "logical" else None
                for name, found in members(file).items()
            }
    shapes: dict[str, Shape | None] = {}
    for header, _ in _variables(path):  # of two with one name, the first is the one that is read
        shapes.setdefault(header.name, header.shape if header.is_real and not header.flags & _LOGICAL else None)
    return shapes


def read_array(path: Path, name: str) -> np.ndarray:
    """A variable for which `variables` gives a shape. The caller checks that shape against its limit first."""
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            check_dataset(dataset := member(file, name))
            return np.asarray(dataset[()]).T
    for header, stream in _variables(path):
        if header.name == name:
            values = _values(stream, header)
            stream.finish()
            return values
    raise InputError(f"it has no variable called {name}.")


def read_struct(path: Path, names: Sequence[str], check: Callable[[list[Shape]], None]) -> dict[str, np.ndarray]:
    """The real and logical arrays of a struct, such as `("saveloc", "loc")`; none if there is no such struct.

    Before an array is read, `check` gets its shape after those of the arrays before it, and may refuse.
    """
    if h5py.is_hdf5(path):
        return _read_hdf5_struct(path, names, check)
    arrays: dict[str, np.ndarray] = {}
    for header, stream in _variables(path):
        if header.name != names[0]:
            continue
        fields = _fields(stream, header)
        for name in names[1:]:
            inner = next((field for field in fields if field.name == name), None)
            fields = _fields(stream, inner) if inner else iter(())
        for field in fields:
            if field.is_real:
                check([*(array.shape for array in arrays.values()), field.shape])
                arrays[field.name] = _values(stream, field)
        stream.finish()
        break
    return arrays


def _read_hdf5_struct(path: Path, names: Sequence[str], check: Callable[[list[Shape]], None]) -> dict[str, np.ndarray]:
    with h5py.File(path, "r") as file:
        group = file
        for name in names:
            if not isinstance(group := member(group, name), h5py.Group):
                return {}
        datasets = {name: found for name, found in members(group).items() if _is_real(found)}
        if datasets:
            check([dataset.shape[::-1] for dataset in datasets.values()])
        for dataset in datasets.values():
            check_dataset(dataset)
        return {name: dataset[()].T for name, dataset in datasets.items()}


def _is_real(found: Any) -> bool:
    is_array = isinstance(found, h5py.Dataset) and bool(found.shape) and found.dtype.kind in "biuf"
    # Text is stored as numbers, and an empty array as its dimensions.
    return is_array and _matlab_class(found) != "char" and "MATLAB_empty" not in found.attrs


def _matlab_class(dataset: h5py.Dataset) -> str:
    name = dataset.attrs.get("MATLAB_class", "")
    return name.decode() if isinstance(name, bytes) else str(name)


class _Stream:
    """The bytes of one variable, unpacked as they are asked for, so that memory follows what is really there."""

    def __init__(self, file: IO[bytes], length: int, order: str, is_packed: bool) -> None:
        self.order, self.position = order, 0
        self._file, self._unread = file, length
        self._unpacker = zlib.decompressobj() if is_packed else None
        # What is packed starts with a tag of its own, which says how much it unpacks to.
        self._end = self.tag()[1] + self.position if is_packed else length

    def _stored(self, most: int) -> bytes:
        stored = self._file.read(min(most, self._unread))
        self._unread -= len(stored)
        return stored

    def _piece(self, most: int) -> bytes:
        if self._unpacker is None:
            return self._stored(most)
        while not self._unpacker.eof:
            packed = self._unpacker.unconsumed_tail or self._stored(_PIECE // 16)
            if (piece := self._unpacker.decompress(packed, most)) or not packed:
                return piece
        return b""

    def _pieces(self, count: int) -> Iterator[bytes]:
        end = self.position + count
        while self.position < end:
            if not (piece := self._piece(min(end - self.position, _PIECE))):
                raise InputError(_CUT_SHORT)
            self.position += len(piece)
            yield piece

    def read(self, count: int) -> bytearray:
        content = bytearray()
        for piece in self._pieces(count):
            content += piece
        return content

    def skip_to(self, position: int) -> None:
        for _ in self._pieces(position - self.position):
            pass

    def tag(self) -> tuple[int, int]:
        """The type and length of the next element. One of up to four bytes has half a tag."""
        self.skip_to(-(-self.position // 8) * 8)
        (code,) = struct.unpack(f"{self.order}I", self.read(4))
        return (code & 0xFFFF, code >> 16) if code >> 16 else (code, *struct.unpack(f"{self.order}I", self.read(4)))

    def short_element(self) -> bytearray:
        if (length := self.tag()[1]) > _LONGEST_HEADER:
            raise InputError("it is damaged: a variable's header is too long.")
        return self.read(length)

    def finish(self) -> None:
        """Unpack the rest of a packed variable, since its checksum comes last."""
        if self._unpacker is not None:
            while self.position <= self._end + 8 and (piece := self._piece(_PIECE)):
                self.position += len(piece)
            if not self._unpacker.eof:
                raise InputError("it is damaged: a variable does not unpack to its size.")


class _Header(NamedTuple):
    name: str
    flags: int
    shape: Shape

    @property
    def is_real(self) -> bool:
        return self.flags & 0xFF in _CLASSES and not self.flags & _COMPLEX


def _variables(path: Path) -> Iterator[tuple[_Header, _Stream]]:
    """Each variable's header, and its stream just after that."""
    with path.open("rb") as file:
        if (order := {b"IM": "<", b"MI": ">"}.get(file.read(128)[126:])) is None:
            raise InputError("it is not a MATLAB file of version 5 or later; it is older, damaged or something else.")
        while tag := file.read(8):
            kind, length = struct.unpack(f"{order}2I", tag)
            if (end := file.tell() + length) > path.stat().st_size:
                raise InputError(_CUT_SHORT)
            stream = _Stream(file, length, order, kind == _COMPRESSED)
            yield _header(stream), stream
            file.seek(end)


def _header(stream: _Stream) -> _Header:
    (flags,) = struct.unpack_from(f"{stream.order}I", stream.short_element())
    sides = [] if flags & 0xFF == _OPAQUE else np.frombuffer(stream.short_element(), f"{stream.order}u4").tolist()
    return _Header(stream.short_element().decode("latin-1"), flags, tuple(sides))


def _fields(stream: _Stream, header: _Header) -> Iterator[_Header]:
    """The headers of the fields of a single struct; after each, the stream is at its content."""
    if header.flags & 0xFF != _STRUCT or math.prod(header.shape) != 1:
        return
    (width,) = struct.unpack(f"{stream.order}I", stream.short_element())
    names = stream.short_element()
    for at in range(0, len(names), width or 1):
        length = stream.tag()[1]
        end = stream.position + length
        if length:
            yield _header(stream)._replace(name=names[at : at + width].partition(b"\0")[0].decode("latin-1"))
        stream.skip_to(end)


def _values(stream: _Stream, header: _Header) -> np.ndarray:
    code, length = stream.tag()
    if code not in _TYPES or length != math.prod(header.shape) * np.dtype(_TYPES[code]).itemsize:
        raise InputError("it is damaged: an array's values do not match its size.")
    values = np.frombuffer(stream.read(length), stream.order + _TYPES[code])
    return values.astype(_CLASSES[header.flags & 0xFF], copy=False).reshape(header.shape, order="F")
