"""From a measured movie to a stack of particles: screening, levelling, picking, following and cropping."""

from engine.afm.movies.levelling import Levelling, level
from engine.afm.movies.particles import Particles, find_particles, levelled_movie
from engine.afm.movies.screening import unusable_frames
from engine.afm.movies.settings import Crop, ExampleParticle, ParticleSettings

__all__ = [
    "Crop",
    "ExampleParticle",
    "Levelling",
    "ParticleSettings",
    "Particles",
    "find_particles",
    "level",
    "levelled_movie",
    "unusable_frames",
]
