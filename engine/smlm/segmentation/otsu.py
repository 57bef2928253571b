"""Otsu's threshold on the logarithm of the image, as in the paper."""

from dataclasses import dataclass

import numpy as np
from skimage.filters import threshold_otsu

from engine.running.progress import Progress, silent
from engine.smlm.field import Field
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.model import PAPER_PIXEL_NM, Model, Prediction


@dataclass(frozen=True, eq=False, kw_only=True)
class Otsu(Model):
    method = "otsu"
    name: str = "otsu"
    pixel_nm: float = PAPER_PIXEL_NM

    def predict(self, field: Field, progress: Progress = silent) -> Prediction:
        raster = Raster.over(field, self.pixel_nm)
        image = np.log2(np.maximum(raster.count(field.xy), 1), dtype=np.float32)
        return Prediction(raster, (image > threshold_otsu(image)).astype(np.float32))
