"""Thermal motion for a structure that has no trajectory: an elastic network's softest modes, plus local jitter.

Residues are joined by springs that weaken with distance. Runs of residues move as rigid blocks, which keeps the
eigenproblem small whatever the molecule's size. The stiffer modes that this leaves out are stood in for by moving each
residue at random, further where it is loosely packed, and its side chain further than its backbone.
"""

from dataclasses import dataclass

import numba
import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.spatial import KDTree

from engine.afm.offload import namespace
from engine.afm.structures.atoms import Atoms
from engine.running.blas import blas_threads
from engine.running.parallel import over_cores

_CUTOFF_NM = 1.5
_NEAREST_NM = 0.38  # springs are no stiffer than between neighbours along a chain
_PACKED_NM = 0.6  # neighbours beyond this hold a residue ever less
_MOST_BLOCKS = 100
_FREEDOMS = 6  # of a rigid block
_MANY_SPRINGS = 500_000  # below this, sparse products take less time than compiling a kernel does
_MODES = 40
_LOCAL_SHARE = 0.35  # of the median residue's variance
_MEMBRANE_GRIP = 0.02  # of a median residue's own stiffness
_MOST_SWAY = 5.0  # times the median residue's; a loose end would otherwise swing without bound
_SIDE_CHAIN_NM = 0.4  # an atom this far from its backbone jitters twice as far
_FRAMES_PER_SEED = 8
_WORTH_A_THREAD = 2**17  # random numbers


@dataclass(frozen=True, eq=False)
class ThermalMotion:
    """Displacements in nm for one standard deviation of each random number."""

    modes: np.ndarray  # (mode, residue * 3)
    jitter: np.ndarray  # (atom,)
    residues: np.ndarray  # (atom,)
    seed: int

    def fluctuations_nm(self) -> np.ndarray:
        """Each atom's root-mean-square displacement."""
        collective = (self.modes**2).sum(axis=0).reshape(-1, 3).sum(axis=1)
        return np.sqrt(collective[self.residues] + 3 * self.jitter**2)

    def whole_draws(self, frames: int) -> int:
        """About so many frames, in a run that wastes none of the random numbers drawn for it."""
        return max(1, frames // _FRAMES_PER_SEED) * _FRAMES_PER_SEED

    def shake(self, bases: np.ndarray, base_of: np.ndarray, turns: np.ndarray, frames: range) -> np.ndarray:
        """Frame `frames[i]` is `bases[base_of[i]]` displaced, the modes being turned by `turns[base_of[i]]`.

        A frame's motion depends only on the seed and its number, however the frames are split into chunks. With
        `bases` on a GPU they are displaced there; the random numbers are the host's, so a seed gives the same motion.
        """
        xp, (count, width) = namespace(bases), self.modes.shape
        draws = xp.asarray(self._draws(frames))
        wanted = slice(frames.start % _FRAMES_PER_SEED, frames.start % _FRAMES_PER_SEED + len(frames))
        sway = (draws[:, :, :count] @ xp.asarray(self.modes)).reshape(-1, width // 3, 3)[wanted]
        sway = sway @ xp.asarray(turns[base_of].transpose(0, 2, 1).astype(np.float32))
        local = xp.ascontiguousarray(draws.reshape(-1, count + width)[wanted, count:]).reshape(sway.shape)
        if xp is not np:
            residues, jitter = xp.asarray(self.residues, np.intp), xp.asarray(self.jitter[:, None])
            return bases[base_of] + sway.take(residues, axis=1) + jitter * local.take(residues, axis=1)
        out = np.empty((len(frames), *bases.shape[1:]), np.float32)
        _displace(bases, base_of, self.residues, sway, local, self.jitter, out)
        return out

    def _draws(self, frames: range) -> np.ndarray:
        """(seed, frame, number) for all the seeds that these frames touch: the modes' numbers, then the residues'."""
        seeds = range(frames.start // _FRAMES_PER_SEED, (frames.stop - 1) // _FRAMES_PER_SEED + 1)
        draws = np.empty((len(seeds), _FRAMES_PER_SEED, sum(self.modes.shape)), np.float32)

        def draw(start: int, stop: int) -> None:
            for at in range(start, stop):
                np.random.default_rng([self.seed, seeds[at]]).standard_normal(dtype=np.float32, out=draws[at])

        over_cores(draw, len(seeds), chunk=max(1, _WORTH_A_THREAD // draws[0].size))
        return draws


def thermal_motion(
    atoms: Atoms, positions: np.ndarray, backbone: np.ndarray, in_membrane: np.ndarray, motion_nm: float, seed: int
) -> ThermalMotion:
    """The motion of atoms at these positions, given masks of the backbone and of what the membrane holds."""
    nodes = atoms.residue_starts.copy()
    nodes[atoms.residues[backbone]] = np.flatnonzero(backbone)
    points = positions[nodes].astype(float)
    pairs = KDTree(points).query_pairs(_CUTOFF_NM, output_type="ndarray")
    bonds = points.take(pairs[:, 1], axis=0) - points.take(pairs[:, 0], axis=0)
    lengths = np.maximum(np.linalg.norm(bonds, axis=1), 1e-6)
    springs = np.maximum(lengths / _NEAREST_NM, 1) ** -2
    stiffness = np.bincount(pairs.ravel(), np.repeat(springs, 2), len(points)) + 1e-3
    grip = _MEMBRANE_GRIP * np.median(stiffness) * in_membrane[nodes]

    with blas_threads(1):  # on a busy machine its threads make this small problem ten times slower
        modes = softest_modes(points, pairs, bonds * (np.sqrt(springs) / lengths)[:, None], grip)
    sway = np.sqrt((modes**2).sum(axis=(0, 2)))
    typical = max(float(np.median(sway)), 1e-9)
    modes *= (motion_nm * np.sqrt(1 - _LOCAL_SHARE) / np.maximum(typical, sway / _MOST_SWAY))[:, None]

    packing = np.bincount(pairs.ravel(), np.repeat(np.maximum(lengths / _PACKED_NM, 1) ** -2, 2), len(points)) + 1e-3
    looseness = np.minimum(np.median(packing) / packing, _MOST_SWAY / 2)
    reach = np.linalg.norm(positions - points[atoms.residues], axis=1)
    jitter = (
        motion_nm * np.sqrt(_LOCAL_SHARE / 3) * looseness[atoms.residues] * np.minimum(1 + reach / _SIDE_CHAIN_NM, 2.5)
    )
    flat_modes = modes.reshape(len(modes), 3 * len(points)).astype(np.float32)
    return ThermalMotion(flat_modes, jitter.astype(np.float32), atoms.residues.astype(np.uint32), seed)


def softest_modes(points: np.ndarray, pairs: np.ndarray, pulls: np.ndarray, grip: np.ndarray) -> np.ndarray:
    """(mode, residue, 3) displacements, each scaled to its share of thermal energy."""
    blocks = _rigid_blocks(points)
    basis = scipy.sparse.csr_array(scipy.sparse.block_diag(blocks))
    if len(pairs) < _MANY_SPRINGS:
        reduced = (basis.T @ _hessian(pairs, pulls, grip) @ basis).toarray()
    else:
        reduced = _reduced_hessian(pairs, pulls, grip, blocks)
    values, vectors = scipy.linalg.eigh(reduced, subset_by_index=(0, min(_MODES + 6, len(reduced)) - 1))
    elastic = values > 1e-9 * max(reduced.trace() / len(reduced), 1e-3)  # not the free drift of whole molecules
    modes = (basis @ (vectors[:, elastic] / np.sqrt(values[elastic]))).T
    # A solver's signs follow its rounding, so a seed would give other frames on another machine.
    modes *= np.copysign(1, modes @ np.random.default_rng(0).standard_normal(modes.shape[1]))[:, None]
    return modes.reshape(len(modes), len(points), 3)


def _hessian(pairs: np.ndarray, pulls: np.ndarray, grip: np.ndarray) -> scipy.sparse.sparray:
    columns = (3 * pairs[:, :, None] + np.arange(3)).ravel()
    stretches = scipy.sparse.csr_array(
        (np.hstack([-pulls, pulls]).ravel(), columns, np.arange(0, len(columns) + 1, 6)),
        shape=(len(pairs), 3 * len(grip)),
    )
    return stretches.T @ stretches + scipy.sparse.diags_array(np.repeat(grip, 3))


def _reduced_hessian(pairs: np.ndarray, pulls: np.ndarray, grip: np.ndarray, blocks: list[np.ndarray]) -> np.ndarray:
    """That of the blocks' motions, without the whole one, which takes gigabytes for a million atoms."""
    padded = np.concatenate([np.pad(block, ((0, 0), (0, _FREEDOMS - block.shape[1]))) for block in blocks])
    block_of = np.repeat(np.arange(len(blocks)), [len(block) // 3 for block in blocks])
    hessian = _block_hessian(pairs, pulls, grip, block_of, padded.reshape(-1, 3, _FREEDOMS))
    used = np.concatenate([np.arange(_FREEDOMS) < block.shape[1] for block in blocks])
    return hessian.transpose(0, 2, 1, 3).reshape(len(used), -1)[np.ix_(used, used)]


def _rigid_blocks(points: np.ndarray) -> list[np.ndarray]:
    """Orthonormal columns that span the shifts and turns of each run of residues."""
    blocks = []
    for run in np.array_split(points, max(1, min(_MOST_BLOCKS, len(points) // 2))):
        turns = np.cross(np.eye(3)[:, None], run - run.mean(axis=0)).reshape(3, -1).T
        blocks.append(scipy.linalg.orth(np.hstack([np.tile(np.eye(3), (len(run), 1)), turns]), rcond=1e-6))
    return blocks


@numba.njit(cache=True, nogil=True)
def _block_hessian(
    pairs: np.ndarray, pulls: np.ndarray, grip: np.ndarray, blocks: np.ndarray, basis: np.ndarray
) -> np.ndarray:
    """The (block, block, motion, motion) Hessian. `basis` is how each residue follows the motions of its block."""
    hessian = np.zeros((blocks[-1] + 1, blocks[-1] + 1, _FREEDOMS, _FREEDOMS))
    stretches = np.empty((2, _FREEDOMS))
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        if blocks[a] == blocks[b]:  # a rigid block stretches none of its own springs
            continue
        x, y, z = pulls[pair, 0], pulls[pair, 1], pulls[pair, 2]
        for i in range(_FREEDOMS):
            stretches[0, i] = x * basis[a, 0, i] + y * basis[a, 1, i] + z * basis[a, 2, i]
            stretches[1, i] = x * basis[b, 0, i] + y * basis[b, 1, i] + z * basis[b, 2, i]
        own, other = blocks[a], blocks[b]
        for i in range(_FREEDOMS):
            for j in range(_FREEDOMS):
                hessian[own, own, i, j] += stretches[0, i] * stretches[0, j]
                hessian[other, other, i, j] += stretches[1, i] * stretches[1, j]
                hessian[own, other, i, j] -= stretches[0, i] * stretches[1, j]
                hessian[other, own, i, j] -= stretches[1, i] * stretches[0, j]
    for residue in range(len(grip)):
        own = blocks[residue]
        for axis in range(3):
            for i in range(_FREEDOMS):
                for j in range(_FREEDOMS):
                    hessian[own, own, i, j] += grip[residue] * basis[residue, axis, i] * basis[residue, axis, j]
    return hessian


@numba.njit(cache=True, nogil=True)
def _displace(
    bases: np.ndarray,
    base_of: np.ndarray,
    residues: np.ndarray,
    sway: np.ndarray,
    local: np.ndarray,
    jitter: np.ndarray,
    out: np.ndarray,
) -> None:
    for frame in range(len(out)):
        base = bases[base_of[frame]]
        for atom in range(len(residues)):
            residue, reach = residues[atom], jitter[atom]
            for axis in range(3):
                out[frame, atom, axis] = (
                    base[atom, axis] + sway[frame, residue, axis] + reach * local[frame, residue, axis]
                )
