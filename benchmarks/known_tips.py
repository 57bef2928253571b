"""Movies of several proteins under known tips: sound, double, parachuting, or changing part-way.

A second apex is a second scan of the shifted atoms, so its offset need not be a whole number of pixels.
"""

from typing import Any, NamedTuple

import numpy as np

from benchmarks.other_states import ADK, AQPM, CLC, EF2, GLTPH, SECYEG, Recipe, protruding_atoms
from engine.afm import Grid, Stack, Tip, scan


class KnownTip(NamedTuple):
    radius_nm: float = 2.0
    apex: tuple[float, float, float] | None = None  # x and y of its image, and depth, in nm
    fall_nm: float = 0.0  # the most that it falls in a pixel; negative when scanning towards lower x


class Case(NamedTuple):
    structure: str
    tips: tuple[KnownTip, ...] = (KnownTip(),)  # each takes about an equal share of the movie
    pose: str = "walk"  # fixed, wander (shifts only), wobble (within about 20 degrees), walk, or any
    motion: str = "none"  # none, switching (two states), once (a single switch) or ramp
    pixel_nm: float = 0.5
    side: int = 44
    depth_nm: float = 3.5
    noise: float = 0.03
    frames: int = 400
    dimer_nm: float = 0.0  # a second copy of the molecule lies this far away, and moves by itself


SOUND, SHARP, BLUNT = KnownTip(), KnownTip(1.0), KnownTip(5.0)
DOUBLE, WIDE = KnownTip(2.0, (1.7, -1.1, 0.25)), KnownTip(1.5, (-2.35, 3.3, 0.9))
_EF2: dict[str, Any] = {"pixel_nm": 0.8, "side": 36, "depth_nm": 5.0}
CASES = {
    "adk-fixed": Case(ADK, pose="fixed"),
    "adk-wander-switching": Case(ADK, pose="wander", motion="switching"),
    "adk-once": Case(ADK, pose="fixed", motion="once"),
    "adk-ramp": Case(ADK, pose="fixed", motion="ramp"),
    "secyeg-once-turning": Case(SECYEG, motion="once"),
    "clc-once": Case(CLC, pose="wander", motion="once"),
    "clc-turning": Case(CLC, motion="switching"),
    "clc-wobble": Case(CLC, pose="wobble"),
    "ef2-short-walk": Case(EF2, frames=60, **_EF2),
    "ef2-noisy": Case(EF2, pose="any", noise=0.2, **_EF2),
    "gltph-wobble": Case(GLTPH, pose="wobble", depth_nm=2.0),
    "aqpm-any": Case(AQPM, (SHARP,), pose="any", depth_nm=2.0, noise=0.0),
    "dimer-fixed": Case(ADK, pose="fixed", dimer_nm=5.0),
    "dimer-wander": Case(ADK, pose="wander", motion="switching", dimer_nm=4.0),
    "dimer-wobble": Case(ADK, pose="wobble", dimer_nm=5.0),
    "dimer-turning": Case(ADK, dimer_nm=5.0),
    "adk-double": Case(ADK, (DOUBLE,), motion="switching"),
    "adk-wide": Case(ADK, (WIDE,), pose="any", motion="switching"),
    "clc-double": Case(CLC, (KnownTip(2.0, (0.6, 2.9, 0.0)),), motion="switching"),
    "ef2-wide": Case(EF2, (WIDE,), pose="any", noise=0.06, **_EF2),
    "secyeg-wide-noisy": Case(SECYEG, (WIDE,), noise=0.12),
    "gltph-double": Case(GLTPH, (KnownTip(1.0, (2.2, 0.7, 0.2)),), depth_nm=2.0),
    "adk-double-fixed": Case(ADK, (WIDE,), pose="fixed"),
    "adk-parachute": Case(ADK, (KnownTip(fall_nm=0.4),), motion="switching"),
    "ef2-parachute-left": Case(EF2, (KnownTip(fall_nm=-0.8),), pose="any", **_EF2),
    "secyeg-parachute": Case(SECYEG, (KnownTip(fall_nm=0.5),), pixel_nm=0.4, side=32),
    "secyeg-parachute-fixed": Case(SECYEG, (KnownTip(fall_nm=0.5),), pose="fixed", pixel_nm=0.4, side=32),
    "adk-to-double": Case(ADK, (SOUND, DOUBLE), motion="switching"),
    "ef2-from-wide": Case(EF2, (WIDE, KnownTip(1.5)), pose="any", **_EF2),
    "clc-to-double-fixed": Case(CLC, (SOUND, DOUBLE), pose="fixed", motion="switching"),
    "secyeg-to-blunt": Case(SECYEG, (SOUND, BLUNT), motion="switching"),
    "adk-to-blunt-fixed": Case(ADK, (SHARP, KnownTip(2.5)), pose="wander"),
    "secyeg-double-and-back": Case(SECYEG, (SOUND, DOUBLE, SOUND), frames=600),
    "adk-to-parachute": Case(ADK, (SOUND, KnownTip(fall_nm=0.4))),
}
_MOVE_NM, _PATCH_NM, _DWELL, _THERMAL_NM = 1.3, 1.2, 20, 0.08


def make(case: Case, seed: int) -> tuple[Stack, dict[str, np.ndarray]]:
    """The movie, and for each frame its `state`, `angle_deg` and `tip`."""
    rng, frames = np.random.default_rng(seed), case.frames
    xyz = protruding_atoms(Recipe(case.structure, (1.0,), depth_nm=case.depth_nm))[0][::2]
    xyz = xyz.astype(np.float32)
    high = np.flatnonzero(xyz[:, 2] > np.quantile(xyz[:, 2], 0.9))
    move = np.array([*rng.normal(0, 0.7, 2), rng.choice([-1.0, 1.0])])
    pull = np.exp(-0.5 * (np.linalg.norm(xyz - xyz[rng.choice(high)], axis=1, keepdims=True) / _PATCH_NM) ** 2)
    state = {
        "none": np.zeros(frames),
        "switching": np.cumsum(rng.random(frames) < 1 / _DWELL) % 2,
        "once": np.arange(frames) > rng.uniform(0.3, 0.7) * frames,
        "ramp": np.linspace(0, 1.5, frames),
    }[case.motion].astype(np.float32)

    def molecule() -> np.ndarray:
        waves = np.cos(xyz @ rng.normal(0, 1, (3, 24)) + rng.uniform(0, 7, 24)).astype(np.float32)
        thermal = waves @ rng.normal(0, _THERMAL_NM / 12**0.5, (frames, 24, 3)).astype(np.float32)
        return xyz + thermal + state[:, None, None] * (pull * move * _MOVE_NM / np.linalg.norm(move)).astype(np.float32)

    half = np.array([0.4, 0.3, 0], np.float32) * case.dimer_nm
    atoms = np.concatenate([molecule() - half, molecule() + half], axis=1) if case.dimer_nm else molecule()
    steps = rng.standard_normal(frames)
    angle = {"wobble": 12 * steps, "walk": np.cumsum(15 * steps), "any": 1000 * steps}.get(case.pose, 0 * steps)
    shift = rng.normal(0, 0.5, (frames, 2)) * (case.pose != "fixed")
    xy = (atoms[..., 0] + 1j * atoms[..., 1]) * np.exp(1j * np.radians(angle[:, None]))
    atoms[..., 0], atoms[..., 1] = xy.real + shift[:, :1], xy.imag + shift[:, 1:]

    starts = (np.arange(1, len(case.tips)) + rng.uniform(-0.25, 0.25, len(case.tips) - 1)) * frames / len(case.tips)
    which = np.searchsorted(starts, np.arange(frames))
    grid = Grid((case.side, case.side), case.pixel_nm)
    heights = np.concatenate([_scanned(atoms[which == at], tip, grid) for at, tip in enumerate(case.tips)])
    heights += rng.normal(0, case.noise * heights.max(), heights.shape).astype(np.float32)
    return Stack(heights, case.pixel_nm), {"state": state, "angle_deg": angle, "tip": which}


def _scanned(atoms: np.ndarray, tip: KnownTip, grid: Grid) -> np.ndarray:
    radii = np.full(atoms.shape[1], 0.2)
    heights = scan(atoms, radii, Tip(tip.radius_nm), grid).heights.copy()
    if tip.apex:
        ghost = scan(atoms + np.array([*tip.apex[:2], 0], np.float32), radii, Tip(tip.radius_nm), grid).heights
        heights = np.maximum(heights, ghost - np.float32(tip.apex[2]))
    along = heights if tip.fall_nm > 0 else heights[..., ::-1]
    for col in range(1, grid.shape[1] if tip.fall_nm else 0):
        along[..., col] = np.maximum(along[..., col], along[..., col - 1] - abs(tip.fall_nm))
    return heights
