"""Preparing a raw field: drift, beads, channel alignment, cropping, filters and the grouping of blinks."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so that the settings alone are quick to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
