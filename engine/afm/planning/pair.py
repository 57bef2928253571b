"""Two shapes on one support, with nothing between them that comes only from how their files were made."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from engine.afm.bounds import require_within
from engine.afm.planning.matching import Match, with_ligands
from engine.afm.planning.shapes import SAMPLES, Shape, View
from engine.afm.planning.steps import PAIRED
from engine.afm.planning.superposition import superpose
from engine.afm.structures.placement import rest_on_support
from engine.afm.structures.preparation import MOTIONS_NM, Preparation, require_seed
from engine.afm.structures.radii import radii_of
from engine.afm.structures.residues import is_coarse_grained
from engine.afm.structures.specimen import HELD_POSITIONS
from engine.afm.structures.thermal import ThermalMotion
from engine.errors import InputError
from engine.history import History
from engine.running.blas import blas_threads
from engine.storing.fingerprint import fingerprint
from engine.wording import counted

OWN_MOTION_FRAMES = 100  # a stretch this long shows its own thermal motion, and none is added
_HYDROGENS = ("H", "D")
_PROTONATED_SHARE = 0.05  # files that differ by more in their share of hydrogens were not protonated alike
_REACH_SPREADS = 4.0  # times its root-mean-square motion: an atom deeper under the support never comes up


@dataclass(frozen=True, eq=False)
class Pair:
    """Made by `pair_of`. `notes` say what was decided, and `warnings` what deserves a second look."""

    shapes: tuple[Shape, Shape]
    motions: tuple[ThermalMotion | None, ThermalMotion | None]
    history: History
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    seed: int = 0
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3), repr=False)  # of the motions, into this view

    def __post_init__(self) -> None:
        for shape in self.shapes:
            if shape.support != "flat" and not (shape.positions[:, :, 2] > 0).any():
                raise InputError(f"No atom of {shape.name} stands above the support, so there is nothing to scan.")

    @property
    def name(self) -> str:
        return " against ".join(shape.name for shape in self.shapes)

    @property
    def legend(self) -> str:
        return f"A is {self.shapes[0].name}, and B is {self.shapes[1].name}."

    @cached_property
    def key(self) -> str:
        content = [(shape.positions, shape.radii, shape.support) for shape in self.shapes]
        return fingerprint(content, self.motions, self.seed, self.rotation)

    @property
    def rigid(self) -> bool:
        return self.motions == (None, None) and all(len(shape.positions) == 1 for shape in self.shapes)

    @property
    def views(self) -> tuple[View, ...]:
        return self.shapes[0].views

    def seen_from(self, view: View) -> "Pair":
        rotation = view.rotation
        a, b = (shape.moved(rotation, np.array([0, 0, view.lift_nm])) for shape in self.shapes)
        return replace(self, shapes=(a, b), rotation=rotation @ self.rotation)

    def reachable(self, which: int) -> np.ndarray:
        """The atoms of A (0) or B (1) that `frames` gives: all that may ever stand above the support."""
        shape, motion = self.shapes[which], self.motions[which]
        rise_nm = _REACH_SPREADS * motion.fluctuations_nm() if motion else 0.0
        return np.flatnonzero((shape.positions[:, :, 2].max(axis=0) + rise_nm > 0) | (shape.support == "flat"))

    def frames(self, which: int, numbers: range) -> tuple[np.ndarray, np.ndarray]:
        """Positions and radii of A (0) or B (1) in thermal motion. Each number gives a draw of its own.

        The first `SAMPLES` numbers run through the first half of a trajectory, and the next through the second, so an
        observer that is fitted to the one has not seen the neighbours in time of the other.
        """
        shape, motion, atoms = self.shapes[which], self.motions[which], self.reachable(which)
        HELD_POSITIONS.check(len(numbers) * len(atoms))
        count, (late, place) = len(shape.positions), np.divmod(np.array(numbers) % (2 * SAMPLES), SAMPLES)
        half = max(1, count // 2)
        base_of = late * (count - half) + place * half // SAMPLES
        bases, radii = shape.positions.take(atoms, axis=1), shape.radii[atoms]
        if motion is None:
            positions = bases[base_of]
        else:
            own = replace(motion, jitter=motion.jitter[atoms], residues=motion.residues[atoms])
            positions = own.shake(bases, base_of, np.tile(self.rotation, (count, 1, 1)), numbers)
        if shape.support == "flat":
            rest_on_support(positions, radii)
        return positions, radii


def pair_of(
    a: Shape, b: Shape, *, motion_nm: float = Preparation.motion_nm, common_only: bool = False, seed: int = 0
) -> Pair:
    """Superpose B on A's rigid core, and stand both on A's support.

    `motion_nm` is the thermal motion that is sampled around a structure or a short stretch; 0 leaves them rigid. With
    `common_only`, residues that only one of them has are left out.
    """
    if motion_nm != 0:
        require_within("The thermal motion, unless it is 0,", motion_nm, *MOTIONS_NM, "nm")
    require_seed(seed)
    histories = a.history, b.history
    a, b, evened = _modelled_alike(a, b)
    if b.support == "flat" != a.support:  # its frames were each lowered onto a support that it will not have
        b = replace(b, positions=b.positions - b.positions.mean(axis=1, keepdims=True))
    fit = superpose(a, b)
    b = replace(b.moved(fit.rotation, fit.shift), support=a.support, membrane_nm=a.membrane_nm)
    match = with_ligands(a, b, fit.match)
    unmatched = [_unmatched(shape, nodes) for shape, nodes in zip((a, b), match, strict=True)]
    extra = [len(np.unique(_residues(shape)[mask])) for shape, mask in zip((a, b), unmatched, strict=True)]
    if common_only:
        a, b = a.take(~unmatched[0]), b.take(~unmatched[1])
        match = Match(*(np.cumsum(~mask)[nodes] - 1 for mask, nodes in zip(unmatched, match, strict=True)))
    shaken = bool(motion_nm) and min(len(a.positions), len(b.positions)) < OWN_MOTION_FRAMES
    motions = _coupled_motions(a, b, match, motion_nm, seed) if shaken else (None, None)
    found: dict[str, Any] = {
        "matched": len(fit.apart_nm),
        "core": int(fit.core.sum()),
        "core_rmsd_nm": round(float(np.sqrt(np.mean(fit.apart_nm[fit.core] ** 2))), 3),
        "furthest_nm": round(float(fit.apart_nm.max()), 2),
        "unmatched": extra,
        "heavy_atoms_only": evened,
        "shaken": shaken,
    }
    asked = {"motion_nm": motion_nm, "common_only": common_only, "seed": seed}
    warnings = () if common_only else _on_unmatched(extra)
    history = History.of(PAIRED, histories, asked, notes=warnings, **found)
    return Pair((a, b), motions, history, _notes(found, motion_nm), warnings, seed)


def _modelled_alike(a: Shape, b: Shape) -> tuple[Shape, Shape, bool]:
    """Hydrogens, or a force field's radii, in only one file would be a difference that no sample has."""
    assert a.atoms is not None and b.atoms is not None
    if is_coarse_grained(a.atoms) != is_coarse_grained(b.atoms):
        raise InputError(
            f"One of {a.name} and {b.name} is coarse-grained and the other is not. Their images would differ by the "
            "kind of model, whatever their shapes; give two of one kind."
        )
    heavy = [~np.isin(atoms.elements, _HYDROGENS) for atoms in (a.atoms, b.atoms)]
    typed = [(atoms.force_field_types == "NH1").any() for atoms in (a.atoms, b.atoms)]
    if abs(heavy[0].mean() - heavy[1].mean()) < _PROTONATED_SHARE and typed[0] == typed[1]:
        return a, b, False
    return _with_elements_radii(a.take(heavy[0])), _with_elements_radii(b.take(heavy[1])), True


def _with_elements_radii(shape: Shape) -> Shape:
    assert shape.atoms is not None
    untyped = replace(shape.atoms, force_field_types=np.full(len(shape.radii), ""))
    return replace(shape, radii=radii_of(untyped, shape.kinds, np.ones(len(untyped), bool)).values_nm)


def _residues(shape: Shape) -> np.ndarray:
    assert shape.atoms is not None
    return shape.atoms.residues


def _unmatched(shape: Shape, nodes: np.ndarray) -> np.ndarray:
    return ~np.isin(_residues(shape), _residues(shape)[nodes])


def _coupled_motions(
    a: Shape, b: Shape, match: Match, motion_nm: float, seed: int
) -> tuple[ThermalMotion | None, ThermalMotion | None]:
    """Each shape's own thermal motion, but driven by the same random numbers as far as the two are alike.

    That changes neither's distribution. It keeps the luck of a finite sample from passing for a difference.
    """
    first, second = a.thermal_motion(motion_nm, seed), b.thermal_motion(motion_nm, seed)
    count_a, count_b = (motion.modes.shape[1] // 3 for motion in (first, second))
    slot = np.full(count_b, -1)  # of each of B's residues, among A's and then its own
    slot[second.residues[match.b]] = first.residues[match.a]
    slot[slot < 0] = count_a + np.arange((slot < 0).sum())
    modes = np.zeros((2, max(len(first.modes), len(second.modes), 1), max(count_a, slot.max() + 1), 3), np.float32)
    modes[0, : len(first.modes), :count_a] = first.modes.reshape(-1, count_a, 3)
    modes[1][: len(second.modes), slot] = second.modes.reshape(-1, count_b, 3)
    modes_a, modes_b = modes.reshape(2, modes.shape[1], -1)
    with blas_threads(1):
        left, _, right = np.linalg.svd(modes_a.astype(float) @ modes_b.T)
        nearest = (left @ right @ modes_b).astype(np.float32)
    own = (
        replace(first, modes=modes_a),
        replace(second, modes=nearest, residues=slot[second.residues].astype(np.uint32)),
    )
    return (
        own[0] if len(a.positions) < OWN_MOTION_FRAMES else None,
        own[1] if len(b.positions) < OWN_MOTION_FRAMES else None,
    )


def _on_unmatched(extra: list[int]) -> tuple[str, ...]:
    parts = [
        f"{own} has {counted(count, 'residue')} with no partner in {other}"
        for own, other, count in zip("AB", "BA", extra, strict=True)
        if count
    ]
    advice = "If they are only missing from a file, and not from the sample, compare the common residues alone."
    return (f"{', and '.join(parts)}. They are scanned, and count as a difference. {advice}",) if parts else ()


def _notes(found: dict[str, Any], motion_nm: float) -> tuple[str, ...]:
    common = counted(found["matched"], "common residue")
    notes = [
        f"B is superposed on A by a rigid core of {found['core']:,} of their {common} (RMSD "
        f"{found['core_rmsd_nm']:.2f} nm); the furthest is {found['furthest_nm']:g} nm from its partner."
    ]
    if found["heavy_atoms_only"]:
        notes.append("The files differ in hydrogens or radii, so both are scanned as heavy atoms with the same radii.")
    if found["shaken"]:
        notes.append(f"Thermal motion of {motion_nm:g} nm comes from an elastic network, which only approximates it.")
    return tuple(notes)
