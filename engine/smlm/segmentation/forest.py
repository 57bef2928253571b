"""A random forest on the kinds of features that Ilastik's pixel classification uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numba
import numpy as np

from engine.errors import InputError
from engine.running.parallel import CORES, over_cores
from engine.running.progress import Progress, silent
from engine.smlm.annotation.edits import MEMBRANE
from engine.smlm.field import Field
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.density import blur, density_images
from engine.smlm.segmentation.model import PAINT_STEP, Model, Prediction
from engine.smlm.segmentation.tiles import map_tiles
from engine.smlm.segmentation.truth import by_origin
from engine.storing.fingerprint import fingerprint

_SCALES = (0.7, 1.0, 1.6, 3.5, 5.0, 10.0)  # in pixels
FEATURES = 9 * len(_SCALES)
_REACH = 80
_TILE = 768
_TREES, _MOST_SAMPLES, _SAMPLES_PER_TREE = 48, 120_000, 6000


def _eigenvalues(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the symmetric matrices [[a, b], [b, c]]."""
    middle, spread = (a + c) / 2, np.sqrt(((a - c) / 2) ** 2 + b**2)
    return middle + spread, middle - spread


def pixel_features(densities: np.ndarray) -> np.ndarray:
    """(y, x, feature): at each scale both smoothed densities and, of the sites, the difference of Gaussians, gradient
    magnitude, Laplacian, and the eigenvalues of the Hessian and of the structure tensor."""
    counts, sites = np.log1p(densities[..., 0]), np.log1p(densities[..., 1])
    planes: list[np.ndarray] = []
    for sigma in _SCALES:
        smooth = blur(sites, sigma)
        orders = ((1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
        dx, dy, dxx, dxy, dyy = (cv2.Sobel(smooth, -1, *order, scale=0.5 ** (sum(order) == 1)) for order in orders)
        planes += [smooth, blur(counts, sigma), smooth - blur(sites, 0.66 * sigma), np.sqrt(dx**2 + dy**2), dxx + dyy]
        planes += _eigenvalues(dxx, dxy, dyy)
        planes += _eigenvalues(*(blur(product, sigma / 2) for product in (dx * dx, dx * dy, dy * dy)))
    return cv2.merge(planes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Forest(Model):
    """`weights` lists all trees' nodes: `roots`, and for each node its `feature`, its `value` (the split, or a leaf's
    probability) and its `children`, which are -1 at a leaf."""

    method = "forest"
    weights: Mapping[str, np.ndarray]

    def predict(self, field: Field, progress: Progress = silent) -> Prediction:
        raster = Raster.over(field, self.pixel_nm)
        densities = density_images(field.xy, raster)
        votes = map_tiles(lambda tile: self.classify(pixel_features(tile)), densities, _TILE, _REACH, progress)
        return Prediction(raster, votes)

    def classify(self, features: np.ndarray) -> np.ndarray:
        """The probability image for `pixel_features`."""
        rows = features.reshape(-1, FEATURES)
        votes = np.zeros(len(rows), np.float32)
        nodes = [np.array(self.weights[name]) for name in ("roots", "feature", "value", "children")]
        over_cores(lambda a, b: _vote(rows[a:b], *nodes, votes[a:b]), len(rows), chunk=2048)
        return (votes / len(nodes[0])).clip(0, 1).reshape(features.shape[:2])

    def check(self) -> None:
        # The kernel checks no bounds, and only children that follow their parent make it end.
        roots, feature, value, children = (self.weights[name] for name in ("roots", "feature", "value", "children"))
        count = len(value)
        later = (children > np.arange(count)[:, None]) & (children < count)
        if not (
            (roots.ndim, feature.shape, value.shape, children.shape) == (1, (count,), (count,), (count, 2))
            and roots.dtype == feature.dtype == children.dtype == np.int32
            and value.dtype == np.float32
            and 0 <= roots.min() <= roots.max() < count
            and 0 <= feature.min() <= feature.max() < FEATURES
            and (later.all(axis=1) | (children[:, 0] == -1)).all()
        ):
            raise ValueError("its trees are not sound")


@numba.njit(cache=True, nogil=True)
def _vote(
    rows: np.ndarray, roots: np.ndarray, feature: np.ndarray, value: np.ndarray, children: np.ndarray, out: np.ndarray
) -> None:
    for root in roots:
        for index in range(len(rows)):
            node = np.uint32(root)
            while children[node, 0] >= 0:
                node = np.uint32(children[node, np.uint32(rows[index, np.uint32(feature[node])] > value[node])])
            out[index] += value[node]


def grow_trees(features: np.ndarray, is_label: np.ndarray, seed: int = 0) -> dict[str, np.ndarray]:
    """A Forest's `weights` from (sample, feature) rows."""
    from sklearn.ensemble import RandomForestClassifier

    if is_label.all() or not is_label.any():
        raise InputError("The forest needs examples both of the label and of what is not it.")
    forest = RandomForestClassifier(
        _TREES,
        min_samples_leaf=3,
        max_depth=14,
        max_samples=min(len(features), _SAMPLES_PER_TREE),
        n_jobs=CORES,
        random_state=seed,
    )
    trees = [estimator.tree_ for estimator in forest.fit(features, is_label).estimators_]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    children = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
    children = [np.where(pairs < 0, -1, pairs + root) for pairs, root in zip(children, roots, strict=True)]
    values = [np.where(tree.children_left < 0, tree.value[:, 0, 1], tree.threshold) for tree in trees]
    return {
        "roots": roots.astype(np.int32),
        "feature": np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int32),
        "value": np.concatenate(values).astype(np.float32),
        "children": np.concatenate(children).astype(np.int32),
    }


def _features_at(densities: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Features of some pixels, given as indices into the flattened image, without holding those of all."""
    rows, columns = np.unravel_index(pixels, densities.shape[:2])
    tile_of = rows // _TILE * (densities.shape[1] // _TILE + 1) + columns // _TILE
    found = np.empty((len(pixels), FEATURES), np.float32)
    for tile in np.unique(tile_of):
        row, column = rows[tile_of == tile], columns[tile_of == tile]
        top, left = max(row.min() - _REACH, 0), max(column.min() - _REACH, 0)
        window = densities[top : row.max() + _REACH + 1, left : column.max() + _REACH + 1]
        found[tile_of == tile] = pixel_features(window)[row - top, column - left]
    return found


def learn_from_rows(
    fields: Sequence[Field], truths: Sequence[np.ndarray], pixel_nm: float, seed: int, progress: Progress = silent
) -> dict[str, np.ndarray]:
    """Trees from fully traced fields. Sampling localisations, not pixels, weighs places as the scores do."""
    rng, features, targets = np.random.default_rng(seed), [], []
    for done, (field, truth) in enumerate(zip(fields, truths, strict=True)):
        progress(0.5 * done / len(fields), f"Features of field {done + 1} of {len(fields)}")
        raster = Raster.over(field, pixel_nm)
        rows = rng.permutation(np.flatnonzero(raster.pixel_of(field.xy) >= 0))[: _MOST_SAMPLES // len(fields)]
        features.append(_features_at(density_images(field.xy, raster), raster.pixel_of(field.xy[rows])))
        targets.append(truth[rows])
    progress(0.5, "Growing trees")
    return grow_trees(np.concatenate(features), np.concatenate(targets), seed)


def learn_from_strokes(
    field: Field, raster: Raster, marked: np.ndarray, other: np.ndarray, label: str = MEMBRANE
) -> Forest:
    """A forest from two masks on `raster`: pixels painted as the label, and as anything else. The rest is unknown."""
    rng = np.random.default_rng(0)
    chosen = [rng.permutation(np.flatnonzero(mask))[:1000] for mask in (marked, other & ~marked)]
    if not all(map(len, chosen)):
        raise InputError("Paint at least one stroke on the label and one on something else.")
    features = _features_at(density_images(field.xy, raster), np.concatenate(chosen))
    weights = grow_trees(features, np.arange(len(features)) < len(chosen[0]))
    asked = {"method": Forest.method, "label": label, "pixel_nm": raster.pixel_nm}
    history = field.history.then(PAINT_STEP, {**asked, "strokes": fingerprint(marked, other)[:16]})
    return Forest(
        name="painted",
        weights=weights,
        pixel_nm=raster.pixel_nm,
        label=label,
        trained_on=by_origin([field]),
        history=history,
    )
