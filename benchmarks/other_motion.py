"""Movies of other proteins in other kinds of motion than known_motion.py has. Most hold one state.

The returned arrays are as in known_motion.py, with the smooth coordinate in `swing_deg` whatever its unit.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from benchmarks.known_motion import FRAME_S, remembering
from benchmarks.other_states import ADK, AQPM, CLC, EF2, GLTPH, RHODOPSIN, SECYEG, Recipe, protruding_atoms
from engine.afm import Grid, Tip, scan


@dataclass(frozen=True)
class Movie:
    structure: str
    motion: str = "none"  # or hinge, twist, breathing, sheet (two hinges at once), contrast
    size: float = 1.0  # of the motion
    spread: str = "flat"  # or bell, ramp
    memory: float = 0.8
    states: int = 1
    dwell: float = 25.0  # mean frames in a state
    turning: bool = False
    noise: float = 0.03
    frames: int = 1500
    tip_nm: float = 2.0
    pixel_nm: float = 0.5
    depth_nm: float = 3.0
    fall_nm: float = np.inf  # the most that the tip falls from one pixel to the next


SETS = {
    "adk-hinge": Movie(ADK, "hinge", tip_nm=1.0, pixel_nm=0.35),
    "adk-hinge-small": Movie(ADK, "hinge", 0.25),
    "adk-hinge-shuffled": Movie(ADK, "hinge", 0.6, memory=0.0),
    "adk-hinge-slow": Movie(ADK, "hinge", spread="bell", memory=0.995),
    "adk-hinge-short": Movie(ADK, "hinge", frames=150),
    "ef2-hinge-noisy": Movie(EF2, "hinge", noise=0.3, pixel_nm=0.7, depth_nm=5),
    "ef2-twist-turning": Movie(EF2, "twist", turning=True, pixel_nm=0.7, depth_nm=5),
    "clc-twist": Movie(CLC, "twist", spread="bell", memory=0.0),
    "clc-sheet": Movie(CLC, "sheet"),
    "secyeg-sheet": Movie(SECYEG, "sheet", memory=0.0, depth_nm=3.9),
    "gltph-breathing": Movie(GLTPH, "breathing", depth_nm=2),
    "aqpm-breathing-ramp": Movie(AQPM, "breathing", spread="ramp", depth_nm=2),
    "rhodopsin-thermal": Movie(RHODOPSIN, memory=0.98, noise=0.0, depth_nm=1.5, pixel_nm=0.35),
    "clc-contrast": Movie(CLC, "contrast", spread="bell", memory=0.998),
    "noise-alone": Movie(ADK, noise=50.0, turning=True, frames=600),
    "secyeg-parachuting": Movie(SECYEG, turning=True, pixel_nm=0.4, depth_nm=3.9, fall_nm=0.5),
    "ef2-parachuting": Movie(EF2, turning=True, pixel_nm=0.7, depth_nm=5, fall_nm=0.5),
    "adk-2-parachuting": Movie(ADK, states=2, turning=True, tip_nm=1.0, pixel_nm=0.35, fall_nm=0.5),
    "clc-3-hinge": Movie(CLC, "hinge", 0.6, states=3),
    "gltph-2-contrast": Movie(GLTPH, "contrast", spread="ramp", states=2, depth_nm=2),
    "ef2-2-rarely": Movie(EF2, states=2, dwell=300, pixel_nm=0.7, depth_nm=5),
}
SIDE = 32
MOVE_NM, PATCH_NM = 1.4, 1.2


def _coordinate(movie: Movie, rng: np.random.Generator) -> np.ndarray:
    bell = remembering(rng.standard_normal(movie.frames), movie.memory)
    kinds = {"bell": bell / 2, "flat": 2 * ndtr(bell) - 1, "ramp": np.linspace(-1, 1, movie.frames)}
    return movie.size * kinds[movie.spread]


def _moved(atoms: np.ndarray, kind: str, place: np.ndarray, heading: float) -> None:
    """Bend, twist or swell atoms (frame, atom, 3) in place. Only the side that `heading` points to bends or twists."""
    xy = (atoms[..., 0] + 1j * atoms[..., 1]) * np.exp(-1j * heading)
    part = place[:, None] * (xy.real - 0.5).clip(0, 1)
    if kind == "hinge":
        bent = (xy.real - 0.5 + 1j * (atoms[..., 2] - 1)) * np.exp(0.5j * part)
        xy, atoms[..., 2] = bent.real + 0.5 + 1j * xy.imag, bent.imag + 1
    elif kind == "twist":
        xy = xy * np.exp(0.6j * part)
    elif kind == "breathing":
        xy = xy * (1 + 0.15 * place[:, None])
    xy = xy * np.exp(1j * heading)
    atoms[..., 0], atoms[..., 1] = xy.real, xy.imag


def make(name: str, seed: int) -> dict:
    movie = SETS[name]
    rng = np.random.default_rng([seed, list(SETS).index(name)])
    xyz, residue = protruding_atoms(Recipe(movie.structure, (1.0,), depth_nm=movie.depth_nm))
    xyz, residue = xyz[::3], np.unique(residue[::3], return_inverse=True)[1]
    exposed = [atom for atom in xyz[::2] if atom[2] >= xyz[np.hypot(*(xyz - atom)[:, :2].T) < 0.8, 2].max() - 0.2]
    shapes, patches = [xyz], [exposed[rng.integers(len(exposed))]]
    for _ in range(movie.states - 1):
        patches.append(exposed[cdist(exposed, patches).min(axis=1).argmax()])
        pull = np.exp(-0.5 * (np.linalg.norm(xyz - patches[-1], axis=1, keepdims=True) / PATCH_NM) ** 2)
        shapes.append(xyz + pull * [0, 0, MOVE_NM])
    steps = (rng.random(movie.frames) < 1 / movie.dwell) * rng.integers(1, max(movie.states, 2), movie.frames)
    state = np.cumsum(steps) % movie.states
    atoms = np.array(shapes, np.float32)[state]

    place, heading = _coordinate(movie, rng), rng.uniform(0, 2 * np.pi)
    _moved(atoms, "hinge" if movie.motion == "sheet" else movie.motion, place, heading)
    if movie.motion == "sheet":
        _moved(atoms, "hinge", _coordinate(movie, rng), heading + 2.5)
    centres = np.array([xyz[residue == index].mean(axis=0) for index in range(residue.max() + 1)])
    mixing = np.linalg.cholesky(np.exp(-cdist(centres, centres, "sqeuclidean") / 2) + 0.15 * np.eye(len(centres)))
    mixing = ((0.05 + 0.03 * centres[:, 2:].clip(0)) * mixing).astype(np.float32)
    memory = movie.memory if movie.motion == "none" and not movie.turning else min(movie.memory, 0.5)
    draws = remembering(rng.standard_normal((movie.frames, 3, len(centres)), np.float32), memory)
    atoms += (draws.reshape(-1, len(centres)) @ mixing.T).reshape(draws.shape).transpose(0, 2, 1)[:, residue]

    angle = (np.cumsum(rng.normal(0, 15, movie.frames)) + 180) % 360 - 180 if movie.turning else np.zeros(movie.frames)
    xy = (atoms[..., 0] + 1j * atoms[..., 1]) * np.exp(1j * np.radians(angle[:, None]))
    atoms[..., 0], atoms[..., 1] = xy.real, xy.imag
    heights = scan(atoms, np.full(len(xyz), 0.2), Tip(movie.tip_nm), Grid((SIDE, SIDE), movie.pixel_nm)).heights
    for col in range(1, SIDE):
        heights[..., col] = np.maximum(heights[..., col], heights[..., col - 1] - movie.fall_nm)
    if movie.motion == "contrast":
        heights *= 1 + 0.2 * place[:, None, None]
    heights += movie.noise * heights.max() * rng.standard_normal(heights.shape, np.float32)
    truth = {"state": state, "swing_deg": place * (movie.motion != "none"), "angle_deg": angle}
    return {"heights": heights, "pixel_nm": movie.pixel_nm, "times_s": FRAME_S * np.arange(movie.frames), **truth}
