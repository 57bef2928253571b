"""Images for Ilastik itself, and its probability maps and multicut cells read back as a model.

Ilastik names each result after its input. An exported name ends in the field's identity, so a result finds its
field again however the table is named, and is never laid over another.
"""

import json
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import tifffile
from scipy import ndimage
from skimage.segmentation import find_boundaries

from engine.errors import InputError, reading
from engine.running.progress import Progress, silent
from engine.smlm.annotation.edits import MEMBRANE
from engine.smlm.annotation.labels import label_mask
from engine.smlm.field import Field, identity
from engine.smlm.rendering import Raster, render
from engine.smlm.segmentation.cells import is_stained
from engine.smlm.segmentation.density import density_images
from engine.smlm.segmentation.model import FULL_DEPTH_NM, PAPER_PIXEL_NM, Model, Outlines, Prediction
from engine.storing.files import Target, as_bytes, safe_name, writing
from engine.storing.hdf5 import check_dataset, member

_PROBABILITIES, _CELLS = "_Probabilities", "_Multicut Segmentation"
_SUFFIXES = (".h5", ".hdf5", ".tif", ".tiff", ".npy")
_BACKGROUND_KEPT = 0.2
_MOST_LABELS = 16


def exported_name(field: Field) -> str:
    return f"{safe_name(Path(field.source).stem)[:80]}-{identity(field)}"


def ilastik_files(field: Field, label: str = MEMBRANE) -> dict[str, bytes]:
    """TIFFs by relative path: the channels in name order on a logarithmic scale and, if it is traced, the labels.

    In those 1 is the label, 2 is a random fifth of the rest, and 0 is what Ilastik does not learn from.
    """
    raster, name = Raster.over(field, PAPER_PIXEL_NM), exported_name(field)
    logarithm = np.log2(1 + render(field, raster)[np.argsort(field.channel_names or [""])], dtype=np.float32)
    image = 255 * logarithm / logarithm.max(axis=(1, 2), keepdims=True).clip(1)
    files = {f"images/{name}.tif": as_bytes(_write_tiff, image.round())}
    if "gt_label" in field.table and (traced := label_mask(field, label)).any():
        # Only a pixel with localisations says anything about the tracing.
        kept = (raster.count(field.xy) > 0) & (np.random.default_rng(0).random(raster.shape) < _BACKGROUND_KEPT)
        labels = np.where(raster.count(field.xy[traced]) > 0, 1, 2 * kept)
        files[f"labels/{name}.tif"] = as_bytes(_write_tiff, labels[None])
    return files


def write_ilastik_zip(fields: Sequence[Field], target: Target, label: str = MEMBRANE) -> None:
    with writing(target) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {k: v for field in fields for k, v in ilastik_files(field, label).items()}.items():
            archive.writestr(name, content)


def _write_tiff(image: np.ndarray, target: Target) -> None:
    per_um = 1000 / PAPER_PIXEL_NM
    metadata = {"axes": "CYX", "unit": "um"}
    with writing(target) as file:
        tifffile.imwrite(file, image.astype(np.uint8), imagej=True, resolution=(per_um, per_um), metadata=metadata)


@dataclass(frozen=True, eq=False, kw_only=True)
class Ilastik(Model):
    """What Ilastik wrote for exported images. Its first label is taken to be the one sought."""

    method = "ilastik"
    results: tuple[Path, ...]
    name: str = "ilastik"
    pixel_nm: float = PAPER_PIXEL_NM

    def predict(self, field: Field, progress: Progress = silent) -> Prediction:
        raster, key = Raster.over(field, self.pixel_nm), identity(field)
        if not (path := self._result(key + _PROBABILITIES)):
            raise InputError(f"Ilastik's results lack {exported_name(field)}{_PROBABILITIES}; export and process it.")
        probability = _read_first_channel(path, raster.shape)
        if probability.dtype in (np.uint8, np.uint16) and probability.max() > 1:
            probability = probability / np.iinfo(probability.dtype).max
        if not ((probability >= 0) & (probability <= 1.001)).all():
            raise InputError(f"{path.name}: its values are not probabilities.")
        cells = self._result(key + _CELLS)
        outlines = _outlines(field, raster, _read_first_channel(cells, raster.shape)) if cells else None
        return Prediction(raster, probability.astype(np.float32).clip(max=1), outlines)

    def _result(self, ending: str) -> Path | None:
        return next((path for path in self.results if path.stem.endswith(ending)), None)


def open_ilastik(paths: Iterable[Path]) -> Ilastik:
    """A model from Ilastik's result files, or from folders that hold them. Of two for one field, the newer counts."""
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    results = [
        f.absolute() for f in files if f.suffix.lower() in _SUFFIXES and f.stem.endswith((_PROBABILITIES, _CELLS))
    ]
    if not any(path.stem.endswith(_PROBABILITIES) for path in results):
        raise InputError(f"There is no NAME{_PROBABILITIES}.h5 (or .tif or .npy) among Ilastik's results.")
    return Ilastik(results=tuple(sorted(results, key=lambda path: -path.stat().st_mtime)))


def _read_first_channel(path: Path, shape: tuple[int, int]) -> np.ndarray:
    with reading(path, "a result of Ilastik's"):
        if path.suffix.lower() == ".npy":
            array = np.load(path, mmap_mode="r", allow_pickle=False)
            return _first_channel(array, "", shape)
        if path.suffix.lower() in (".tif", ".tiff"):
            with tifffile.TiffFile(path) as tiff:
                _check_size(tiff.series[0].shape, shape)
                return _first_channel(tiff.series[0].asarray(), tiff.series[0].axes.lower(), shape)
        with h5py.File(path, "r") as file:
            if not isinstance(data := member(file, "exported_data"), h5py.Dataset):
                raise InputError("it lacks the dataset exported_data.")
            _check_size(data.shape, shape)
            check_dataset(data)
            tags = json.loads(data.attrs["axistags"])["axes"] if "axistags" in data.attrs else []
            return _first_channel(data, "".join(tag["key"] for tag in tags), shape)


def _check_size(found: tuple[int, ...], shape: tuple[int, int]) -> None:
    if not set(shape) <= set(found) or np.prod(found, dtype=float) > _MOST_LABELS * shape[0] * shape[1]:
        raise InputError(f"its shape is {found}, but the exported image was {shape[0]} by {shape[1]} pixels.")


def _first_channel(data: np.ndarray, axes: str, shape: tuple[int, int]) -> np.ndarray:
    _check_size(data.shape, shape)
    if data.dtype.kind not in "uif":
        raise InputError("it does not hold numbers.")
    if "y" in axes and "x" in axes:
        y, x = axes.index("y"), axes.index("x")
    else:
        y = data.shape.index(shape[0])
        x = next(axis for axis, size in enumerate(data.shape) if size == shape[1] and axis != y)
    return np.array(np.moveaxis(data[...], (y, x), (0, 1)).reshape(*shape, -1)[..., 0])


def _outlines(field: Field, raster: Raster, segments: np.ndarray) -> Outlines:
    """Multicut also numbers the space between cells, which is told by how little is stained there."""
    numbers = np.unique(segments, return_inverse=True)[1].reshape(segments.shape) + 1
    stained = is_stained(numbers, density_images(field.xy, raster)[..., 1])
    cells = (numbers * stained * (segments != 0)).astype(np.int32)
    depth = ndimage.distance_transform_edt(~find_boundaries(cells)) * (cells > 0) * raster.pixel_nm / FULL_DEPTH_NM
    return Outlines(raster, (cells > 0).astype(np.float32), depth.clip(max=1), cells)
