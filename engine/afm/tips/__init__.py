"""The tip, from the images alone: a second apex, parachuting, the frames at which it changes, and its shape."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
