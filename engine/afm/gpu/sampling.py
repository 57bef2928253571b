"""A specimen's frames on the GPU. Needs the `gpu` extra."""

from functools import partial

import numpy as np

from engine.afm.offload import check_once, on_host
from engine.afm.offload.runtime import DeviceArray, to_device, xp
from engine.afm.structures import Ensemble, Specimen
from engine.afm.structures.ensemble import Envelope
from engine.afm.structures.placement import rest_on_support
from engine.afm.structures.specimen import HELD_POSITIONS

_CHUNKS_AT_ONCE = 8  # of the CPU's, so about 100 MB
_TOLERANCE_NM = 1e-4


def sampled(specimen: Specimen) -> Ensemble:
    """What `load` gives for a specimen in thermal motion, but with the positions on the GPU, where they are made."""
    chunks, kept, envelope = specimen.chunks(_CHUNKS_AT_ONCE), [], None
    for frames in chunks:
        positions = _shaken(specimen, frames)
        seen = Envelope(*map(on_host, Envelope.of(positions)))
        envelope = seen if envelope is None else envelope.merged([seen])
        exposed = np.flatnonzero(envelope.height_nm > 0)
        HELD_POSITIONS.check(len(specimen) * len(exposed))
        kept.append((exposed, positions.take(exposed, axis=1)))
    assert envelope is not None
    specimen.require_something_exposed(envelope)
    positions = xp.full((len(specimen), len(exposed), 3), -1, np.float32)  # under the support until it first comes up
    for frames, (columns, block) in zip(chunks, kept, strict=True):
        positions[frames.start : frames.stop, np.searchsorted(exposed, columns)] = block
    held = Envelope(*(each[exposed] for each in envelope))
    return Ensemble(positions, specimen.radii[exposed], held, None, specimen.name, specimen.record, specimen.history)


def _shaken(specimen: Specimen, frames: range) -> DeviceArray:
    assert specimen.motion is not None
    still, source_of, turns = specimen.unshaken(frames)
    positions = specimen.motion.shake(to_device(still.positions), source_of, turns, frames)
    if specimen.support == "flat":
        rest_on_support(positions, to_device(specimen.radii))
    agree = partial(np.allclose, rtol=1e-5, atol=_TOLERANCE_NM)
    check_once("motion", specimen.support, positions[-1:], lambda: specimen.read(frames[-1:]).positions, agree)
    return positions
