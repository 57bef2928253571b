"""Draw the home page's two pictures from the built-in examples: `python -m scripts.make_home_pictures`."""

import io

from PIL import Image

from engine.afm import Stack, Tip, lafm
from engine.afm.examples import example_specimen
from engine.afm.simulation import Imaging, simulate
from engine.figures.fields import field_picture, with_scale_bar
from engine.figures.height_pictures import panels_png
from engine.figures.regions import with_cells
from engine.paths import ASSETS
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.model_files import open_model
from engine.smlm.segmentation.pipeline import Segmenter
from engine.smlm.segmentation.settings import SegmentSettings
from engine.smlm.simulation import simulate_field

SIDE = 480
GAP = SIDE // 60


def afm_picture() -> Image.Image:
    stack = simulate(example_specimen("adk", frames=1000, thermal=True), Imaging(Tip(0.5), 0.3, noise_nm=0.03))
    panels = {"One frame": Stack(stack.heights[:1], stack.pixel_nm), "LAFM of 1,000": lafm(stack)}
    return Image.open(io.BytesIO(panels_png(panels, (0, float(stack.heights[0].max())), side=SIDE)))


def smlm_picture() -> Image.Image:
    field, model, settings = simulate_field(1).field, open_model(None), SegmentSettings()
    segmenter = Segmenter(field, model)
    regions = segmenter.regions(settings, segmenter.cells(settings))
    raster = Raster(12_000, 2_000, 30_000 / SIDE, (SIDE, SIDE))
    plain = field_picture(field, raster)
    sheet = Image.new("RGB", (2 * SIDE + GAP, SIDE), "white")
    for index, picture in enumerate((plain, with_cells(plain, raster, regions, range(1, regions.cells.max() + 1)))):
        sheet.paste(Image.fromarray(with_scale_bar(picture, raster)), (index * (SIDE + GAP), 0))
    return sheet


if __name__ == "__main__":
    afm_picture().save(ASSETS / "afm.png", optimize=True)
    smlm_picture().quantize(256, dither=Image.Dither.NONE).save(ASSETS / "smlm.png", optimize=True)
