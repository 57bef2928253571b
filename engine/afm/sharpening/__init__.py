"""Localisation AFM: a finder gives each frame's peaks, their poses move them, and `rendering` makes the map."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
