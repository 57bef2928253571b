"""Images of a field, such as counts or labels, as ImageJ TIFF."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tifffile

from engine.smlm.rendering import Raster
from engine.storing.files import Target, to_record, writing


@dataclass(frozen=True, eq=False)
class FieldImage:
    """Whole numbers of shape (y, x) or (channel, y, x), where they lie, and what to record about them."""

    pixels: np.ndarray
    raster: Raster
    settings: Mapping[str, Any]


def write_image(image: FieldImage, target: Target) -> None:
    """Write the smallest type that ImageJ has for the values, calibrated so that it shows the field's own x and y."""
    pixels, raster = image.pixels, image.raster
    fitting = (kind for kind in (np.uint8, np.uint16) if pixels.min() >= 0 and pixels.max() <= np.iinfo(kind).max)
    metadata = {
        "axes": "CYX"[-pixels.ndim :],
        "unit": "nm",
        "xorigin": -raster.x_nm / raster.pixel_nm,
        "yorigin": -raster.y_nm / raster.pixel_nm,
        "Info": to_record({**image.settings, "raster": raster}),
    }
    with writing(target) as file:
        tifffile.imwrite(
            file,
            pixels.astype(next(fitting, np.float32)),
            imagej=True,
            resolution=(1 / raster.pixel_nm,) * 2,
            compression="zlib",
            metadata=metadata,
        )
