"""Which reader a file needs. Its first bytes decide, and its name only where the format has no mark."""

from pathlib import Path

import tifffile

from engine.afm.formats import arrays, asd, bruker, gwyddion, igor, jpk, park, text, tiff
from engine.afm.formats.recording import Recording, refuse_force_data
from engine.errors import InputError

_KINDS = {
    ".asd": "a high-speed AFM movie",
    **dict.fromkeys((".jpk", ".jpk-qi-image", ".h5-jpk"), "a JPK image"),
    **dict.fromkeys((".spm", *(f".{number:03}" for number in range(1000))), "a Bruker scan"),
    ".ibw": "an Asylum scan",
    ".gwy": "a Gwyddion file",
    **dict.fromkeys((".tif", ".tiff"), "a TIFF stack"),
    **dict.fromkeys((".npy", ".npz"), "a NumPy array"),
    ".mat": "a MATLAB file",
}
STACK_SUFFIXES = frozenset(_KINDS)
FORCE_SUFFIXES = {".jpk-qi-data", ".jpk-qi-series", ".jpk-force", ".jpk-force-map", ".jpk-nt-force", ".pfc", ".ardf"}
PICKLE_SUFFIXES = {".pkl", ".pickle", ".xz"}  # AFMpy compresses its pickled stacks as .xz


def kind_of(path: Path) -> str:
    """What the file's name promises, for messages."""
    return _KINDS.get(path.suffix.lower(), "AFM images")


def open_recording(path: Path, channel: str | None, frame_axis: str | None) -> Recording:
    with path.open("rb") as file:
        start = file.read(16)
    suffix = path.suffix.lower()
    if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        with tifffile.TiffFile(path) as opened:
            is_jpk, is_park = (tag in opened.pages.first.tags for tag in (jpk.FAST_SIZE_TAG, park.MAGIC_TAG))
        if is_park:
            return park.open_park(path, channel)
        return jpk.open_jpk_scan(path, channel) if is_jpk else tiff.open_tiff(path, channel, frame_axis)
    if start.startswith(b"\x93NUMPY"):
        return arrays.open_npy(path, frame_axis)
    if start.startswith(b"PK\3\4"):
        return arrays.open_npz(path, channel, frame_axis)
    if start.startswith(b"MATLAB"):
        from engine.afm.formats.matlab import open_matlab  # HDF5 loads only for the files that need it

        return open_matlab(path, channel, frame_axis)
    if start.startswith(b"\x89HDF"):
        from engine.afm.formats.jpk_movie import open_jpk_movie

        return open_jpk_movie(path, channel)
    if start.startswith((b"\\*File list", b"\\*EC File list", b"\\*Force file")):
        return bruker.open_bruker(path, channel)
    if start.startswith(b"GWYP"):
        return gwyddion.open_gwyddion(path, channel)
    if start.startswith((b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5")) or PICKLE_SUFFIXES & {suffix}:
        raise InputError(arrays.PICKLE_REFUSAL)
    if suffix in FORCE_SUFFIXES:
        refuse_force_data("force curves")
    if suffix in text.TEXT_SUFFIXES:
        return text.open_text(path)
    if suffix == ".asd":
        return asd.open_asd(path, channel)
    if suffix == ".ibw":
        return igor.open_igor(path, channel)
    if suffix == ".mat":
        raise InputError("it is not a MATLAB file of version 5 or later; it is older, damaged or something else.")
    if suffix in _KINDS:
        raise InputError(f"it is not {_KINDS[suffix]}; it is damaged or something else.")
    raise InputError(
        "it is not a kind of AFM file that can be read "
        "(.asd, .jpk, .jpk-qi-image, .h5-jpk, .spm, .001, .ibw, .gwy, .tif, .npy, .npz, .mat, .txt)."
    )
