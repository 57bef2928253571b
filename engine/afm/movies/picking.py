"""Deciding, from a few frames, how to pick: the method, the particles' size, the threshold and the crop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from engine.afm.formats import Movie
from engine.afm.formats.gaps import is_margin
from engine.afm.movies.by_example import template_at
from engine.afm.movies.by_size import LEAST_SIZE, Bumps, objects_of_any_size, pick_by_size, usual_size
from engine.afm.movies.framing import crop_centre_nm, framed
from engine.afm.movies.images import blur, measured_blocks, measured_parts, no_picks, under_crop
from engine.afm.movies.lattice import lattice_spacing
from engine.afm.movies.levelling import level
from engine.afm.movies.settings import ParticleSettings
from engine.afm.movies.spikes import without_spikes
from engine.afm.stack import Stack
from engine.errors import InputError, MissingSettingError

_SURVEYED_FRAMES = 12
_SURVEYED_PIXELS = 200_000
_LEAST_BOX = 8


@dataclass(frozen=True, eq=False)
class Picker:
    """`pick` takes a levelled frame and gives rows of `PICK`. `settings` has everything that was worked out."""

    pick: Callable[[np.ndarray], np.ndarray]
    settings: ParticleSettings
    on_lattice: bool

    def pick_around(self, image: np.ndarray, missing: np.ndarray, side: int) -> np.ndarray:
        """The picks in a frame with gaps whose crops of `side` pixels were measured whole.

        A margin is only where the frame ends, so a crop may run into it, as long as the particle does not.
        """
        if is_margin(missing) and not self.on_lattice:
            side = round(side * min((self.settings.size_nm or 0) / (self.settings.box_nm or 1), 1))
        found = [no_picks()]
        for rows, columns in measured_blocks(missing):
            picks = self.pick(np.ascontiguousarray(image[rows, columns]))
            picks["x"] += columns.start
            picks["y"] += rows.start
            found.append(picks[[not under_crop(missing, pick["x"], pick["y"], side).any() for pick in picks]])
        return np.concatenate(found)


class Cleaner:
    """Levels frames and removes their spikes and scars. `spike_pixels` counts those that `clean` replaced.

    It remembers the frames that were surveyed, since a scan or a short movie is surveyed whole and then picked.
    """

    def __init__(self, settings: ParticleSettings) -> None:
        self.settings, self.spike_pixels = settings, 0
        self._surveyed: tuple[Stack, Stack, int] | None = None

    def survey(self, raw: Stack) -> Stack:
        self._surveyed = raw, *_without_faults(raw, self.settings)
        return self._surveyed[1]

    def clean(self, raw: Stack) -> Stack:
        if self._surveyed and _same_frames(raw, self._surveyed[0]):
            _, stack, pixels = self._surveyed
        else:
            stack, pixels = _without_faults(raw, self.settings)
        self.spike_pixels += pixels
        return stack


def _same_frames(a: Stack, b: Stack) -> bool:
    return a.missing is None and b.missing is None and np.array_equal(a.heights, b.heights)


def _without_faults(stack: Stack, settings: ParticleSettings) -> tuple[Stack, int]:
    stack = level(stack, settings.levelling)
    return (stack, 0) if settings.keep_spikes else without_spikes(stack)


def cleaned(stack: Stack, settings: ParticleSettings) -> Stack:
    """The frames levelled and without spikes or scars."""
    return _without_faults(stack, settings)[0]


def choose_picker(movie: Movie, usable: np.ndarray, incomplete: Sequence[int], cleaner: Cleaner) -> Picker:
    """Survey frames spread over the `usable` ones, and settle whatever the settings leave open."""
    settings, example = cleaner.settings, cleaner.settings.example
    if example is not None and settings.crop is not None:
        x_nm, y_nm = (example[:2] - crop_centre_nm(movie, settings.crop)).tolist()
        settings = replace(settings, example=example._replace(x_nm=x_nm, y_nm=y_nm))
    picker = _picker_for(framed(movie, settings), usable, incomplete, settings, cleaner)
    return replace(picker, settings=replace(picker.settings, example=example))


def _picker_for(
    movie: Movie, usable: np.ndarray, incomplete: Sequence[int], settings: ParticleSettings, cleaner: Cleaner
) -> Picker:
    pixel_nm, side = movie.pixel_nm, min(movie.shape[1:])
    size = None if settings.size_nm is None else settings.size_nm / pixel_nm
    if size is not None and not LEAST_SIZE <= size <= side:
        allowed = f"{LEAST_SIZE * pixel_nm:.3g} to {side * pixel_nm:.3g} nm"
        raise InputError(f"particles of {allowed} can be picked in these frames, not {settings.size_nm:g} nm.")
    if (settings.box_nm or 0) > 2 * max(movie.shape[1:]) * pixel_nm:
        raise InputError(f"a crop of {settings.box_nm:g} nm is far larger than the frames.")
    # Whole frames are surveyed, unless they are the exception, as an alignment's one unmoved frame is.
    whole = np.setdiff1d(usable, incomplete)
    usable = whole if len(whole) >= min(_SURVEYED_FRAMES, len(usable) / 2) else usable
    count = int(np.clip(_SURVEYED_PIXELS // np.prod(movie.shape[1:]), 1, min(_SURVEYED_FRAMES, len(usable))))
    frames = usable[((np.arange(count) + 0.5) * len(usable) / count).astype(int)]
    images = measured_parts(cleaner.survey(movie.take(frames).read()))

    width = size or usual_size(images)
    surveyed = [(image, Bumps(image, width)) for image in images] if width else []
    found = np.concatenate([no_picks(), *(bumps.picks() for _, bumps in surveyed)])
    spacing = None if settings.method == "size" else lattice_spacing(images)
    if spacing and not _evenly_scattered(images, found, spacing):
        return _on_lattice(movie, images, size or spacing, settings)
    if settings.example is not None or settings.method == "example":
        return _like_a_particle(movie, images, width, settings)
    if width is None:
        raise MissingSettingError("no particles stand clear of the noise, so their size is not known.", "size_nm")
    min_height = settings.min_height_nm or (0.25 * float(np.median(found["height"])) if len(found) else None)
    settings = _with_box(
        replace(settings, method="size", min_height_nm=min_height), width, _box(found, width), pixel_nm
    )
    return Picker(partial(pick_by_size, size=width, min_height=min_height or 0.0, surveyed=surveyed), settings, False)


def _evenly_scattered(images: Sequence[np.ndarray], found: np.ndarray, spacing: float) -> bool:
    """Whether what repeats is single particles on bare support, each of which may lie at its own angle."""
    if not 0 < len(found) < 1.3 * len(images) * images[0].size / spacing**2:
        return False
    return bool(np.mean([np.abs(blur(image, 1.5)) < 0.1 * np.median(found["height"]) for image in images]) > 0.5)


def _on_lattice(movie: Movie, images: Sequence[np.ndarray], size: float, settings: ParticleSettings) -> Picker:
    settings = _with_box(replace(settings, method="example"), size, 1.2 * size, movie.pixel_nm)
    image, x, y = _example_in_pixels(movie, images[0], settings)
    margin = box_side(settings, movie.pixel_nm) / 2
    template = template_at(image, x, y, size=size, radius=0.7 * size, margin=margin, on_lattice=True)
    template = template.averaged([image, *images])
    if settings.example is None:
        template = template.centred_on_axis(images)
    template = template.averaged(images)
    settings = replace(settings, min_likeness=settings.min_likeness or template.min_likeness)
    return Picker(replace(template, min_likeness=settings.min_likeness or 0).pick, settings, True)


def _like_a_particle(
    movie: Movie, images: Sequence[np.ndarray], width: float | None, settings: ParticleSettings
) -> Picker:
    image, x, y = _example_in_pixels(movie, images[0], settings)
    objects = pick_by_size(image, width) if width else no_picks()
    if settings.example is None:
        if not len(objects):
            raise MissingSettingError("no particle stands clear enough to serve as the example.", "example")
        objects = objects[np.argsort(objects["width"])[[len(objects) // 2]]]
    elif not len(objects := _under(objects, x, y)) and settings.size_nm is None:
        objects = _under(objects_of_any_size(image), x, y)
        width = float(objects["width"][0]) if len(objects) else width
    if width is None:
        raise MissingSettingError("the example does not stand apart, so its size is not known.", "size_nm")
    if len(objects):  # a click is seldom on the very centre
        x, y = objects["x"][0], objects["y"][0]
    box = _box(objects, width)
    template = template_at(image, x, y, size=width, radius=0.36 * box, margin=0.3 * box, on_lattice=False)
    template = template.averaged([image, *images]).averaged(images)
    settings = replace(settings, method="example", min_likeness=settings.min_likeness or template.min_likeness)
    template = replace(template, min_likeness=settings.min_likeness or 0)
    return Picker(template.pick, _with_box(settings, width, box, movie.pixel_nm), False)


def _under(objects: np.ndarray, x: float, y: float) -> np.ndarray:
    """The narrowest object at (x, y), if any."""
    objects = objects[np.hypot(objects["x"] - x, objects["y"] - y) <= objects["reach"]]
    return objects[np.argsort(objects["width"])[:1]]


def _example_in_pixels(
    movie: Movie, surveyed: np.ndarray, settings: ParticleSettings
) -> tuple[np.ndarray, float, float]:
    """The example's levelled frame and its (x, y); if there is no example, the centre of a `surveyed` image."""
    if (example := settings.example) is None:
        return surveyed, (surveyed.shape[1] - 1) / 2, (len(surveyed) - 1) / 2
    frames, rows, columns = movie.shape
    half_x, half_y = columns * movie.pixel_nm / 2, rows * movie.pixel_nm / 2
    if not (abs(example.x_nm) <= half_x and abs(example.y_nm) <= half_y and 0 <= example.frame < frames):
        if settings.crop is not None:
            raise InputError(f"the example lies outside the crop, or the frames 0 to {frames - 1}.")
        raise InputError(
            f"the example lies outside the movie, where x is within ±{half_x:.4g} nm, y within ±{half_y:.4g} nm "
            f"and the frames are 0 to {frames - 1}."
        )
    image = cleaned(movie.read(example.frame, example.frame + 1), settings).heights[0]
    return image, (example.x_nm + half_x) / movie.pixel_nm - 0.5, (example.y_nm + half_y) / movie.pixel_nm - 0.5


def _box(found: np.ndarray, width: float) -> float:
    """A side that holds the particles' feet at any angle, and some support."""
    return 2.9 * (float(np.quantile(found["reach"], 0.9)) if len(found) else 0.6 * width) + 2


def _with_box(settings: ParticleSettings, size: float, box: float, pixel_nm: float) -> ParticleSettings:
    # A side that is divisible by 4 suits the paper's autoencoder.
    return replace(settings, size_nm=size * pixel_nm, box_nm=settings.box_nm or 4 * round(box / 4) * pixel_nm)


def box_side(settings: ParticleSettings, pixel_nm: float) -> int:
    """The side of a crop in pixels."""
    return max(_LEAST_BOX, round((settings.box_nm or 0) / pixel_nm))
