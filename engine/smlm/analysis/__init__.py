"""Clusters and pair statistics in the membrane and the interior of each cell."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
