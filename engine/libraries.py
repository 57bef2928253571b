"""The libraries that only some methods need. Nanoloupe installs without them where they have no wheels."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from engine.errors import InputError

# By module: what needs it, its name, and where requirements.txt leaves it out.
_LIBRARIES = {
    "torch": ("Training a network, or using Cellpose,", "PyTorch", "Intel Macs or Python 3.15 and later"),
    "cellpose": ("This method", "Cellpose 3", "Intel Macs or Python 3.13 and later"),
    "tensorflow": ("Every clustering method but auto", "TensorFlow with Keras", "Intel Macs or Python 3.15 and later"),
    "pystackreg": ("Local registration", "pystackreg", "Intel Macs, Linux on ARM or Python 3.14 and later"),
}


@contextmanager
def importing(library: str) -> Iterator[None]:
    """Turn a failed import of `library` into an InputError that says what cannot be done, and why."""
    use, name, unsupported = _LIBRARIES[library]
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{use} needs {name}, but the module {error.name or library} is not installed. "
            f"It is not available for {unsupported}; elsewhere, installing Nanoloupe again adds it."
        ) from error
    except (ImportError, OSError) as error:  # on Windows, a DLL that does not load is an OSError
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
        raise InputError(f"{use} needs {name}, which does not load on this computer ({cause}).") from error


def require_library(library: str) -> None:
    """Stop before work starts that would need `library` later."""
    with importing(library):
        import_module(library)
