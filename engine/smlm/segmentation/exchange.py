"""Cells and membranes to and from other programs, as Fiji ROIs or as a label image."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi
from scipy import ndimage

from engine import limits
from engine.errors import InputError, reading, require_positive
from engine.history import History
from engine.smlm.images import FieldImage, write_image
from engine.smlm.rendering import Bounds, Raster
from engine.smlm.segmentation.edits import CellEdit
from engine.smlm.segmentation.pipeline import Regions
from engine.smlm.segmentation.shapes import rings_of
from engine.storing.files import Target, to_record, writing

ROI_SUFFIX, LABEL_SUFFIX = ".rois.zip", ".labels.tif"

_LONGEST_SIDE = 4096  # pixels
_NEAR_ORIGIN_NM = 1000.0  # localisation error puts a few rows just below zero
_REGIONS = limits.Limit(10_000, "regions")
_ROI_BYTES = limits.Limit(2**27, "bytes of ROIs")
_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
_MOVE_TO, _LINE_TO, _CLOSE = 0, 1, 4  # Java's path segments
_NM_PER_UNIT = {"nm": 1.0, "micron": 1e3, "microns": 1e3, "um": 1e3, "µm": 1e3, "\\u00b5m": 1e3}
_MEMBRANE = "membrane-"


def export_raster(regions: Regions, extent: Bounds) -> Raster:
    """It starts at (0, 0) nm, as a camera's image does, unless the field reaches well below that."""
    left, top = (low if low < -_NEAR_ORIGIN_NM else 0.0 for low in extent[::2])
    right, bottom = max(extent[1], left), max(extent[3], top)
    pixel_nm = max(regions.raster.pixel_nm, max(right - left, bottom - top) / _LONGEST_SIDE)
    return Raster.covering((left, right, top, bottom), float(np.ceil(pixel_nm)))


def write_labels(regions: Regions, raster: Raster, history: History, target: Target) -> None:
    """An ImageJ TIFF of two channels: each pixel's cell, and the same where it is membrane."""
    cells, membrane = regions.on(raster)
    write_image(
        FieldImage(
            np.stack([cells, cells * membrane]), raster, {"channels": ["cells", "membranes"], "history": history}
        ),
        target,
    )


def write_rois(regions: Regions, raster: Raster, history: History, target: Target) -> None:
    """A set for Fiji's ROI Manager, `cell-N` and `membrane-N`, in the pixels of the label image."""
    cells, membrane = regions.on(raster)
    about = {"history": to_record({"history": history})}
    place = {"pixel_nm": raster.pixel_nm, "x_nm": raster.x_nm, "y_nm": raster.y_nm}
    # Some readers take every entry for an ROI, so the history goes among the first one's properties.
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for prefix, labels in (("cell-", cells), (_MEMBRANE, cells * membrane)):
            for number, rings in _outlines(labels):
                roi = _roi(rings, f"{prefix}{number}")
                roi.properties = place if archive.filelist else place | about
                archive.writestr(f"{roi.name}.roi", roi.tobytes())
    with writing(target) as file:
        file.write(stream.getvalue())


def _outlines(labels: np.ndarray) -> Iterator[tuple[int, list[np.ndarray]]]:
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if box:
            yield number, [ring + np.array([box[1].start, box[0].start]) for ring in rings_of(labels[box] == number)]


def _roi(rings: list[np.ndarray], name: str) -> ImagejRoi:
    if len(rings) == 1:
        return ImagejRoi.frompoints(rings[0], name=name)
    path = np.concatenate([[*np.c_[[_MOVE_TO] + [_LINE_TO] * (len(ring) - 1), ring].ravel(), _CLOSE] for ring in rings])
    (left, top), (right, bottom) = (
        extreme(np.vstack(rings), axis=0).round().astype(int).tolist() for extreme in (np.min, np.max)
    )
    box = {"left": left, "top": top, "right": right, "bottom": bottom}
    return ImagejRoi(
        roitype=ROI_TYPE.RECT, name=name, shape_roi_size=len(path), multi_coordinates=path.astype(np.float32), **box
    )


def read_regions(path: str | Path, pixel_nm: float | None = None) -> CellEdit:
    """The edit that makes these regions a field's cells, from Fiji ROIs (.roi, .zip) or a label image (.tif, .png).

    `pixel_nm` is the pixel of the image that they were drawn on, whose corner is taken as (0, 0) nm. It is needed
    unless the file states it.
    """
    path = Path(path)
    if pixel_nm is not None:
        require_positive(pixel_nm=pixel_nm)
    are_rois = path.suffix.lower() in (".roi", ".zip")
    with reading(path, "Fiji ROIs" if are_rois else "a label image"):
        shapes, stated_nm, origin = _read_rois(path) if are_rois else _read_labels(path)
        if not shapes:
            raise InputError("it holds no region with an area.")
        if not (pixel_nm := pixel_nm or stated_nm):
            raise InputError("it does not say how large its pixels are; give their size in nm.")
        if not all(np.isfinite(ring * pixel_nm + origin).all() for rings in shapes for ring in rings):
            raise ValueError("its corners are out of range")
        return CellEdit.of_shapes(
            "import", ([(ring * pixel_nm + origin).round(2) for ring in rings] for rings in shapes)
        )


_Read = tuple[list[list[np.ndarray]], float | None, np.ndarray]


def _read_rois(path: Path) -> _Read:
    if path.suffix.lower() == ".roi":
        _ROI_BYTES.check(path.stat().st_size)
        contents = [path.read_bytes()]
    else:
        with zipfile.ZipFile(path) as archive:
            # macOS adds a "._" twin of each file.
            entries = [
                e
                for e in archive.infolist()
                if e.filename.lower().endswith(".roi") and Path(e.filename).name[:2] != "._"
            ]
            _ROI_BYTES.check(sum(entry.file_size for entry in entries))
            contents = [archive.read(entry) for entry in entries]
    rois = [
        roi
        for roi in map(ImagejRoi.frombytes, contents)
        if roi.roitype in _AREAS and not roi.name.startswith(_MEMBRANE)
    ]
    _REGIONS.check(len(rois))
    shapes = ([np.asarray(ring, np.float64) for ring in roi.coordinates(multi=True) if len(ring) > 2] for roi in rois)
    place = rois[0].properties if rois else {}
    origin = np.array([place.get("x_nm", 0), place.get("y_nm", 0)], np.float64)
    return [rings for rings in shapes if rings], place.get("pixel_nm"), origin


def _read_labels(path: Path) -> _Read:
    pixel_nm, origin = None, np.zeros(2)
    if path.suffix.lower() in (".tif", ".tiff"):
        with tifffile.TiffFile(path) as file:
            page, calibration = file.pages.first, file.imagej_metadata or {}
            limits.FRAME_PIXELS.check(page.size)
            image = page.asarray()
            if per_unit := _NM_PER_UNIT.get(str(calibration.get("unit")).lower()):
                pixel_nm = per_unit / page.resolution[0]
                origin = -pixel_nm * np.array(
                    [calibration.get("xorigin", 0), calibration.get("yorigin", 0)], np.float64
                )
    else:
        with Image.open(path) as picture:
            limits.FRAME_PIXELS.check(picture.width * picture.height)
            image = np.asarray(picture)
    if image.ndim != 2 or (image < 0).any() or (image != np.round(image)).any():
        raise InputError("a label image has one whole number in each pixel, 0 for background; this is a picture.")
    values = np.unique(np.append(image, 0))
    # With one value it is a mask, and each of its pieces is a region.
    labels = ndimage.label(image, np.ones((3, 3)))[0] if len(values) == 2 else np.searchsorted(values, image)
    _REGIONS.check(labels.max())
    return [rings for _, rings in _outlines(labels)], pixel_nm, origin
